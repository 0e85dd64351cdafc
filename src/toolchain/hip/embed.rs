//! The step that puts an offload bundle into an object, under the names by which host objects refer
//! to it.

use std::collections::BTreeSet;
use std::path::Path;

use object::elf::SHT_SYMTAB;

use super::clang::{self, Clang};
use super::container;
use crate::image::elf::Elf;
use crate::job::{Action, Arg, Command, SourceUse, Step, StepOutput};
use crate::support::error::{Error, Result};
use crate::support::files;
use crate::toolchain::JobContext;

pub const DEVICE_OBJECT: &str = "device.o";
const ASSEMBLY: &str = "device.s";
const BUNDLE_PREFIX: &str = "__hip_fatbin";
/// Relocatable objects share one handle, so that the runtime is given their bundle only once.
const HANDLE_PREFIX: &str = "__hip_gpubin_handle";

/// The step reads the `host_objects` and the bundle from the job's folder. The bundle of a relocatable
/// library `is_renamed_later`, when the library is sealed.
pub fn step(
    clang: &Clang<'_>,
    host_objects: Vec<String>,
    is_renamed_later: bool,
    context: &JobContext<'_>,
) -> Step {
    let assemble = Command::new(&clang.compiler.program)
        .args(clang::target_flag(context))
        .args(["-Qunused-arguments", "-c", "-I"])
        .args([Arg::job_file(""), Arg::job_file(ASSEMBLY)])
        .output(DEVICE_OBJECT);
    let reads = [&host_objects[..], &[container::FILE.to_owned()]].concat();
    let write = move |folder: &Path| {
        let wanted = undefined_symbols(folder, &host_objects)?;
        if wanted.contains(BUNDLE_PREFIX) && !is_renamed_later {
            return Err(Error::compiler(
                "this clang gives all objects one name for their device code",
            )
            .help("set GPU_BUILD_PLAIN=1"));
        }
        Ok(files::write(folder.join(ASSEMBLY), assembly(&wanted))?)
    };
    Step {
        actions: vec![
            Action::call("write the assembly", write),
            Action::Run(assemble),
        ],
        sources: SourceUse::None,
        reads,
        writes: vec![StepOutput::file(DEVICE_OBJECT)],
    }
}

fn undefined_symbols(folder: &Path, objects: &[String]) -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    for name in objects {
        let object = fs_err::read(folder.join(name))?;
        let symbols = Elf::parse(&object)
            .and_then(|object| object.symbols(SHT_SYMTAB))
            .map_err(|why| Error::compiler(format!("the host object cannot be read: {why}")))?;
        let undefined = symbols.iter().filter(|symbol| symbol.is_undefined());
        names.extend(undefined.map(|symbol| symbol.name.to_owned()));
    }
    Ok(names)
}

/// An object without kernels refers to no bundle, and then none is embedded.
fn assembly(wanted: &BTreeSet<String>) -> String {
    let bundle = format!(".incbin \"{}\"", container::FILE);
    let mut text = String::from(".section .note.GNU-stack,\"\",@progbits\n");
    for (prefix, section, alignment, contents) in [
        (BUNDLE_PREFIX, ".hip_fatbin,\"a\"", 12, bundle.as_str()),
        (HANDLE_PREFIX, ".hip_gpubin_handle,\"aw\"", 3, ".zero 8"),
    ] {
        let names = wanted.iter().filter(|name| name.starts_with(prefix));
        let labels: String = names
            .map(|name| format!(".globl {name}\n.hidden {name}\n{name}:\n"))
            .collect();
        if !labels.is_empty() {
            text += &format!(
                ".section {section},@progbits\n.p2align {alignment}\n{labels}{contents}\n"
            );
        }
    }
    text
}
