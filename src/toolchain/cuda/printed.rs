//! Asks nvcc which commands it would run, and makes commands of our own from those that it prints.

use std::path::Path;

use super::dry_run::{DryRun, PrintedCommand};
use super::nvcc::Nvcc;
use super::printed_steps::placeholder;
use crate::job::{Command, Compiler, Wrapping};
use crate::support::error::{Error, Result};
use crate::toolchain::JobContext;
use crate::toolchain::find::probe::Probed;
use crate::toolchain::options::Effect;

/// What nvcc would run for a command, with all of its files in the placeholder's folder.
pub fn ask_for_steps(
    command: Command,
    compiler: &Compiler,
    source: &Path,
    context: &JobContext<'_>,
) -> Result<DryRun> {
    let words = command
        .args(["--dryrun", "--keep", "--keep-dir", placeholder::FOLDER])
        .words(placeholder::FOLDER);
    let probe = context.probe;
    let output: String = probe.remember(&(&compiler.program, compiler.identity, &words), || {
        let exit = probe.run(
            probe.command(&compiler.program).args(&words),
            &[(placeholder::SOURCE, "")],
        )?;
        if !exit.succeeded() {
            let message = format!(
                "{} refuses the settings for {}",
                compiler.name,
                source.display()
            );
            return Err(Error::compiler(message)
                .notes(exit.output.lines().filter(|line| !line.starts_with("#$"))));
        }
        Ok(Probed::new(exit.output, []))
    })?;
    Ok(DryRun::parse(&output).unwrap_or_default())
}

/// A printed command, with the real things in place of the placeholders.
pub fn command(printed: &PrintedCommand, run: &DryRun, nvcc: &Nvcc<'_>) -> Command {
    let mut command = Command::new(Path::new(&printed.program)).envs(&run.environment());
    let mut words = printed.args.iter().map(String::as_str).peekable();
    while let Some(word) = words.next() {
        command = match word {
            "-include" if words.next_if_eq(&placeholder::HEADER).is_some() => command
                .args(nvcc.preprocessor_args(Effect::Macro))
                .args(nvcc.preprocessor_args(Effect::ForcedInclude)),
            placeholder::HOST_FLAGS if printed.has("-E") => command
                .args(nvcc.host_args())
                .args(nvcc.preprocessor_args(Effect::Search)),
            placeholder::HOST_FLAGS => command.args(nvcc.host_args()),
            placeholder::SOURCE => command.arg(nvcc.flags.source_arg()),
            "--orig_src_file_name" => {
                words.next();
                command.arg(word).arg(&nvcc.plain_name)
            }
            "--orig_src_path_name" => {
                words.next();
                command.arg(word).arg(nvcc.recorded_path())
            }
            _ => command.arg(placeholder::in_job_folder(
                &word.replace(placeholder::SEED, &nvcc.source_id),
            )),
        };
    }
    command
}

/// A printed run of cicc or ptxas. sccache keys it by its arguments, so those name no folder.
pub fn device_tool(printed: &PrintedCommand, run: &DryRun, nvcc: &Nvcc<'_>) -> Command {
    let command = command(printed, run, nvcc);
    if nvcc.wraps_device_tools() {
        command.in_job_folder().wrapped(Wrapping::Anywhere)
    } else {
        nvcc.with_stable_folder(command)
    }
}
