//! What `init` adds to `Cargo.toml`.

use std::collections::BTreeSet;
use std::path::Path;

use gpu_bundle::Backend;
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, TableLike, Value};

use super::adopt::KERNELS;
use super::source::DependencySource;
use crate::cli::commands::targets;
use crate::cli::invocation::Invocation;
use crate::cli::output::Terminal;
use crate::manifest::{ListKey, Manifest, TABLE_NAME};
use crate::plan::can_share_ptx;
use crate::support::error::{Error, Result};
use crate::support::text;

/// A package's own list is always kept. A list on the command line overrides one that is inherited
/// from the workspace. Returns the backends that the package may be built for.
pub fn add_archs(
    document: &mut DocumentMut,
    current: &Manifest,
    invocation: &Invocation<'_>,
    terminal: &mut Terminal,
) -> Result<BTreeSet<Backend>> {
    if current.lists.archs.is_some() {
        let backends = match &current.backends {
            Some(backends) => backends.iter().copied().collect(),
            None if current.named_backends.is_empty() => Backend::ALL.iter().copied().collect(),
            None => current.named_backends.clone(),
        };
        if !invocation.is_list_typed() {
            return Ok(backends);
        }
        if !current.inherited.contains(&ListKey::Archs) {
            terminal.note("the manifest has `archs` already, and they are kept; to change them, edit Cargo.toml");
            return Ok(backends);
        }
    }
    if !invocation.has_list() {
        return Err(
            Error::input("`init` needs the GPUs to build for, and there is no default")
                .help("pass `--arch gfx90a,sm_80` or `--detect`"),
        );
    }
    let targets = targets::without_package(invocation, terminal)?;
    let table = ["package", "metadata", TABLE_NAME];
    let archs = Array::from_iter(text::strings(&targets));
    insert(document, &table, "archs", archs)?;
    if targets
        .iter()
        .filter(|target| can_share_ptx(**target))
        .count()
        > 1
    {
        insert(
            document,
            &[&table[..], &["cuda"]].concat(),
            "share-ptx",
            true,
        )?;
    }
    Ok(targets.iter().map(|target| target.backend()).collect())
}

/// Lets sources in any folder include the headers in `kernels/`.
pub fn add_include(document: &mut DocumentMut, terminal: &mut Terminal) -> Result<()> {
    insert(
        document,
        &["package", "metadata", TABLE_NAME],
        "include",
        Array::new(),
    )?;
    let folders = document["package"]["metadata"][TABLE_NAME]["include"]
        .as_array_mut()
        .ok_or_else(|| Error::input("`include` in Cargo.toml is not an array"))?;
    let is_kernels =
        |folder: &str| Path::new(folder.trim_start_matches("./")) == Path::new(KERNELS);
    if !folders.iter().filter_map(Value::as_str).any(is_kernels) {
        folders.push(KERNELS);
        terminal.note("`include` now has \"kernels\", so that every source finds portable.h");
    }
    Ok(())
}

pub fn add_bindings(document: &mut DocumentMut, path: &str) -> Result<()> {
    insert(
        document,
        &["package", "metadata", TABLE_NAME],
        "bindings",
        path,
    )
}

/// Returns whether any was missing.
pub fn add_dependencies(
    document: &mut DocumentMut,
    source: impl Fn() -> Result<DependencySource>,
    launches: bool,
    uses_cmake: bool,
) -> Result<bool> {
    let has = |table: &str, name: &str| {
        document
            .get(table)
            .and_then(|table| table.get(name))
            .is_some()
    };
    if has("dependencies", "gpu-bundle") && has("build-dependencies", "cargo-gpu-build") {
        return Ok(false);
    }
    let source = source()?;
    let mut bundle = source.bundle();
    if launches {
        bundle.insert("features", Array::from_iter(["launch"]).into());
    }
    insert(document, &["dependencies"], "gpu-bundle", bundle)?;
    let mut tool = source.tool();
    if uses_cmake {
        tool.insert("features", Array::from_iter(["cmake"]).into());
    }
    insert(document, &["build-dependencies"], "cargo-gpu-build", tool)?;
    Ok(true)
}

/// `document` is the workspace's manifest, since cargo reads patches from no other.
pub fn add_patches(document: &mut DocumentMut, source: &DependencySource) -> Result<()> {
    for (name, patch) in source.patches() {
        insert(document, &["patch", "crates-io"], name, patch)?;
    }
    Ok(())
}

/// Changes a dependency's keys. A dependency that is only a version becomes a table first.
pub fn edit_dependency(dependency: &mut Item, edit: impl FnOnce(&mut dyn TableLike)) {
    if let Some(version) = dependency.as_value().filter(|it| it.is_str()) {
        let mut table = InlineTable::from_iter([("version", version.clone())]);
        // A comment may follow the version.
        *table.decor_mut() = version.decor().clone();
        *dependency = Item::Value(table.into());
    }
    if let Some(table) = dependency.as_table_like_mut() {
        edit(table);
    }
    if let Some(table) = dependency.as_inline_table_mut() {
        table.fmt();
    }
}

/// Sets a key that is not set. The tables on the way to it are made in the style of their parents.
pub fn insert(
    document: &mut DocumentMut,
    tables: &[&str],
    key: &str,
    value: impl Into<Value>,
) -> Result<()> {
    let not_a_table = || {
        Error::input(format!(
            "`{}` in Cargo.toml is not a table",
            tables.join(".")
        ))
    };
    let mut item = document.as_item_mut();
    for name in tables {
        let empty = if item.is_inline_table() {
            Item::Value(InlineTable::new().into())
        } else {
            let mut table = Table::new();
            table.set_implicit(true);
            Item::Table(table)
        };
        item = item
            .as_table_like_mut()
            .ok_or_else(not_a_table)?
            .entry(name)
            .or_insert(empty);
    }
    let table = item.as_table_like_mut().ok_or_else(not_a_table)?;
    table.entry(key).or_insert(Item::Value(value.into()));
    Ok(())
}
