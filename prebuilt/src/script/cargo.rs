//! A build script's side of cargo: variables in, directives out.

use std::fmt::Display;
use std::path::Path;

pub fn tell(key: &str, value: impl Display) {
    // Each line is a directive of its own, so no text can start one.
    for line in value
        .to_string()
        .split(['\n', '\r'])
        .filter(|line| !line.is_empty())
    {
        println!("cargo::{key}={line}");
    }
}

/// A variable that cargo sets, or whose change needs no new run. An empty one counts as unset.
pub fn given(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// A variable that the result depends on.
pub fn watched(name: &str) -> Option<String> {
    tell("rerun-if-env-changed", name);
    given(name)
}

/// Cargo takes a missing path for a changed one, and would never find a folder unchanged that holds
/// its own output.
pub fn watch(path: &Path, out_dir: &Path) {
    if path.exists() && !out_dir.starts_with(path) {
        tell("rerun-if-changed", path.display());
    }
}

pub fn has_feature(name: &str) -> bool {
    given(&format!(
        "CARGO_FEATURE_{}",
        name.to_uppercase().replace('-', "_")
    ))
    .is_some()
}

pub fn wants_stub() -> bool {
    let is_off = |value: &str| ["0", "false", "no", "off"].contains(&&*value.to_ascii_lowercase());
    let is_asked_for = watched("GPU_BUILD_STUB").is_some_and(|value| !is_off(&value));
    tell("rerun-if-env-changed", "DOCS_RS");
    is_asked_for || std::env::var_os("DOCS_RS").is_some()
}
