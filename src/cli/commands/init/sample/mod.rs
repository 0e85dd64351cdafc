//! The first kernel of a crate that has none, with its header, its bindings and a program that runs it.

use cargo_metadata::Edition;
use toml_edit::DocumentMut;

use super::edit::Edit;
use super::root::Root;
use crate::cli::cargo::Package;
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
) -> Result<Option<Edit>> {
    let path = package.root().join(BINDINGS_PATH);
    let dependencies = manifest.get("dependencies");
    let is_unsuited = root.target.edition < Edition::E2021
        || dependencies.is_some_and(|all| all.get("gpu-bundle").is_some())
        || root.has_name("kernels")
        || root.edit.path.parent() != path.parent()
        || files::is_taken(&path)
        || files::is_taken(&path.with_file_name("kernels/mod.rs"));
    if is_unsuited {
        return Ok(None);
    }
    if root.target.is_bin() && root.old_text.trim_end() == HELLO_WORLD {
        root.edit.text = include_str!("main.rs").to_owned();
    } else {
        root.add("The kernels' typed interface.", "mod kernels;")?;
    }
    Edit::create(path, include_str!("kernels.rs")).map(Some)
}
