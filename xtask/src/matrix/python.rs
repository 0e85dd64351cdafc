//! Follows `docs/python.md` with the real maturin, and imports the wheel.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use duct::cmd;

use crate::run::quietly;
use crate::toolchains::{self, Toolchain};
use crate::{fresh_folder, repository, write};

pub fn run(tool: &Path) -> Result<String> {
    // Below the repository, its workspace would claim the new crate.
    let work = fresh_folder(&toolchains::folder()?.join("python-trial"))?;
    let programs = work.join("venv/bin");
    quietly(&cmd!("python3", "-m", "venv", work.join("venv")))?;
    quietly(&cmd!(programs.join("pip"), "install", "maturin"))?;
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let own = [programs, tool.with_file_name("")];
    let path = std::env::join_paths(own.into_iter().chain(std::env::split_paths(&inherited)))?;
    let (hipcc, nvcc) = (Toolchain::Rocm.compiler()?, Toolchain::Cuda13.compiler()?);
    let shell = |folder: &Path, line: &str| {
        let command = cmd!("sh", "-c", line).dir(folder).env("PATH", &path);
        let command = command.env("HIPCC", &hipcc).env("NVCC", &nvcc);
        quietly(&command.env_remove("CARGO_TARGET_DIR"))
    };

    let page = fs_err::read_to_string(repository().join("docs/python.md"))?;
    let mut folder = work.clone();
    let mut printed = String::new();
    for block in page.split("\n```").skip(1).step_by(2) {
        match block.split_once('\n').context("a block is empty")? {
            ("sh", lines) => {
                for line in lines.lines() {
                    match line.strip_prefix("cd ") {
                        Some(name) => folder.push(name),
                        None => drop(shell(&folder, line)?),
                    }
                }
            }
            ("python", program) => {
                write(&folder.join("use.py"), program)?;
                shell(&folder, "pip install target/wheels/fastmath-*.whl")?;
                printed = shell(&folder, "python use.py")?;
            }
            (_, code) => write(&folder.join("src/lib.rs"), code)?,
        }
    }
    let printed = printed.trim();
    ensure!(
        printed == "[12.0, 24.0]" || printed.starts_with("no result: ") && printed.contains("GPU"),
        "the Python program printed: {printed}"
    );
    Ok(format!(
        "{}; {printed}",
        shell(&folder, "maturin --version")?.trim()
    ))
}
