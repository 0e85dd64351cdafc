//! `init --prebuilt`: makes `cargo-gpu-build` an optional build dependency, and uses `gpu-prebuilt`
//! by default.

use toml_edit::{Array, DocumentMut, value};

use super::code::{self, Code};
use super::edit::Edit;
use super::manifest::{edit_dependency, insert};
use super::script::{CALL, THIS_CRATE};
use super::source::DependencySource;
use crate::cli::output::{Terminal, shortened};
use crate::manifest::TABLE_NAME;
use crate::support::error::{Error, Result};

const THIS_PACKAGE: &str = env!("CARGO_PKG_NAME");
const FEATURE: &str = "from-source";

/// The manifest and the script must already be set up for `cargo-gpu-build`. Returns whether they
/// change.
pub fn add(
    document: &mut DocumentMut,
    script: &mut Edit,
    source: impl Fn() -> Result<DependencySource>,
    terminal: &mut Terminal,
) -> Result<bool> {
    let root = Code::parse(&script.path, &script.text)?;
    let modules = code::below(&script.path, &root);
    if modules
        .iter()
        .chain([&root])
        .any(|code| code.uses("gpu_prebuilt"))
    {
        return Ok(false);
    }
    let calls = [
        format!("#[cfg(feature = \"{FEATURE}\")]"),
        CALL.to_owned(),
        format!("#[cfg(not(feature = \"{FEATURE}\"))]"),
        "gpu_prebuilt::build_script();".to_owned(),
    ];
    let with_both_calls = root
        .with_calls_replaced([THIS_CRATE, "build_script"], &calls)
        .filter(|_| !modules.iter().any(|code| code.uses(THIS_CRATE)));
    script.text = with_both_calls.ok_or_else(|| {
        Error::input(format!(
            "{} does more with cargo-gpu-build than call `{CALL}`",
            shortened(&script.path)
        ))
        .help("such a crate can still be prebuilt if it keeps that build dependency: set `prebuilt` in the manifest")
    })?;
    if document
        .get("features")
        .is_some_and(|all| all.get(FEATURE).is_some())
    {
        return Err(
            Error::input(format!("the package has a feature `{FEATURE}` already"))
                .help("rename it"),
        );
    }

    insert(
        document,
        &["package", "metadata", TABLE_NAME],
        "prebuilt",
        "kernels/prebuilt.gpub",
    )?;
    insert(
        document,
        &["features"],
        FEATURE,
        Array::from_iter([format!("dep:{THIS_PACKAGE}")]),
    )?;
    edit_dependency(&mut document["build-dependencies"][THIS_PACKAGE], |keys| {
        keys.insert("optional", value(true));
    });
    let source = source()?;
    insert(
        document,
        &["build-dependencies"],
        "gpu-prebuilt",
        source.prebuilt(),
    )?;
    terminal.note("`cargo gpu-build prebuild` writes the files that plain cargo now needs");
    Ok(true)
}
