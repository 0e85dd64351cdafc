//! Writes the expression from which `include_bundle!` takes the bundle's bytes.
//!
//! rustc holds several copies of what `include_bytes!` reads, each time that the crate is compiled.
//! So a large bundle is assembled into an archive, which only the linker reads.

use std::path::Path;

use gpu_prebuilt::internal::{BYTES_FILE, INCLUDED_BYTES};

use super::directives::Directives;
use crate::pipeline::handover::OutDir;
use crate::plan::Platform;
use crate::support::error::{Error, Result};
use crate::support::files;
use crate::support::hash::Hash;

const LARGE_BUNDLE: usize = 8 << 20;

pub fn write(
    bundle: &[u8],
    platform: &Platform,
    out_dir: &OutDir,
    directives: &mut Directives,
) -> Result<()> {
    files::write_if_changed(&out_dir.bundle(), bundle)?;
    let folder = out_dir.folder().join("embedded");
    if folder.exists() {
        files::remove_all(&folder)?;
    }
    // The assembly is for ELF, and only a native build is sure to have an assembler.
    let can_assemble = cfg!(target_os = "linux") && !platform.is_cross();
    let mut expression = INCLUDED_BYTES.to_owned();
    if can_assemble && bundle.len() >= LARGE_BUNDLE {
        // Two crates of a program have the same name here only if they have the same bundle.
        let name = format!("gpu_bundle_{}", Hash::of_bytes(bundle).short());
        assemble(&name, &out_dir.bundle(), &folder)?;
        directives.add("rustc-link-search", format!("native={}", folder.display()));
        expression = format!("linked_bytes!({name:?}, {})", bundle.len());
    }
    files::write_if_changed(&out_dir.folder().join(BYTES_FILE), expression.as_bytes())?;
    Ok(())
}

/// Makes the archive `name`, whose symbol of that name is the contents of `file`.
fn assemble(name: &str, file: &Path, folder: &Path) -> Result<()> {
    let path = file.as_os_str().as_encoded_bytes().iter();
    let escaped: String = path.map(|byte| format!("\\{byte:03o}")).collect();
    let assembly = format!(
        ".section .note.GNU-stack,\"\",%progbits\n\
         .section .rodata.{name},\"a\",%progbits\n\
         .globl {name}\n\
         .type {name},%object\n\
         {name}:\n\
         .incbin \"{escaped}\"\n\
         .size {name},.-{name}\n"
    );
    let source = folder.join("bundle.s");
    files::write_atomically(&source, assembly.as_bytes())?;
    cc::Build::new()
        .file(source)
        .out_dir(folder)
        .cargo_metadata(false)
        .cargo_warnings(false)
        .try_compile(name)
        .map_err(|error| Error::compiler(format!("the bundle cannot be assembled: {error}")))
}
