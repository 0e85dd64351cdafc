//! The command line, for the `cargo gpu-build` binary and for a project's own xtask.

mod args;
mod binaries;
mod cargo;
mod commands;
mod invocation;
mod output;
mod project;
mod selection;
mod tuning;

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::ExitCode;

use gpu_bundle::internal::emulation::SERVER_COMMAND;

use self::args::{CliCommand, Common, OutputOptions, ParseError};
use self::invocation::Invocation;
use self::output::Terminal;
use crate::support::env::Env;
use crate::support::error::{Error, ErrorKind, Result};
use crate::support::{files, os};
use crate::{emulate, install};

/// Runs `cargo gpu-build` with these arguments, and gives its exit status.
///
/// A leading `gpu-build` is skipped, so an xtask can hand over its arguments as they are:
///
/// ```
/// use std::process::ExitCode;
///
/// fn xtask(args: Vec<String>) -> ExitCode {
///     match args.first().map(String::as_str) {
///         Some("gpu-build") => cargo_gpu_build::cli::run(args),
///         _ => ExitCode::FAILURE,
///     }
/// }
///
/// let args = ["gpu-build", "targets", "--arch", "8.0+PTX"];
/// assert_eq!(xtask(args.map(String::from).to_vec()), ExitCode::SUCCESS);
/// ```
pub fn run(args: impl IntoIterator<Item = impl Into<OsString>>) -> ExitCode {
    let jobserver = os::inherited_jobserver();
    let mut args = args.into_iter().map(Into::into).peekable();
    args.next_if(|first| std::env::args_os().next().as_ref() == Some(first));
    args.next_if(|first| first == "gpu-build");
    if args.next_if(|first| first == SERVER_COMMAND).is_some() {
        return serve_emulator(&args.next().unwrap_or_default());
    }
    os::give_large_buffers_back();
    let command = match CliCommand::parse(args.collect()) {
        Ok(command) => command,
        Err(ParseError::Clap(error)) => {
            error.print().ok();
            return ExitCode::from(if error.use_stderr() { 2 } else { 0 });
        }
        Err(ParseError::Refused(error)) => return fail_early(&error),
    };
    let env = Env::capture();
    let mut terminal = Terminal::new(command.output().unwrap_or(&OutputOptions::default()), &env);
    let _signals = os::SignalGuard::install();
    let result = execute(&command, env, jobserver, &mut terminal);
    terminal.clear_progress();
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(Stop::Status(status)) => ExitCode::from(status),
        Err(Stop::Error(error)) => {
            terminal.error(&error);
            ExitCode::from(exit_status(error.kind()))
        }
    }
}

/// The command that a program starts under `--emulate`. It is in no help and no completion.
fn serve_emulator(folder: &OsStr) -> ExitCode {
    let Err(error) = emulate::server::run(Path::new(folder)) else {
        return ExitCode::SUCCESS;
    };
    fail_early(&error)
}

/// Reports an error where no options say how to print it.
fn fail_early(error: &Error) -> ExitCode {
    Terminal::new(&OutputOptions::default(), &Env::capture()).error(error);
    ExitCode::from(exit_status(error.kind()))
}

/// Unpacks Debian packages into `folder`. Only this repository's xtask may call it.
#[doc(hidden)]
pub fn unpack_debian(suite: &str, packages: &[&str], folder: &Path) -> Result<()> {
    let env = Env::capture();
    let clients = install::Clients::new(folder.join(".downloads"), &env)?;
    install::debian::unpack_alone(suite, packages, folder, &clients)?;
    Ok(files::remove_all(clients.folder)?)
}

fn execute(
    command: &CliCommand,
    env: Env,
    jobserver: Option<jobserver::Client>,
    terminal: &mut Terminal,
) -> Result<(), Stop> {
    if terminal.is_markdown && !command.can_print_markdown() {
        terminal.is_markdown = false;
        return Err(Error::input("only `inspect` and `coverage` can print Markdown").into());
    }
    let no_options = Common::default();
    let options = command.common().unwrap_or(&no_options);
    let invocation = Invocation::new(options, tuning::of(command)?, env, jobserver)?;
    invocation.check_module_names()?;
    let result = commands::dispatch(command, &invocation, terminal);
    if invocation.options.output.timings {
        output::timings::write(&invocation.gpu_folder()?.join("timings.json"), terminal)?;
    }
    result?;
    Ok(terminal.check_output()?)
}

/// Why a command did not succeed.
enum Stop {
    Error(Error),
    /// The reason has been shown already, by cargo or by a build script.
    Status(u8),
}

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

fn exit_status(kind: ErrorKind) -> u8 {
    match kind {
        ErrorKind::Check => 1,
        ErrorKind::Input | ErrorKind::Io | ErrorKind::NoCompiler => 2,
        ErrorKind::Compiler => 101,
        ErrorKind::Interrupted => 130,
    }
}
