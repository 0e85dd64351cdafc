//! The figures of a kernel that matter only for tuning it. They are read from the image alone, so
//! they are the same for a fresh image, a cached one and someone else's.

use std::collections::{BTreeMap, BTreeSet};

use gpu_bundle::Version;
use gpu_bundle::internal::{Kind, Processor, Sm};
use object::LittleEndian as LE;
use object::elf::{SHT_DYNSYM, SHT_SYMTAB};

use super::bytes::number;
use super::elf::{Elf, Symbol};
use super::kernels::Kernel;
use super::nvidia::{self, attributes};
use super::{ImageFacts, Malformed};

/// The first ptxas that is known to mark each instruction which spills. That of 12.4 marks none.
const FIRST_WITH_SPILL_MARKS: Version = Version::new(12, 6);

/// The shared memory that NVIDIA's driver takes from each block, from sm_80 on.
pub const RESERVED_SHARED: u64 = 1024;

#[derive(Clone, Debug, Default)]
pub struct Details {
    /// The size of the kernel's instructions.
    pub code_bytes: Option<u64>,
    /// Whether the kernel may need more than its `stack_bytes`, as it does if it recurses.
    pub has_dynamic_stack: bool,
    /// Whether the kernel may spill more than its `spill_bytes`, in a function that it calls. AMD's
    /// images record only the spills of the kernel's own code.
    pub has_unrecorded_spills: bool,
    /// How many of NVIDIA's named barriers a block uses.
    pub barriers: u64,
    pub descriptor: Option<Descriptor>,
}

/// The fields of an AMD kernel's descriptor by which the hardware allocates to it.
#[derive(Clone, Copy, Debug)]
pub struct Descriptor {
    pub wave_size: u64,
    /// The vector registers, in units that depend on the processor.
    pub register_blocks: u64,
    /// Whether a block's waves spread over a pair of compute units, as they may from gfx10 on.
    pub spans_two_units: bool,
}

pub fn complete(kernels: &mut [Kernel], image: &[u8], facts: &ImageFacts) -> Result<(), Malformed> {
    match facts.target.kind() {
        Kind::Amd(id) => of_code_object(kernels, &Elf::parse(image)?, id.processor),
        Kind::Cubin(arch) => of_cubin(kernels, image, arch.sm),
        Kind::Ptx(_) | Kind::Spirv => Ok(()),
    }
}

fn of_code_object(
    kernels: &mut [Kernel],
    file: &Elf<'_>,
    processor: Processor,
) -> Result<(), Malformed> {
    let symbols = file.symbols(SHT_DYNSYM)?;
    let symbols: BTreeMap<&str, &Symbol<'_>> = symbols.iter().map(|it| (it.name, it)).collect();
    for Kernel {
        name,
        details,
        stack_bytes,
        ..
    } in kernels
    {
        details.code_bytes = (symbols.get(name.as_str())).map(|it| it.entry.st_size.get(LE));
        let symbol = symbols.get(format!("{name}.kd").as_str());
        let bytes = symbol.and_then(|it| file.data_at(it)).unwrap_or_default();
        if let (Ok(resources), Ok(properties)) = (number(bytes, 48, 4), number(bytes, 56, 2)) {
            details.has_dynamic_stack = properties >> 11 & 1 == 1;
            details.descriptor = Some(Descriptor {
                wave_size: if properties >> 10 & 1 == 1 { 32 } else { 64 },
                register_blocks: (resources & 0x3f) + 1,
                spans_two_units: resources >> 29 & 1 == 1,
            });
        }
        // A function can spill only to the stack, which counts as its caller's.
        let has_stack = *stack_bytes != Some(0) || details.has_dynamic_stack;
        let code = (symbols.get(name.as_str())).and_then(|it| {
            file.data_at(it)?
                .get(..usize::try_from(details.code_bytes?).ok()?)
        });
        details.has_unrecorded_spills = has_stack && code.is_none_or(|it| has_call(it, processor));
    }
    Ok(())
}

