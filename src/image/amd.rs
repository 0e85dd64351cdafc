//! Reads an AMD code object.

use gpu_bundle::Version;
use gpu_bundle::internal::{AMD, AmdId, Encoding, Kind, Processor};
use object::elf::{EM_AMDGPU, SHT_DYNSYM};

use super::amd_metadata::Metadata;
use super::elf::{self, Elf};
use super::{ImageFacts, Malformed, offload_bundle};

pub fn read(bytes: &[u8]) -> Result<ImageFacts, Malformed> {
    if offload_bundle::is_bundle(bytes) {
        return Err("it is an offload bundle, where a bare code object was asked for");
    }
    if elf::machine(bytes) != Some(EM_AMDGPU) {
        return Err("it is not an AMD code object");
    }
    let file = Elf::parse(bytes)?;
    let version = u32::from(file.abi_version()) + 2;
    let metadata = Metadata::read(&file)?;
    // A processor that is newer than the catalog is known only by its name in the metadata.
    let id = id_from_flags(file.flags(), version)
        .or_else(|| metadata.target_id())
        .ok_or("it names no known target")?;

    let mut entry_points = Vec::new();
    let mut wave_size = 0;
    for symbol in file.symbols(SHT_DYNSYM)? {
        let Some(kernel) = symbol.name.strip_suffix(".kd") else {
            continue;
        };
        let descriptor = file.data_at(&symbol).and_then(<[u8]>::first_chunk);
        wave_size = wave_size_of(descriptor.ok_or("a kernel has no descriptor")?);
        entry_points.push(kernel.to_owned());
    }
    entry_points.sort();
    // `extern __shared__` adds a hidden argument, which runtimes before ROCm 6.1 refuse.
    let has_dynamic_shared = metadata.has_argument_of_kind("hidden_dynamic_lds_size");
    Ok(ImageFacts {
        target: Kind::Amd(id).into(),
        encoding: Encoding::CodeObject(version),
        wave_size,
        entry_points,
        needs_runtime: has_dynamic_shared.then(|| Version::new(6, 1)),
    })
}

fn wave_size_of(kernel_descriptor: &[u8; 64]) -> u32 {
    const WAVE_32: u16 = 1 << 10;
    let properties = u16::from_le_bytes([kernel_descriptor[56], kernel_descriptor[57]]);
    if properties & WAVE_32 == 0 { 64 } else { 32 }
}

fn id_from_flags(flags: u32, version: u32) -> Option<AmdId> {
    let row = AMD
        .iter()
        .find(|row| u32::from(row.machine) == flags & 0xff)?;
    // From version 4 a feature takes two bits: unsupported, any, off or on. Before, it took one.
    let feature = |wide_shift: u32, narrow_shift: u32| match version {
        4.. => [None, None, Some(false), Some(true)][(flags >> wide_shift & 3) as usize],
        _ => Some(flags >> narrow_shift & 1 == 1),
    };
    Some(AmdId {
        processor: Processor::parse(row.name)?,
        sramecc: if row.sramecc { feature(10, 9) } else { None },
        xnack: if row.xnack { feature(8, 8) } else { None },
    })
}

pub fn min_runtime(id: AmdId, encoding: Option<Encoding>) -> Option<Version> {
    let for_encoding = match encoding {
        Some(Encoding::CodeObject(6..)) => Version::new(6, 4),
        Some(Encoding::CodeObject(..=4)) => Version::new(5, 0),
        _ => Version::new(5, 2),
    };
    let for_processor = id.processor.row()?.first_rocm?;
    Some(for_processor.max(for_encoding))
}
