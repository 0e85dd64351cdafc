//! What `init` adds to a crate's Rust: the call in its build script, and the module that embeds the
//! bundle.

use std::path::PathBuf;

use toml_edit::{DocumentMut, Item};

use super::edit::{self, Edit};
use crate::cli::cargo::Package;
use crate::cli::output::{Terminal, shortened};
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;
use crate::support::files::newest_first;
use crate::support::text;

pub const CALL: &str = "cargo_gpu_build::build_script();";

pub fn build_script(
    package: &Package,
    manifest: &DocumentMut,
    terminal: &mut Terminal,
) -> Result<Option<Edit>> {
    let setting = manifest.get("package").and_then(|table| table.get("build"));
    if setting.and_then(Item::as_bool) == Some(false) {
        return Err(Error::input(
            "the package has `build = false`, and its kernels need a build script",
        )
        .help("remove that line"));
    }
    let path = script_path(package, manifest);
    if !path.exists() {
        return Ok(Some(Edit {
            path,
            text: format!("fn main() {{\n    {CALL}\n}}\n"),
        }));
    }
    let old = edit::read(&path)?;
    if old.contains("cargo_gpu_build") {
        return Ok(None);
    }
    let name = shortened(&path);
    let Some(start) = start_of_main_body(&old) else {
        terminal.warn(format!("add `{CALL}` to the main function of {name}"));
        return Ok(None);
    };
    terminal.note(&format!(
        "the kernels are built first in {name}; move that call below any code that writes for them"
    ));
    if !old.contains("rerun-if-") {
        terminal.warn(format!(
            "cargo will no longer rerun {name} for every change in the package: \
             print `cargo::rerun-if-changed=FILE` for each file that your own code there reads"
        ));
    }
    let (before, body) = old.split_at(start);
    let body = body.strip_prefix('\n').unwrap_or(body);
    Ok(Some(Edit {
        path,
        text: format!("{before}\n    {CALL}\n{body}"),
    }))
}

pub fn script_path(package: &Package, manifest: &DocumentMut) -> PathBuf {
    let setting = manifest.get("package").and_then(|table| table.get("build"));
    package
        .root()
        .join(setting.and_then(Item::as_str).unwrap_or("build.rs"))
}

/// Finds the `main` that starts a line, and returns the offset just past its opening brace.
fn start_of_main_body(code: &str) -> Option<usize> {
    let mut offset = 0;
    for line in code.split_inclusive('\n') {
        if text::starts_with_any(line, &["fn main(", "pub fn main("]) {
            return Some(offset + code[offset..].find('{')? + 1);
        }
        offset += line.len();
    }
    None
}

pub fn bundle_module(
    package: &Package,
    manifest: &DocumentMut,
    terminal: &mut Terminal,
) -> Result<Option<Edit>> {
    let Some((path, visibility)) = crate_root(package, manifest) else {
        terminal.warn(
            "add `mod gpu { gpu_bundle::include_bundle!(); }` to the crate's root".to_owned(),
        );
        return Ok(None);
    };
    let mut sources = newest_first(package.root(), "src/**/*.rs");
    sources.push(path.clone());
    if sources
        .iter()
        .any(|file| edit::read(file).is_ok_and(|code| code.contains("include_bundle!")))
    {
        return Ok(None);
    }
    let old = edit::read(&path)?;
    let without_comments = old.lines().filter_map(|line| line.split("//").next());
    let is_name_taken = without_comments
        .flat_map(text::identifiers)
        .any(|word| word == "gpu");
    let name = if is_name_taken { "gpu_kernels" } else { "gpu" };
    let module = format!(
        "/// The compiled GPU kernels.\n{visibility}mod {name} {{\n    \
         gpu_bundle::include_bundle!();\n}}\n"
    );
    Ok(Some(Edit {
        path,
        text: with_item(&old, &module),
    }))
}

/// The root of the library or else of the program, and the visibility that the module gets there.
fn crate_root(package: &Package, manifest: &DocumentMut) -> Option<(PathBuf, &'static str)> {
    let named = manifest
        .get("lib")
        .and_then(|table| table.get("path"))
        .and_then(Item::as_str);
    let roots = [(named.unwrap_or("src/lib.rs"), "pub "), ("src/main.rs", "")];
    roots
        .into_iter()
        .map(|(path, visibility)| (package.root().join(path), visibility))
        .find(|(path, _)| path.is_file())
}

pub fn with_item(code: &str, item: &str) -> String {
    // Clippy wants nothing after a module of tests.
    if let Some(position) = code.find("\n#[cfg(test)]\nmod tests {") {
        let (before, tests) = code.split_at(position);
        return format!("{before}\n{item}{tests}");
    }
    if code.is_empty() {
        return item.to_owned();
    }
    format!("{}\n\n{item}", code.strip_suffix('\n').unwrap_or(code))
}