/// Whether AMD's machine code has `s_swappc_b64 s[30:31]`, by which it calls a function.
fn has_call(code: &[u8], processor: Processor) -> bool {
    let (Processor::Specific { major, .. } | Processor::Generic { major, .. }) = processor;
    let opcode = match major {
        8 | 9 => 0x1e,
        ..=10 => 0x21,
        _ => 0x49,
    };
    (code.chunks(4)).any(|word| word.get(1..) == Some(&[opcode, 0x9e, 0xbe]))
}

fn of_cubin(kernels: &mut [Kernel], image: &[u8], sm: Sm) -> Result<(), Malformed> {
    const BARRIERS: u8 = 0x4c;
    let file = Elf::parse(image)?;
    let sections = file.sections_by_name()?;
    let data = |name: String| sections.get(&*name).map_or(Ok(&[][..]), |it| file.data(it));
    let has_marks = nvidia::toolkit_of(image) >= Some(FIRST_WITH_SPILL_MARKS);
    let callers = callers_of_own_frames(&file)?;
    let calls = CallGraph::of(&file)?;
    // From sm_90 on, a linked kernel's section of shared memory starts with the driver's part.
    let is_linked = number(image, 16, 2).is_ok_and(|kind| kind == 2);
    let reserved = if is_linked && sm >= Sm(90) {
        RESERVED_SHARED
    } else {
        0
    };

    for kernel in kernels {
        let name = &kernel.name;
        let (info, code) = (
            data(format!(".nv.info.{name}"))?,
            data(format!(".text.{name}"))?,
        );
        let barriers = attributes(info).find(|(attribute, _)| *attribute == BARRIERS);
        let flags = (sections.get(&*format!(".text.{name}"))).map_or(0, |it| it.sh_flags.get(LE).0);
        // The cubin's tables never show `alloca`, and from sm_90 on they do not tell recursion apart.
        let grows = match sm >= Sm(70) {
            true => grows_its_stack(code),
            false => callers.contains(&name.as_str()),
        };
        kernel.details = Details {
            code_bytes: Some(code.len() as u64),
            has_dynamic_stack: kernel.stack_bytes.is_none() || grows,
            // Older toolkits keep the count among the section's flags.
            barriers: (barriers.and_then(|(_, value)| value.first()))
                .map_or(flags >> 20 & 0x1f, |count| (*count).into()),
            ..Details::default()
        };
        kernel.spill_bytes = match has_marks {
            true => calls.reached_from(name).try_fold(0u64, |total, function| {
                let info = data(format!(".nv.info.{function}")).ok()?;
                let code = data(format!(".text.{function}")).ok()?;
                total.checked_add(marked_spills(info, code, sm)?)
            }),
            // A spill needs room on the stack.
            false => kernel.stack_bytes.filter(|bytes| *bytes == 0),
        };
        kernel.shared_bytes =
            (kernel.shared_bytes).map(|it| it.checked_sub(reserved).unwrap_or(it));
    }
    Ok(())
}

/// Which function calls which. With relocatable code, each has its own sections and its own spills.
struct CallGraph<'a>(BTreeMap<&'a str, Vec<&'a str>>);

impl<'a> CallGraph<'a> {
    /// The section has pairs of numbers in four groups, each after a pair that starts with 0. They
    /// are the direct calls, the functions whose address is taken, the functions that call through
    /// a pointer, and the uses of addresses.
    fn of(file: &Elf<'a>) -> Result<Self, Malformed> {
        let symbols = file.symbols(SHT_SYMTAB)?;
        let name = |index: u64| Some(symbols.get(index as usize)?.name);
        let (mut graph, mut pointed_to) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        let mut group = 0;
        let pairs = file.section_data(".nv.callgraph")?.chunks(8);
        let numbers = |pair| number(pair, 0, 4).ok().zip(number(pair, 4, 4).ok());
        for (first, second) in pairs.filter_map(numbers) {
            match (name(first), group) {
                _ if first == 0 => group = second as i32,
                (Some(caller), -1) => graph.entry(caller).or_default().extend(name(second)),
                (Some(function), -2) => pointed_to.push(function),
                (Some(caller), -3) => graph.entry(caller).or_default().extend(&pointed_to),
                _ => {}
            }
        }
        Ok(Self(graph))
    }

