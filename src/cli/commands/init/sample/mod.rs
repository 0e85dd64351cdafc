//! The first kernel of a crate that has none, with its header, its bindings and a program that runs it.

use cargo_metadata::Edition;
use toml_edit::DocumentMut;

use super::edit::Edit;
use super::root::Root;
use crate::cli::cargo::Package;
use crate::cli::output::Terminal;
use crate::support::error::Result;
use crate::support::files;

pub const BINDINGS_PATH: &str = "src/kernels.rs";

/// The program that `cargo new` writes.
const HELLO_WORLD: &str = "fn main() {\n    println!(\"Hello, world!\");\n}";

pub fn kernel(package: &Package) -> Result<Edit> {
    Edit::create(
        package.root().join("kernels/saxpy.cu"),
        include_str!("saxpy.cu"),
    )
}

/// The header that lets one source build for both vendors, unless the crate has that very file.
pub fn header(package: &Package) -> Result<Option<Edit>> {
    let (path, text) = (
        package.root().join("kernels/portable.h"),
        include_str!("portable.h"),
    );
    if Edit::open(&path).is_ok_and(|found| found.text.lines().eq(text.lines())) {
        return Ok(None);
    }
    Edit::create(path, text).map(Some)
}

/// The bindings, for which `root` gains a module. There are none for a crate that has been set up
/// by hand, that uses their name, or whose edition has no C strings.
pub fn bindings(
    package: &Package,
    manifest: &DocumentMut,
    root: &mut Root,
    terminal: &mut Terminal,
) -> Result<Option<Edit>> {
    let path = package.root().join(BINDINGS_PATH);
    let dependencies = manifest.get("dependencies");
    let obstacles = [
        (files::is_taken(&path), "src/kernels.rs exists and is kept"),
        (
            files::is_taken(&path.with_file_name("kernels/mod.rs")),
            "src/kernels/mod.rs exists",
        ),
        (
            root.has_name("kernels"),
            "the crate uses the name `kernels`",
        ),
        (
            root.edit.path.parent() != path.parent(),
            "the crate's root is not in src/",
        ),
        (
            root.target.edition < Edition::E2021,
            "they need edition 2021",
        ),
        (
            dependencies.is_some_and(|all| all.get("gpu-bundle").is_some()),
            "the crate has `gpu-bundle` already",
        ),
    ];
    if let Some((_, reason)) = obstacles.iter().find(|(applies, _)| *applies) {
        terminal.note(&format!(
            "no bindings are written, since {reason}; to get them, set `bindings` in Cargo.toml to a new file and run `cargo gpu-build bindings`"
        ));
        return Ok(None);
    }
    if root.target.is_bin() && root.old_text.trim_end() == HELLO_WORLD {
        root.edit.text = include_str!("main.rs").to_owned();
    } else {
        root.add("The kernels' typed interface.", "mod kernels;")?;
    }
    Edit::create(path, include_str!("kernels.rs")).map(Some)
}
