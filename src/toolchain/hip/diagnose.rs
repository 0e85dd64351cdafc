//! Tells apart the ways in which a HIP installation can be broken.

use std::path::Path;

use super::probe::hip_version;
use super::{Hip, VENDOR};
use crate::support::error::{Error, Result};
use crate::support::text::contains_any;
use crate::toolchain::Probe;
use crate::toolchain::find::environment::PASS_VARIABLES;

const EMPTY_KERNEL: &str = "#include <hip/hip_runtime.h>\n__global__ void empty() {}\n";

pub fn self_test(hip: &Hip, probe: &Probe<'_>) -> Result<()> {
    let Some(target) = hip
        .compiler
        .targets
        .iter()
        .rfind(|target| !target.is_generic())
    else {
        return Ok(());
    };
    let base = hip.base_command();
    let mut command = probe.command(&base.program);
    command
        .args(base.words(""))
        .envs(base.env)
        .arg(format!("--offload-arch={target}"));
    // -v names the GCC that was chosen, and -H names each header.
    command.args([
        "-v",
        "-H",
        "--cuda-device-only",
        "--no-gpu-bundle-output",
        "-c",
        "empty.hip",
        "-o",
        "empty.out",
    ]);
    let exit = probe.run(&mut command, &[("empty.hip", EMPTY_KERNEL)])?;
    check_headers(hip, &exit.output)?;
    if !exit.succeeded() {
        return Err(broken(&base.program, &exit.transcript()));
    }
    Ok(())
}

fn check_headers(hip: &Hip, output: &str) -> Result<()> {
    let mut headers = output.lines().filter(|line| line.starts_with('.'));
    let folder =
        headers.find_map(|line| line.split_once(' ')?.1.strip_suffix("/hip/hip_runtime.h"));
    if let Some(folder) = folder
        && let Some(version) = hip_version(Path::new(folder))
        && version != hip.compiler.version
    {
        let name = &hip.compiler.name;
        let message =
            format!("{name} reads the headers of another HIP version: {version}, in {folder}");
        return Err(Error::input(message)
            .note(format!(
                "its own are in {}",
                hip.installation.headers.display()
            ))
            .help(
                "remove the other version's development package, or take its folder out of CPATH \
             and CPLUS_INCLUDE_PATH",
            ));
    }
    Ok(())
}

/// The error for a compiler that failed on a trivial input and printed `output`.
pub fn broken(program: &Path, output: &str) -> Error {
    if output.contains("cannot find ROCm device library") {
        return Error::input(format!(
            "{} cannot find ROCm's device libraries",
            program.display()
        ))
        .help(
            "install rocm-device-libs, or set HIP_DEVICE_LIB_PATH to the folder that holds \
             ocml.bc",
        );
    }
    if contains_any(
        output,
        &[
            "cannot find HIP runtime",
            "'hip/hip_runtime.h' file not found",
        ],
    ) {
        return no_headers(program);
    }
    if contains_any(
        output,
        &[
            "Could not find standard C++ header",
            "'cmath' file not found",
            "'cstdlib' file not found",
        ],
    ) {
        return no_standard_headers(program, output);
    }
    let errors = output
        .lines()
        .filter(|line| line.contains("error") && !line.contains("-cc1"));
    Error::input(format!(
        "{} does not work as a HIP compiler",
        program.display()
    ))
    .notes(errors.take(3))
    .notes(output.lines().last())
    .help(VENDOR.layout.install_or_name())
    .help(PASS_VARIABLES)
}

pub fn no_headers(program: &Path) -> Error {
    Error::input(format!("{} cannot find HIP's headers", program.display()))
        .help("install hip-dev or libamdhip64-dev, or set ROCM_PATH")
}

fn no_standard_headers(program: &Path, output: &str) -> Error {
    let error = Error::input(format!(
        "{} cannot find the C++ standard headers",
        program.display()
    ));
    let Some(gcc) = output
        .lines()
        .find_map(|line| line.strip_prefix("Selected GCC installation: "))
    else {
        return error.help("install g++");
    };
    let version = gcc.rsplit('/').next().unwrap_or(gcc);
    error
        .note(format!("it uses the newest GCC that it sees, {gcc}"))
        .help(format!(
            "install libstdc++-{version}-dev, or that GCC's C++ package"
        ))
}
