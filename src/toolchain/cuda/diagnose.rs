//! Tells apart the ways in which a CUDA installation can be broken.

use std::path::Path;

use super::nvcc::ccbin;
use super::{Cuda, VENDOR, options};
use crate::support::env::Env;
use crate::support::error::{Error, Result};
use crate::support::files::newest_first;
use crate::support::text::contains_any;
use crate::toolchain::Probe;
use crate::toolchain::find::environment::PASS_VARIABLES;

const EMPTY_KERNEL: &str = "__global__ void empty() {}\n";

const HOST_COMPILER_TOO_NEW: &[&str] = &[
    "unsupported GNU version",
    "unsupported clang version",
    "unsupported Microsoft Visual Studio version",
];
const GLIBC_HEADERS: &[&str] = &["bits/mathcalls", "bits/floatn", "bits/math-vector"];
const NO_HOST_COMPILER: &[&str] = &[
    "cc1plus",
    "Failed to preprocess host compiler",
    "Cannot find compiler",
    "cmath: No such file",
    "new: No such file",
];

pub fn self_test(cuda: &Cuda, probe: &Probe<'_>) -> Result<()> {
    let program = &cuda.compiler.program;
    // Respect `-allow-unsupported-compiler`, or the test would blame a host compiler that the user
    // has allowed.
    let mut allowances = options::of_variables(probe.env).list;
    allowances.retain(|option| option.words[0].ends_with("-allow-unsupported-compiler"));
    let mut command = probe.command(program);
    command
        .args(ccbin(cuda.host_compiler.as_deref()))
        .args(allowances.iter().flat_map(|option| &option.words))
        .args(["-cubin", "empty.cu"]);
    let exit = probe.run(&mut command, &[("empty.cu", EMPTY_KERNEL)])?;
    if !exit.succeeded() {
        return Err(broken(program, &exit.transcript(), probe.env));
    }
    Ok(())
}

/// The error for a compiler that failed on a trivial input and printed `output`.
pub fn broken(program: &Path, output: &str, env: &Env) -> Error {
    let program = program.display();
    let first_error = output
        .lines()
        .find(|line| contains_any(line, &["error", "fatal"]));
    if contains_any(output, HOST_COMPILER_TOO_NEW) {
        let supported_versions = output.split('!').nth(1).unwrap_or_default().trim();
        let installed = env
            .folders("PATH")
            .into_iter()
            .flat_map(|folder| newest_first(&folder, "g++-[0-9]*"));
        return Error::input(format!("the host compiler is too new for {program}"))
            .note(supported_versions)
            .notes(
                installed
                    .take(4)
                    .map(|other| format!("{} is installed", other.display())),
            )
            .help("install an older g++ and set NVCC_CCBIN to it, or use a newer CUDA toolkit");
    }
    if contains_any(output, GLIBC_HEADERS) && output.contains("error") {
        return Error::input(format!(
            "the headers of {program} clash with this system's glibc"
        ))
        .notes(first_error)
        .help(
            "use a newer CUDA toolkit, or build in a container with an older glibc; another g++ \
             will not help",
        );
    }
    if contains_any(output, NO_HOST_COMPILER) && !output.contains("cuda_runtime.h: No such") {
        return Error::input(format!(
            "{program} has no working host C++ compiler or headers"
        ))
        .notes(first_error)
        .help("install g++, or set NVCC_CCBIN to a C++ compiler")
        .help(PASS_VARIABLES);
    }
    if output.contains("libdevice") && first_error.is_some() {
        return Error::input(format!(
            "{program} cannot find its device library, libdevice"
        ))
        .help("install the toolkit's nvvm package");
    }
    Error::input(format!("{program} does not work as a CUDA compiler"))
        .notes(first_error)
        .notes(output.lines().last())
        .help(VENDOR.layout.install_or_name())
        .help(PASS_VARIABLES)
}
