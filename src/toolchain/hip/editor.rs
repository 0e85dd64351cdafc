//! The command with which an editor's clang reads a source. That clang is often of another release.

use super::Hip;
use super::clang::Clang;
use crate::job::Command;
use crate::plan::Unit;
use crate::support::error::{Error, Result};
use crate::toolchain::JobContext;
use crate::toolchain::find::probe::Probed;
use crate::toolchain::options::flags::Flags;

pub fn command(hip: &Hip, unit: &Unit, context: &JobContext<'_>) -> Result<Vec<String>> {
    let flags = Clang::for_modules(hip, context).flags(&unit.source, &unit.settings, None)?;
    // The editor's clang does not read our clang's configuration file, and cannot find ROCm by
    // itself.
    let mut command = hip.base_command();
    if hip.installation.has_own_sysroot {
        let roots = hip.compiler.roots.iter();
        command = command.args(roots.map(|root| format!("--sysroot={}", root.display())));
    }
    if let Some(prefix) = hip.installation.headers.parent() {
        command = command.arg(format!("--rocm-path={}", prefix.display()));
    }
    command = command
        .arg("--cuda-device-only")
        .arg(format!("--offload-arch={}", unit.target));
    let macros = wave_size_macros(&command, &flags, context)?;
    Ok(flags.editor_command(command.args(macros), |_| true))
}

/// The `__AMDGCN_WAVEFRONT_SIZE` macros as `-D` flags. Clang 22 no longer defines them, but the
/// headers of an older ROCm need them.
fn wave_size_macros(
    command: &Command,
    flags: &Flags,
    context: &JobContext<'_>,
) -> Result<Vec<String>> {
    const SOURCE: &str = "empty.hip";
    let probe = context.probe;
    let words = command
        .clone()
        .args(flags.args(|option| option.words.concat().ends_with("wavefrontsize64")))
        .args(["-nogpuinc", "-nogpulib", "-E", "-dM", SOURCE])
        .words("");
    probe.remember(&(&command.program, &words), || {
        let mut process = probe.command(&command.program);
        process.envs(command.env.iter().cloned()).args(&words);
        let exit = probe.run(&mut process, &[(SOURCE, "")])?;
        if !exit.succeeded() {
            let message = format!("{} cannot list its macros", command.program.display());
            return Err(Error::compiler(message).notes(exit.output.lines()));
        }
        let definitions = exit.output.lines().filter_map(|line| {
            let (name, value) = line.strip_prefix("#define ")?.split_once(' ')?;
            name.starts_with("__AMDGCN_WAVEFRONT_SIZE")
                .then(|| format!("-D{name}={value}"))
        });
        Ok(Probed::new(
            definitions.collect(),
            [command.program.clone()],
        ))
    })
}
