//! `cargo xtask systems`: the oldest Rust that we support checks the code for each other system.

use std::path::PathBuf;

use anyhow::Result;
use duct::{Expression, cmd};

use crate::corpus::work_folder;
use crate::repository;
use crate::toolchains::Toolchain;

pub const OTHER_SYSTEMS: [&str; 3] = [
    "x86_64-pc-windows-msvc",
    "aarch64-unknown-linux-gnu",
    "x86_64-apple-darwin",
];

pub fn check() -> Result<()> {
    let mut args: Vec<String> = vec!["check".to_owned(), "--locked".to_owned()];
    for triple in OTHER_SYSTEMS {
        args.push(format!("--target={triple}"));
        // A check links nothing, so these skip the build scripts that need the system's C compiler.
        for library in ["zstd", "ring_core_0_17_14_"] {
            args.push(format!(
                "--config=target.{triple}.{library}.rustc-link-lib=[]"
            ));
        }
    }
    oldest_cargo(&args)?
        .env("CARGO_FEATURE_PURE", "1")
        .env("RUSTFLAGS", "-Dwarnings")
        .run()?;
    Ok(())
}

pub fn target_folder() -> PathBuf {
    work_folder().join("oldest-rust")
}

/// The oldest cargo, in this repository.
pub fn oldest_cargo(args: &[impl AsRef<str>]) -> Result<Expression> {
    let bin = Toolchain::OldestRust.install()?.join("bin");
    Ok(cmd(bin.join("cargo"), args.iter().map(AsRef::as_ref))
        .dir(repository())
        .env("RUSTC", bin.join("rustc"))
        .env("CARGO_TARGET_DIR", target_folder())
        .env("CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER", "cc")
        .env("CARGO_PROFILE_DEV_DEBUG", "0"))
}
