//! Asks the host's compiler which kernels a source can launch, and how large their parameters are.
//!
//! nvcc generates its launch stubs in a device pass, so only the host compiler knows the host's
//! sizes. The host code is therefore compiled once more, without inlining, and with an extra
//! header. That header turns each kernel's registration into a call to a function whose symbol
//! encodes the kernel's name and sizes.

use std::path::Path;

use object::elf::SHT_SYMTAB;

use crate::image::Malformed;
use crate::image::agreement::HostKernels;
use crate::image::elf::Elf;
use crate::job::{Action, Command, SourceUse, Step, StepOutput};
use crate::support::error::{Error, Result};
use crate::support::files;
use crate::toolchain::seal::{HOST_KERNELS, write_host_kernels};

/// What the command of [`step`] must write.
pub const OBJECT: &str = "host-kernels.o";
/// The folder that the host's compiler must get with `-iquote`.
pub const HEADERS: &str = "host-kernels";
/// The host compiler's other flags. Text that was preprocessed for optimisation may not compile at
/// `-O0`.
pub const FLAGS: [&str; 5] = ["-O1", "-fno-inline", "-ffunction-sections", "-g0", "-w"];

const SYMBOL_PREFIX: &str = "gpu_build_kernel_";
/// A wrapper for the toolkit's `crt/host_runtime.h`, which is included twice. It must compile as
/// C++03, where GCC and clang allow variadic templates.
const HEADER: &str = r#"#include_next <crt/host_runtime.h>
#ifndef GPU_BUILD_SIZES
#define GPU_BUILD_SIZES
template <class P> struct gpu_build_parameter { P value; };
template <unsigned... N> struct gpu_build_sizes;
template <class... P>
gpu_build_sizes<sizeof(gpu_build_parameter<P>)...> *gpu_build_sizes_of(void (*)(P...));
#endif
#undef __cudaRegisterEntry
#define __cudaRegisterEntry(handle, function, name, limit) { \
    void gpu_build_kernel_##name(__typeof__(gpu_build_sizes_of(function))); \
    gpu_build_kernel_##name(0); }
"#;
/// A replacement for the file of embedded images, which is slow to compile.
const NO_IMAGES: &str = "#define GPU_BUILD_JOIN(start, end) start##end
#define GPU_BUILD_WRAPPER(id) GPU_BUILD_JOIN(__fatbinwrap, id)
static int __fatDeviceText, GPU_BUILD_WRAPPER(__NV_MODULE_ID);
";

/// `fatbin` is the file of images that `command` includes, unless the command writes it too.
pub fn step(command: Command, reads: Vec<String>, fatbin: Option<&str>) -> Step {
    let fatbin = fatbin.map(str::to_owned);
    let prepare = move |folder: &Path| -> Result<()> {
        let headers = folder.join(HEADERS).join("crt");
        fs_err::create_dir_all(&headers)?;
        files::write(headers.join("host_runtime.h"), HEADER)?;
        if let Some(name) = &fatbin {
            files::write(folder.join(name), NO_IMAGES)?;
        }
        Ok(())
    };
    let list = |folder: &Path| -> Result<()> {
        let kernels = read(&fs_err::read(folder.join(OBJECT))?).map_err(|why| {
            Error::compiler(format!("the host's kernels cannot be listed: {why}"))
        })?;
        write_host_kernels(folder, &kernels)
    };
    Step {
        actions: vec![
            Action::call("write the header that names kernels", prepare),
            Action::Run(command),
            Action::call("list the host's kernels", list),
        ],
        sources: SourceUse::All,
        reads,
        writes: vec![StepOutput::file(HOST_KERNELS)],
    }
}

fn read(object: &[u8]) -> Result<HostKernels, Malformed> {
    let object = Elf::parse(object)?;
    let mut kernels = HostKernels::default();
    for symbol in object.symbols(SHT_SYMTAB)? {
        if let Some((name, sizes)) = kernel_of(symbol.name) {
            kernels.registered.insert(name.to_owned(), sizes);
        } else if symbol.is_undefined() && !symbol.name.is_empty() {
            kernels.undefined.insert(symbol.name.to_owned());
        }
    }
    // Relocatable code may launch another source's kernel from both sides.
    if kernels
        .undefined
        .iter()
        .any(|name| name.starts_with("__cudaRegisterLinkedBinary"))
    {
        kernels.undefined.clear();
    }

    // A template kernel calls a wrapper, which the stubs specialise for each instance that they
    // know. Any other instance gets the general wrapper, which launches a null pointer.
    let references = object.references()?;
    let is_wrapper = |name: &str| name.contains("__wrapper__device_stub_");
    let is_general_wrapper = |name: &&str| {
        let mut used = references.get(name).into_iter().flatten();
        is_wrapper(name) && used.any(|it| it.contains("cudaLaunchKernel"))
    };
    for (function, used) in &references {
        if !is_wrapper(function) && used.iter().any(is_general_wrapper) {
            // An optimiser gives its copies of a function a suffix.
            let symbol = function.split('.').next();
            kernels.unregistered.extend(symbol.map(str::to_owned));
        }
    }
    Ok(kernels)
}

/// Reads the symbol of a function that [`HEADER`] declares. Each size is mangled as `Lj8E`.
fn kernel_of(symbol: &str) -> Option<(&str, Vec<u64>)> {
    let (length, _) = symbol.strip_prefix("_Z")?.split_once(SYMBOL_PREFIX)?;
    let rest = &symbol["_Z".len() + length.len()..];
    let (function, parameter) = rest.split_at_checked(length.parse().ok()?)?;
    let sizes = parameter.split("Lj").skip(1);
    let sizes = sizes.map(|size| size.trim_end_matches('E').parse().ok());
    Some((
        function.strip_prefix(SYMBOL_PREFIX)?,
        sizes.collect::<Option<_>>()?,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_symbol_spells_a_kernels_name_and_sizes() {
        assert_eq!(
            kernel_of("_Z28gpu_build_kernel__Z1kILj2EEvP15gpu_build_sizesIJLj8ELj128EEE"),
            Some(("_Z1kILj2EEv", vec![8, 128]))
        );
        assert_eq!(
            kernel_of("_Z18gpu_build_kernel_kP15gpu_build_sizesIJEE"),
            Some(("k", Vec::new()))
        );
        assert_eq!(kernel_of("_Z6launchv"), None);
    }
}
