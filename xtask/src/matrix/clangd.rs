//! The real clangd reads the HIP entry of `compile-commands`, for both wave sizes.

use std::path::Path;

use anyhow::Result;
use duct::cmd;

use super::HEADER;
use crate::corpus::work_folder;
use crate::run::quietly;
use crate::toolchains::Toolchain;
use crate::{fresh_folder, write};

const MANIFEST: &str =
    "[package]\nname = 'edited'\nedition = '2024'\n[workspace]\n[package.metadata.gpu]\n";
const KERNEL: &str = "__global__ void k(float *x) { *x = sinf(__shfl_xor(*x, warpSize / 2)); }\n";

pub fn run(tool: &Path) -> Result<String> {
    let root = fresh_folder(&work_folder().join("matrix/clangd"))?;
    write(&root.join("Cargo.toml"), MANIFEST)?;
    write(&root.join("src/lib.rs"), "")?;
    write(&root.join("kernels/k.hip"), &format!("{HEADER}{KERNEL}"))?;
    let clangd = Toolchain::Clangd.install()?.join("bin/clangd");
    for target in ["gfx90a", "gfx1100"] {
        let describe = cmd!(tool, "compile-commands", "--arch", target).dir(&root);
        quietly(&describe.env("HIPCC", Toolchain::Rocm.compiler()?))?;
        quietly(&cmd!(&clangd, "--check=kernels/k.hip", "--tweaks=none").dir(&root))?;
    }
    Ok("clangd 22 finds no fault".to_owned())
}
