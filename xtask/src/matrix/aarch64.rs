//! A CUDA library for aarch64, cross-built with this machine's nvcc and run under qemu.

use std::path::Path;

use anyhow::{Result, ensure};
use duct::cmd;

use super::{HEADER, LAUNCH_RESULTS, LAUNCHER, write_package};
use crate::corpus::work_folder;
use crate::run::quietly;
use crate::systems::{oldest_cargo, target_folder};
use crate::toolchains::Toolchain;
use crate::{fresh_folder, write};

const TRIPLE: &str = "aarch64-unknown-linux-gnu";
const PROGRAM: &str =
    r#"unsafe extern "C" { safe fn launch() -> i32; } fn main() { println!("{}", launch()); }"#;

pub fn run(tool: &Path) -> Result<String> {
    let root = fresh_folder(&work_folder().join("matrix/aarch64"))?;
    let keys =
        "archs = ['sm_87', 'sm_110']\ndefines.BY_RULE = 1\nlibrary.l.sources = 'launch.cu'\n";
    write_package(&root, "arm", keys)?;
    write(&root.join("src/main.rs"), PROGRAM)?;
    write(
        &root.join("launch.cu"),
        &format!("{HEADER}{}", LAUNCHER.replace("NAME", "launch")),
    )?;

    let manifest_path = format!("--manifest-path={}", root.join("Cargo.toml").display());
    let build = oldest_cargo(&["build", "--target", TRIPLE, &manifest_path])?
        .env(
            "CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER",
            "aarch64-linux-gnu-gcc",
        )
        .env("NVCC", Toolchain::Cuda13.compiler()?)
        .env(
            "LIBRARY_PATH",
            Toolchain::ArmRuntime.install()?.join("nvidia/cu13/lib"),
        )
        .env_remove("GPU_ARCHS");
    quietly(&build)?;
    let program = target_folder().join(TRIPLE).join("debug/arm");
    quietly(&cmd!(tool, "coverage", &program, "--gpu=sm_87,sm_110"))?;
    let result = quietly(&cmd!(
        "qemu-aarch64",
        "-L",
        "/usr/aarch64-linux-gnu",
        program
    ))?;
    let result = result.trim();
    ensure!(
        LAUNCH_RESULTS.contains(&result),
        "the launch returned {result}"
    );
    Ok(format!(
        "under qemu, NVIDIA's runtime answers the launch with {result}"
    ))
}
