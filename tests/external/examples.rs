//! Builds this package's examples, which stand for users' programs and share the tests' build of the tool.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{REPOSITORY, Run, TOOL};

pub fn build(name: &str) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    // `cargo test` has set these. The build script of ring watches them, so they would have ring and
    // the whole tool compiled again.
    for (variable, _) in std::env::vars_os() {
        if variable == "CARGO_MANIFEST_DIR"
            || variable.as_encoded_bytes().starts_with(b"CARGO_PKG_")
        {
            cargo.env_remove(variable);
        }
    }
    Run::of(
        cargo
            .args(["build", "--example", name])
            .current_dir(REPOSITORY),
    )
    .ok();
    Path::new(TOOL).with_file_name("examples").join(name)
}
