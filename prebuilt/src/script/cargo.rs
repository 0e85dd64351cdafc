//! A build script's side of cargo: variables in, directives out.

use std::fmt::Display;
use std::path::Path;

use crate::inputs::Setting;

/// The folder in `OUT_DIR` that holds all that we write.
pub const OWN_FOLDER: &str = "gpu";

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

pub fn has_feature(name: &str) -> bool {
    given(&format!(
        "CARGO_FEATURE_{}",
        name.to_uppercase().replace('-', "_")
    ))
    .is_some()
}

/// Whether the platform has a cfg, which is written `NAME` or `NAME=VALUE`.
pub fn has_cfg(cfg: &str) -> bool {
    let (name, wanted) = cfg.split_once('=').unwrap_or((cfg, ""));
    let values = std::env::var(format!("CARGO_CFG_{}", name.to_uppercase()));
    values.is_ok_and(|values| values.split(',').any(|value| value == wanted))
}

/// A `${NAME}` of the manifest.
pub fn setting(name: &str, out_dir: &Path) -> Setting {
    tell("rerun-if-env-changed", name);
    // A script may generate its headers only when it builds from source.
    let mut generated = out_dir.read_dir().into_iter().flatten().flatten();
    if name == "OUT_DIR" && generated.all(|entry| entry.file_name() == OWN_FOLDER) {
        return Setting::Irrelevant;
    }
    std::env::var(name).map_or(Setting::Unset, Setting::Given)
}
