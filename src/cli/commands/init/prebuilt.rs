//! `init --prebuilt`: puts the engine behind a feature, and `gpu-prebuilt` in its place.

use toml_edit::{Array, DocumentMut, InlineTable, Item, value};

use super::edit::{self, Edit};
use super::manifest::insert;
use super::rust::{CALL, script_path};
use super::source::Source;
use crate::cli::args::Init;
use crate::cli::cargo::Package;
use crate::cli::output::{Terminal, shortened};
use crate::manifest::TABLE_NAME;
use crate::support::error::{Error, Result};

const ENGINE: &str = env!("CARGO_PKG_NAME");
const FEATURE: &str = "from-source";

/// The crate has been set up for the engine already.
pub fn edits(
    package: &Package,
    options: &Init,
    is_workspace_root: bool,
    terminal: &mut Terminal,
) -> Result<Vec<Edit>> {
    let mut document = edit::read_toml(&package.manifest_path)?;
    let path = script_path(package, &document);
    let script = edit::read(&path)?;
    if script.contains("gpu_prebuilt") {
        return Ok(Vec::new());
    }
    let script = with_both_calls(&script).ok_or_else(|| {
        Error::input(format!(
            "{} does more with the engine than call `{CALL}`",
            shortened(&path)
        ))
        .help("such a crate can still be prebuilt, with the engine: set `prebuilt` in the manifest")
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
        &mut document,
        &["package", "metadata", TABLE_NAME],
        "prebuilt",
        "kernels/prebuilt.gpub",
    )?;
    insert(
        &mut document,
        &["features"],
        FEATURE,
        Array::from_iter([format!("dep:{ENGINE}")]),
    )?;
    make_optional(&mut document)?;
    let source = Source::choose(options)?;
    insert(
        &mut document,
        &["build-dependencies"],
        "gpu-prebuilt",
        source.prebuilt(),
    )?;
    super::manifest::add_patches(&mut document, &source, is_workspace_root, terminal)?;
    terminal.note("`cargo gpu-build prebuild` writes the files that plain cargo now needs");
    Ok(vec![
        Edit {
            path: package.manifest_path.clone(),
            text: document.to_string(),
        },
        Edit { path, text: script },
    ])
}

fn with_both_calls(script: &str) -> Option<String> {
    let line = script.lines().find(|line| line.contains(CALL))?;
    if script.matches("cargo_gpu_build").count() > 1 {
        return None;
    }
    let indent = &line[..line.len() - line.trim_start().len()];
    let calls = [
        format!("#[cfg(feature = \"{FEATURE}\")]"),
        CALL.to_owned(),
        format!("#[cfg(not(feature = \"{FEATURE}\"))]"),
        "gpu_prebuilt::build_script();".to_owned(),
    ];
    Some(script.replace(CALL, &calls.join(&format!("\n{indent}"))))
}

fn make_optional(document: &mut DocumentMut) -> Result<()> {
    let dependency: &mut Item = &mut document["build-dependencies"][ENGINE];
    if let Some(version) = dependency.as_str() {
        *dependency = value(InlineTable::from_iter([("version", version)]));
    }
    insert(document, &["build-dependencies", ENGINE], "optional", true)?;
    if let Some(table) = document["build-dependencies"][ENGINE].as_inline_table_mut() {
        table.fmt();
    }
    Ok(())
}
