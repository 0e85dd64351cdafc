//! Asks the host's compiler which kernels a source can launch, and how large their parameters are.
//!
//! nvcc's stubs come from a pass for a device, so only the host's compiler knows the host's sizes.
//! It compiles the host code once more, without inlining, with a header that turns the registration of
//! each kernel into a list of those sizes.

use std::path::Path;

use object::elf::SHT_SYMTAB;

use crate::image::Malformed;
use crate::image::agreement::HostKernels;
use crate::image::elf::Elf;
use crate::job::{Action, Command, Output, SourceUse, Step};
use crate::support::error::{Error, Result};
use crate::support::files;
use crate::toolchain::seal::{HOST_KERNELS, write_host_kernels};

/// What the command of [`step`] must write.
pub const OBJECT: &str = "host-kernels.o";
/// The folder that the host's compiler must get with `-iquote`.
pub const HEADERS: &str = "host-kernels";
/// Its other flags. Text that was preprocessed for optimisation may not compile at `-O0`.
pub const FLAGS: [&str; 5] = ["-O1", "-fno-inline", "-ffunction-sections", "-g0", "-w"];

const SYMBOL_PREFIX: &str = "gpu_build_kernel.";
/// It stands in front of the toolkit's `crt/host_runtime.h`, which is included twice.
const HEADER: &str = r#"#include_next <crt/host_runtime.h>
#ifndef GPU_BUILD_SIZES
#define GPU_BUILD_SIZES
template <class P> struct gpu_build_parameter { P value; };
template <class... P> struct gpu_build_sizes {
    unsigned each[sizeof...(P) + 1] = {sizeof(gpu_build_parameter<P>)..., 0};
};
template <class... P> gpu_build_sizes<P...> gpu_build_sizes_of(void (*)(P...));
#endif
#undef __cudaRegisterEntry
#define __cudaRegisterEntry(handle, function, name, limit) { \
    static const __decltype(gpu_build_sizes_of(function)) sizes \
        __asm__("gpu_build_kernel." #name) __attribute__((used)) = {}; }
"#;
/// It stands in for the images, which are slow to compile.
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
            Action::call("write the header that lists kernels", prepare),
            Action::Run(command),
            Action::call("list the host's kernels", list),
        ],
        sources: SourceUse::All,
        reads,
        writes: vec![Output::file(HOST_KERNELS)],
        ..Step::default()
    }
}

fn read(object: &[u8]) -> Result<HostKernels, Malformed> {
    let object = Elf::parse(object)?;
    let mut kernels = HostKernels::default();
    for symbol in object.symbols(SHT_SYMTAB)? {
        if let Some(name) = symbol.name.strip_prefix(SYMBOL_PREFIX) {
            let data = object.data_at(&symbol).ok_or("a list of sizes is empty")?;
            let sizes = data.as_chunks().0.iter().map(|it| u32::from_le_bytes(*it));
            let sizes = sizes.take_while(|size| *size != 0).map(u64::from);
            kernels.registered.insert(name.to_owned(), sizes.collect());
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
