//! One module for each command.

mod bindings;
mod build;
mod cache;
mod check;
mod compile_commands;
mod coverage;
mod dist;
mod doctor;
mod dry_run;
mod fetch;
mod init;
mod inspect;
mod kernels_only;
mod prebuild;
mod release;
mod targets;
mod toolchain;

use clap::CommandFactory;

use self::build::Launcher;
use self::check::Checker;
use super::Stop;
use super::args::{Build, Cli, Command};
use super::invocation::Invocation;
use super::output::Terminal;

pub fn dispatch(
    command: &Command,
    invocation: &Invocation<'_>,
    terminal: &mut Terminal,
) -> Result<(), Stop> {
    match command {
        Command::Build(options) if options.dry_run => dry_run::run(invocation, options, terminal)?,
        Command::Build(Build {
            shard: Some(shard), ..
        }) => kernels_only::shard(invocation, *shard, terminal)?,
        Command::Build(options) if options.kernels_only => {
            kernels_only::build(invocation, terminal)?
        }
        Command::Build(options) => build::run(invocation, &options.selection, terminal)?,
        Command::Check(options) => check::run(invocation, Checker::Check, options, terminal)?,
        Command::Clippy(options) => check::run(invocation, Checker::Clippy, options, terminal)?,
        Command::Doc(options) => check::run(invocation, Checker::Doc, options, terminal)?,
        Command::Test(options) => build::launch(invocation, Launcher::Test, options, terminal)?,
        Command::Run(options) => build::launch(invocation, Launcher::Run, options, terminal)?,
        Command::Bench(options) => build::launch(invocation, Launcher::Bench, options, terminal)?,
        Command::Init(options) => init::run(invocation, options, terminal)?,
        Command::Bindings { check, .. } => bindings::run(invocation, *check, terminal)?,
        Command::Targets { separator, .. } => targets::run(invocation, separator, terminal)?,
        Command::Coverage {
            files,
            gpu,
            against,
            allow_partial,
            ..
        } => {
            let query = coverage::Query::parse(gpu, *allow_partial)?;
            coverage::run(invocation, files, &query, against.as_deref(), terminal)?
        }
        Command::Inspect(options) => inspect::run(invocation, options, terminal)?,
        Command::Doctor(_) => doctor::run(invocation, terminal)?,
        Command::Prebuild { check, .. } => prebuild::run(invocation, *check, terminal)?,
        Command::Dist { out, split, .. } => dist::run(invocation, out, *split, terminal)?,
        Command::CompileCommands(_) => compile_commands::run(invocation, terminal)?,
        Command::Fetch(_) => fetch::run(invocation, terminal)?,
        Command::Toolchain { action } => toolchain::run(invocation, action, terminal)?,
        Command::Cache { action, .. } => cache::run(invocation.env(), *action, terminal)?,
        Command::Completions { shell } => completions(*shell, terminal),
    }
    Ok(())
}

fn completions(shell: clap_complete::Shell, terminal: &mut Terminal) {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "cargo-gpu-build", &mut script);
    terminal.print(String::from_utf8_lossy(&script).trim_end());
}
