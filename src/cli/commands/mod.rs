//! One module for each command.

mod asm;
mod bindings;
mod build;
mod cache;
mod check;
mod compile_commands;
mod coverage;
mod dist;
mod doctor;
mod dry_run;
mod emulate;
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
use super::args::{BuildOptions, Cli, CliCommand};
use super::invocation::Invocation;
use super::output::Terminal;

pub fn dispatch(
    command: &CliCommand,
    invocation: &Invocation<'_>,
    terminal: &mut Terminal,
) -> Result<(), Stop> {
    match command {
        CliCommand::Build(options) if options.dry_run => {
            dry_run::run(invocation, options, terminal)?
        }
        CliCommand::Build(BuildOptions {
            shard: Some(shard), ..
        }) => kernels_only::shard(invocation, *shard, terminal)?,
        CliCommand::Build(options) if options.kernels_only => {
            kernels_only::build(invocation, terminal)?
        }
        CliCommand::Build(options) => build::run(invocation, &options.selection, terminal)?,
        CliCommand::Check(options) => check::run(invocation, Checker::Check, options, terminal)?,
        CliCommand::Clippy(options) => check::run(invocation, Checker::Clippy, options, terminal)?,
        CliCommand::Doc(options) => check::run(invocation, Checker::Doc, options, terminal)?,
        CliCommand::Test(options) => build::launch(invocation, Launcher::Test, options, terminal)?,
        CliCommand::Run(options) => build::launch(invocation, Launcher::Run, options, terminal)?,
        CliCommand::Bench(options) => {
            build::launch(invocation, Launcher::Bench, options, terminal)?
        }
        CliCommand::Init(options) => init::run(invocation, options, terminal)?,
        CliCommand::Bindings { check, .. } => bindings::run(invocation, *check, terminal)?,
        CliCommand::Targets {
            separator,
            variable,
            ..
        } => targets::run(invocation, separator, variable.as_deref(), terminal)?,
        CliCommand::Coverage {
            files,
            gpu,
            against,
            allow_partial,
            ..
        } => {
            let query = coverage::Query::parse(gpu, *allow_partial)?;
            coverage::run(invocation, files, &query, against.as_deref(), terminal)?
        }
        CliCommand::Inspect(options) => inspect::run(invocation, options, terminal)?,
        CliCommand::Asm(options) => asm::run(invocation, options, terminal)?,
        CliCommand::Doctor(_) => doctor::run(invocation, terminal)?,
        CliCommand::Prebuild { check, .. } => prebuild::run(invocation, *check, terminal)?,
        CliCommand::Dist(options) => dist::run(invocation, options, terminal)?,
        CliCommand::CompileCommands(_) => compile_commands::run(invocation, terminal)?,
        CliCommand::Fetch(_) => fetch::run(invocation, terminal)?,
        CliCommand::Toolchain { action } => toolchain::run(invocation, action, terminal)?,
        CliCommand::Cache { action, .. } => cache::run(invocation.env(), *action, terminal)?,
        CliCommand::Completions { shell } => completions(*shell, terminal),
    }
    Ok(())
}

fn completions(shell: clap_complete::Shell, terminal: &mut Terminal) {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "cargo-gpu-build", &mut script);
    terminal.print(String::from_utf8_lossy(&script).trim_end());
}