    /// The kernel itself, and each function that it may call.
    fn reached_from<'k>(&self, kernel: &'k str) -> impl Iterator<Item = &'k str>
    where
        'a: 'k,
    {
        let (mut reached, mut pending) = (BTreeSet::new(), vec![kernel]);
        while let Some(function) = pending.pop() {
            if reached.insert(function) {
                pending.extend(self.0.get(function).into_iter().flatten());
            }
        }
        reached.into_iter()
    }
}

/// The kernels that call a function with a stack frame of its own. For older GPUs, ptxas gives such
/// a frame only to a function that recurses or is called through a pointer, and leaves it out of the
/// kernel's stack.
fn callers_of_own_frames<'a>(file: &Elf<'a>) -> Result<Vec<&'a str>, Malformed> {
    const FRAME_SIZE: u8 = 0x11;
    let symbols = file.symbols(SHT_SYMTAB)?;
    let caller = |(attribute, value): (u8, &[u8])| {
        let has_frame = attribute == FRAME_SIZE && number(value, 4, 4).ok()? > 0;
        // A function within a kernel's section is named `$KERNEL$FUNCTION`.
        let name = symbols.get(number(value, 0, 4).ok()? as usize)?.name;
        let (kernel, _) = name.strip_prefix('$')?.split_once('$')?;
        has_frame.then_some(kernel)
    };
    Ok(attributes(file.section_data(".nv.info")?)
        .filter_map(caller)
        .collect())
}

/// Whether code for sm_70 or later moves the stack pointer, R1, more than once or by a variable. The
/// first is how a function recurses, and the second is `alloca`.
fn grows_its_stack(code: &[u8]) -> bool {
    /// `IADD3`, `LEA`, `IMAD`, `IADD` and `VIADD`.
    const SUMS: [u64; 5] = [0x010, 0x011, 0x024, 0x035, 0x036];
    /// `IADD3`, `IADD` and `VIADD`, in their forms with a constant.
    const FIXED_SUMS: [u64; 3] = [0x810, 0x835, 0x836];
    const ZERO_REGISTER: u64 = 0xff;
    let instructions = code.chunks(16).filter_map(|it| number(it, 0, 4).ok());
    // An `IMAD` of zero only loads or restores the pointer.
    let mut moves = instructions.filter(|it| {
        SUMS.contains(&(it & 0x1ff)) && it >> 16 & 0xff == 1 && it >> 24 != ZERO_REGISTER
    });
    (moves.next()).is_some_and(|it| !FIXED_SUMS.contains(&(it & 0xfff)) || moves.next().is_some())
}

/// Adds up the stores that are marked as spills, which gives the "bytes spill stores" of `ptxas -v`.
/// That flag itself would change the cubin. Returns `None` for a mark that is not understood.
fn marked_spills(info: &[u8], code: &[u8], sm: Sm) -> Option<u64> {
    const MARKS: u8 = 0x55;
    const SPILL_OR_REFILL: u64 = 1;
    let records = attributes(info).filter(|(attribute, _)| *attribute == MARKS);
    let mut total = 0;
    for mark in records.flat_map(|(_, marks)| marks.chunks(8)) {
        if number(mark, 0, 4).ok()? != SPILL_OR_REFILL {
            return None;
        }
        total += stored_bytes(code.get(number(mark, 4, 4).ok()? as usize..)?, sm)?;
    }
    Some(total)
}

/// The bytes that `STL` stores, 0 for `LDL`, and `None` for any other instruction.
fn stored_bytes(instruction: &[u8], sm: Sm) -> Option<u64> {
    let low = number(instruction, 0, 8).ok()?;
    let (opcode, [store, load], width) = if sm >= Sm(70) {
        (
            low & 0x1ff,
            [0x187, 0x183],
            number(instruction, 8, 8).ok()? >> 9,
        )
    } else {
        (low >> 51, [0x1dea, 0x1de8], low >> 48)
    };
    if opcode == load {
        return Some(0);
    }
    let bytes = [1, 1, 2, 2, 4, 8, 16].get((width & 7) as usize)?;
    (opcode == store).then_some(*bytes)
}
