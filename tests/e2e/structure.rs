//! The shape of the code, as `docs/architecture.md` describes it.

use std::collections::BTreeSet;
use std::path::Path;

use crate::support::{REPOSITORY, contains, files_in, repository_manifest};

/// A folder may use only those of the layers before its own.
const LAYERS: &[&[&str]] = &[
    &["support"],
    &["targets", "exec", "image"],
    &["manifest", "cache", "signature"],
    &["plan", "job", "fetch", "bindings"],
    &["toolchain", "engine"],
    &["detect", "install"],
    &["pipeline"],
    &["script", "cli"],
];

fn layer_of(folder: &str) -> usize {
    let layer = LAYERS.iter().position(|layer| layer.contains(&folder));
    layer.unwrap_or_else(|| panic!("`{folder}` is in no layer"))
}

/// The names that follow `crate::` in a file.
fn used_folders(code: &str) -> BTreeSet<&str> {
    let mut folders = BTreeSet::new();
    for rest in code.split("crate::").skip(1) {
        let paths = match rest.strip_prefix('{') {
            Some(group) => group.split_once('}').unwrap().0.split(',').collect(),
            None => vec![rest],
        };
        for path in paths {
            folders.extend(path.trim().split(|c: char| !c.is_alphanumeric()).next());
        }
    }
    folders.remove("");
    folders
}

#[test]
fn each_folder_uses_only_the_layers_below_it() {
    let mut imports = 0;
    for (path, code) in files_in(&Path::new(REPOSITORY).join("src")) {
        let Some((folder, _)) = path.split_once('/') else {
            continue;
        };
        let code = String::from_utf8(code).unwrap();
        for used in used_folders(&code) {
            assert!(
                used == folder || layer_of(used) < layer_of(folder),
                "{path} uses `{used}`"
            );
            imports += 1;
        }
        // A chain of `super` that leaves the folder would get past the check above.
        let depth = path.matches('/').count() + usize::from(!path.ends_with("/mod.rs"));
        assert!(
            !code.contains(&"super::".repeat(depth)) || code.contains("mod tests"),
            "{path}"
        );
    }
    assert!(imports > 100);
}

/// Clippy sends every change through `files` or `owned`. A command's files lie among the user's, so
/// it may use only the second.
#[test]
fn no_command_changes_a_file_without_proof() {
    for (path, code) in files_in(&Path::new(REPOSITORY).join("src/cli/commands")) {
        for function in ["create", "write", "rename", "remove(", "remove_all"] {
            assert!(!contains(&code, &format!("files::{function}")), "{path}");
        }
    }
}

#[test]
fn only_three_files_lie_outside_the_layers() {
    let mut files: Vec<String> = files_in(&Path::new(REPOSITORY).join("src"))
        .into_keys()
        .collect();
    files.retain(|path| !path.contains('/'));
    assert_eq!(files, ["fuzz.rs", "lib.rs", "main.rs"]);
}

#[test]
fn the_driver_takes_exactly_its_own_version_of_gpu_bundle() {
    let manifest = repository_manifest();
    assert_eq!(
        manifest["dependencies"]["gpu-bundle"]["version"].as_str(),
        Some(concat!("=", env!("CARGO_PKG_VERSION")))
    );
}
