//! Tells the author's own checkout from the copies that cargo makes for a crate's users. A
//! `Cargo.toml.orig` is no proof of a copy, since `git mergetool` and `patch` leave one too.

use std::path::Path;

use super::toml::Document;

pub fn is_packaged(manifest: &Document) -> bool {
    let has_workspace = manifest.find(&["workspace"]).is_some();
    gpu_prebuilt::internal::is_packaged(manifest.text(), has_workspace)
}

/// Cargo checks a git dependency out in `git/checkouts/REPOSITORY/COMMIT`, and marks that folder.
pub fn is_git_dependency(package: &Path) -> bool {
    package.ancestors().any(|checkout| {
        let store = checkout.ancestors().nth(2);
        store.is_some_and(|store| store.ends_with("git/checkouts"))
            && checkout.join(".cargo-ok").exists()
    })
}
