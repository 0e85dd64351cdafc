//! Runs other programs for the tasks.

use std::panic::resume_unwind;
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use duct::Expression;

use crate::cargo;

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Runs commands in their order, one on each core.
pub fn run_all(commands: Vec<Expression>) -> Result<()> {
    let queue = Mutex::new(commands.into_iter());
    let next = || queue.lock().ok()?.next();
    let work = || -> Result<()> {
        while let Some(command) = next() {
            quietly(&command)?;
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..cores()).map(|_| scope.spawn(work)).collect();
        for worker in workers {
            worker.join().unwrap_or_else(|panic| resume_unwind(panic))?;
        }
        Ok(())
    })
}

/// Returns a command's output, which is part of the error if it fails.
pub fn quietly(command: &Expression) -> Result<String> {
    let output = command
        .stderr_to_stdout()
        .stdout_capture()
        .unchecked()
        .run()?;
    let text = String::from_utf8_lossy(&output.stdout).into_owned();
    ensure!(
        output.status.success(),
        "a command failed:\n{text}\n{command:?}"
    );
    Ok(text)
}

/// Builds the tool in the profile `dev` or `release`, and returns its path.
pub fn build_tool(profile: &str) -> Result<PathBuf> {
    let mut args = vec![
        "build",
        "--quiet",
        "--bin=cargo-gpu-build",
        "--profile",
        profile,
    ];
    if profile == "dev" {
        // Naming any test gives the dependencies the tests' features, so their build is reused.
        args.push("--test=stored");
    }
    cargo(args).run()?;
    let xtask = std::env::current_exe()?;
    let target = xtask
        .ancestors()
        .nth(2)
        .context("xtask is not in a target folder")?;
    let folder = if profile == "dev" { "debug" } else { profile };
    Ok(target.join(folder).join("cargo-gpu-build"))
}
