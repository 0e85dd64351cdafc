//! What `init` adds to a crate's build script.

use std::path::PathBuf;

use toml_edit::{DocumentMut, Item};

use super::code::{self, Code};
use super::edit::Edit;
use crate::cli::cargo::Package;
use crate::cli::output::{Terminal, shortened};
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;

pub const THIS_CRATE: &str = env!("CARGO_CRATE_NAME");
pub const CALL: &str = "cargo_gpu_build::build_script();";

/// What a crate's build script does with its GPU sources so far.
#[derive(Default)]
pub struct OldScript {
    /// The script with `Build::cmake` in place of its one build of a CMake project.
    pub with_our_cmake_build: Option<Edit>,
    pub calls_this_crate: bool,
    pub uses_cmake: bool,
    pub compiles_cuda_with_cc: bool,
}

impl OldScript {
    /// A script that is missing or cannot be read does nothing.
    pub fn read(package: &Package, manifest: &DocumentMut) -> Self {
        let path = path_of(package, manifest);
        let Ok(edit) = Edit::open(&path) else {
            return Self::default();
        };
        let Ok(root) = Code::parse(&path, &edit.text) else {
            return Self::default();
        };
        let modules = code::below(&path, &root);
        let files = || modules.iter().chain([&root]);
        let uses = |name: &str| files().any(|code| code.uses(name));
        let text = root
            .with_our_cmake_build()
            .filter(|_| uses("cmake") && !uses(THIS_CRATE));
        Self {
            calls_this_crate: uses(THIS_CRATE),
            uses_cmake: uses("cmake"),
            compiles_cuda_with_cc: uses("cc") && files().any(|code| code.calls_method("cuda")),
            with_our_cmake_build: text.map(|text| edit.with_text(text)),
        }
    }
}

fn setting(manifest: &DocumentMut) -> Option<&Item> {
    manifest.get("package")?.get("build")
}

fn path_of(package: &Package, manifest: &DocumentMut) -> PathBuf {
    let name = setting(manifest).and_then(Item::as_str);
    package.root().join(name.unwrap_or("build.rs"))
}

/// The package's build script, with the call that builds the kernels.
pub fn with_call(
    package: &Package,
    manifest: &DocumentMut,
    terminal: &mut Terminal,
) -> Result<Edit> {
    if setting(manifest).and_then(Item::as_bool) == Some(false) {
        return Err(Error::input(
            "the package has `build = false`, and its kernels need a build script",
        )
        .help("remove that line"));
    }
    let path = path_of(package, manifest);
    if !path.exists() {
        return Edit::create(path, &format!("fn main() {{\n    {CALL}\n}}\n"));
    }
    let mut edit = Edit::open(&path)?;
    if code::uses(&edit.text, THIS_CRATE) {
        return Ok(edit);
    }
    let by_hand =
        |error: Error| error.help(format!("add `{CALL}` to its `main`, and run `init` again"));
    let root = Code::parse(&path, &edit.text).map_err(by_hand)?;
    let modules = code::below(&path, &root);
    if modules.iter().any(|code| code.uses(THIS_CRATE)) {
        return Ok(edit);
    }
    let name = shortened(&path);
    edit.text = root.with_first_statement(CALL).ok_or_else(|| {
        by_hand(Error::input(format!(
            "`init` cannot tell where `main` starts in {name}"
        )))
    })?;
    if root.is_main_empty() {
        return Ok(edit);
    }
    terminal.note(&format!(
        "the kernels are built first in {name}; if your code there writes files for them, or \
         returns early to skip them, move that call below it"
    ));
    if !modules
        .iter()
        .chain([&root])
        .any(|code| code.has_string_with("rerun-if-"))
    {
        terminal.warn(format!(
            "cargo will no longer rerun {name} for every change in the package: \
             print `cargo::rerun-if-changed=FILE` for each file that your own code there reads"
        ));
    }
    Ok(edit)
}
