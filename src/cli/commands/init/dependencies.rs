//! Finds the dependencies on this tool's crates that a workspace has already.

use toml_edit::{DocumentMut, Item};

use super::edit::Edit;
use crate::cli::cargo::Workspace;
use crate::support::error::Result;

/// Each crate, and its folder in a checkout.
const CRATES: [(&str, &str); 3] = [
    (env!("CARGO_PKG_NAME"), ""),
    ("gpu-bundle", "/bundle"),
    ("gpu-prebuilt", "/prebuilt"),
];
/// The tables of a manifest that list dependencies. `*` stands for any key.
const DEPENDENCY_TABLES: [&[&str]; 8] = [
    &["dependencies"],
    &["build-dependencies"],
    &["dev-dependencies"],
    &["target", "*", "dependencies"],
    &["target", "*", "build-dependencies"],
    &["target", "*", "dev-dependencies"],
    &["workspace", "dependencies"],
    &["patch", "crates-io"],
];

/// Any member may depend on the tool's crates, and the workspace's own manifest may name them too.
pub fn manifests(workspace: &Workspace) -> Result<Vec<Edit>> {
    let members = workspace.members.iter();
    let mut paths = Vec::from_iter(members.map(|member| member.manifest_path.clone()));
    paths.push(workspace.root.join("Cargo.toml"));
    paths.sort();
    paths.dedup();
    paths.iter().map(|path| Ok(Edit::open(path)?)).collect()
}

/// The `git` and the `rev` of each dependency that has a URL, and follows no branch or tag.
pub fn git_sources(manifests: &[Edit]) -> Result<Vec<(String, Option<String>)>> {
    let mut sources = Vec::new();
    for manifest in manifests {
        for_each_of_ours(&mut manifest.toml()?, |dependency, _| {
            let text = |key: &str| Some(dependency.get(key)?.as_str()?.to_owned());
            let url = text("git").filter(|_| text("branch").or(text("tag")).is_none());
            sources.extend(url.map(|url| (url, text("rev"))));
        });
    }
    Ok(sources)
}

/// Visits each dependency on one of our crates that names its own source, with that crate's folder.
pub fn for_each_of_ours(document: &mut DocumentMut, mut visit: impl FnMut(&mut Item, &str)) {
    for path in DEPENDENCY_TABLES {
        let mut items = vec![("".to_owned(), document.as_item_mut())];
        for step in path.iter().chain(&["*"]) {
            let tables = items.into_iter().filter_map(|it| it.1.as_table_like_mut());
            items = (tables.flat_map(|table| table.iter_mut()))
                .filter(|(key, _)| *step == "*" || key.get() == *step)
                .map(|(key, item)| (key.get().to_owned(), item))
                .collect();
        }
        for (key, dependency) in items {
            let name = dependency.get("package").and_then(Item::as_str);
            let ours = CRATES.iter().find(|it| it.0 == name.unwrap_or(&key));
            if let Some((_, folder)) = ours.filter(|_| dependency.get("workspace").is_none()) {
                visit(dependency, folder);
            }
        }
    }
}
