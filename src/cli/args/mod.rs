//! The command line's grammar and help.

mod commands;
mod common;
mod groups;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Arg, ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};

pub use self::commands::*;
pub use self::common::*;
use self::groups::Group::*;
use self::groups::{Groups, READING, RUST_TARGETS};
use crate::support::error::Error;

/// Compile HIP and CUDA kernels for many GPUs and bundle them into a crate
#[derive(Parser)]
#[command(name = "cargo-gpu-build", bin_name = "cargo gpu-build", version)]
#[command(styles = clap_cargo::style::CLAP_STYLING)]
#[command(args_conflicts_with_subcommands = true, max_term_width = 110)]
#[command(after_help = "Example:\n  cargo gpu-build --arch gfx90a,gfx1100,sm_80 --release")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<CliCommand>,
    #[command(flatten)]
    pub build: BuildOptions,
}

#[derive(Subcommand)]
pub enum CliCommand {
    /// Build the crate with its kernels (the default)
    #[command(after_help = "Example:\n  cargo gpu-build build --detect")]
    Build(BuildOptions),
    /// Check the kernels for errors without generating code, then `cargo check`
    #[command(after_help = "Example:\n  cargo gpu-build check --workspace")]
    #[command(mut_args = Groups::tuning().and(RUST_TARGETS).only())]
    #[command(mut_arg("trailing", |it| it.hide(true)))]
    Check(Check),
    /// Check the kernels for errors, then `cargo clippy`
    #[command(after_help = "Example:\n  cargo gpu-build clippy -- -D warnings")]
    #[command(mut_args = Groups::tuning().and(RUST_TARGETS).and(&[NoDeps]).only())]
    Clippy(Check),
    /// Check the kernels for errors, then `cargo doc`
    #[command(after_help = "Example:\n  cargo gpu-build doc --no-deps --open")]
    #[command(mut_args = Groups::tuning().and(&[Program, Documented, NoDeps, Rustdoc]).only())]
    #[command(mut_arg("trailing", |it| it.hide(true)))]
    Doc(Check),
    /// Build the kernels, then `cargo test`
    #[command(after_help = "Example:\n  cargo gpu-build test --emulate -- --nocapture")]
    #[command(mut_args = Groups::tuning().and(RUST_TARGETS).and(&[Emulation, TestRunner, DocTests]).only())]
    Test(Launch),
    /// Build the kernels, then `cargo run`
    #[command(after_help = "Example:\n  cargo gpu-build run --arch sm_86 -- input.bin")]
    #[command(mut_args = Groups::tuning().and(&[Program, Emulation]).without(&[Workspace]).only())]
    Run(Launch),
    /// Build the kernels, then `cargo bench`
    #[command(after_help = "Example:\n  cargo gpu-build bench --detect")]
    #[command(mut_args = Groups::tuning().and(RUST_TARGETS).and(&[TestRunner]).without(&[Release]).only())]
    Bench(Launch),
    /// Set a crate up to build its kernels, and add a first kernel if it has none
    #[command(after_help = "Example:\n  cargo gpu-build init --arch gfx90a,sm_80")]
    #[command(mut_args = Groups::of(&[List, Detection, Package, Features, Network]).only())]
    Init(Init),
    /// Generate the Rust types and declarations for launching the kernels
    #[command(after_help = "Example:\n  cargo gpu-build bindings --check")]
    #[command(mut_args = Groups::compiling().and(&[Quick, Define]).only())]
    Bindings {
        /// Only check that the file is up to date
        #[arg(long)]
        check: bool,
        #[command(flatten)]
        common: Common,
        #[command(flatten)]
        tuning: TuningOptions,
    },
    /// Print the GPU targets that a build would use
    #[command(
        after_help = "Example:\n  docker run -e GPU_ARCHS=\"$(cargo gpu-build targets --detect --separator ';')\" image"
    )]
    #[command(mut_args = Groups::planning().only())]
    Targets {
        /// Join the targets with this text, in place of line breaks
        #[arg(
            long,
            value_name = "TEXT",
            default_value = "\n",
            hide_default_value = true
        )]
        separator: String,
        /// Print the value that another tool's variable needs, such as CUDAARCHS
        #[arg(long = "as", value_name = "VARIABLE", conflicts_with = "separator")]
        variable: Option<String>,
        #[command(flatten)]
        common: Common,
    },
    /// Show which GPUs can run the crate's kernels, or those in any file
    #[command(
        after_help = "Example:\n  cargo gpu-build coverage --arch '7.5 8.0+PTX 9.0a' --gpu sm_120"
    )]
    #[command(mut_args = Groups::planning().only())]
    #[command(mut_arg("message_format", with_markdown))]
    // A user who names targets beside a file expects them to be checked, and they would not be.
    #[command(mut_args = Groups::of(&[List, Detection]).not_with("files"))]
    Coverage {
        /// Bundles, binaries, wheels, other archives or folders, in place of the package
        #[arg(value_name = "FILE")]
        files: Vec<PathBuf>,
        /// Fail if a GPU has lost support since this earlier release
        #[arg(long, value_name = "OLD")]
        against: Option<PathBuf>,
        /// Show only these GPUs, and fail unless each has machine code
        #[arg(long, value_name = "LIST")]
        gpu: Vec<String>,
        /// Pass even if only some of a file's GPU code runs on a GPU
        #[arg(long)]
        allow_partial: bool,
        #[command(flatten)]
        common: Common,
    },
    /// List the compiled kernels, with their registers, spills and occupancy
    #[command(after_help = "Example:\n  cargo gpu-build inspect target/release/app")]
    #[command(mut_args = Groups::tuning().only())]
    #[command(mut_arg("message_format", with_markdown))]
    #[command(mut_args = Groups::of(&[Define, Module, LineInfo]).not_with("files"))]
    Inspect(Inspect),
    /// Show one kernel's assembly beside its source
    #[command(after_help = "Example:\n  cargo gpu-build asm saxpy --arch sm_80")]
    #[command(mut_args = Groups::tuning().only())]
    Asm(Asm),
    /// Show compilers, GPUs and the cache, and say what is missing
    #[command(after_help = "Example:\n  cargo gpu-build doctor --arch gfx1201,sm_120")]
    #[command(mut_args = Groups::listing().only())]
    Doctor(Common),
    /// Store the compiled kernels in the crate, so that its users need no GPU compiler
    #[command(after_help = "Example:\n  cargo gpu-build prebuild --check")]
    #[command(mut_args = Groups::compiling().without(&[Detection]).only())]
    Prebuild {
        /// Only check that the file is up to date. This needs no compiler
        #[arg(long)]
        check: bool,
        #[command(flatten)]
        common: Common,
        #[command(flatten)]
        tuning: TuningOptions,
    },
    /// Write release artifacts, with a manifest and checksums
    #[command(after_help = "Example:\n  cargo gpu-build dist --out dist --split")]
    #[command(mut_args = Groups::compiling().without(&[Detection]).only())]
    Dist(Dist),
    /// Write compile_commands.json, so that clangd understands the kernels
    #[command(after_help = "Example:\n  cargo gpu-build compile-commands --arch gfx1100")]
    #[command(mut_args = Groups::planning().without(&[Json]).only())]
    CompileCommands(Common),
    /// Download what the manifests' `fetch` tables name, for a later offline build
    #[command(after_help = "Example:\n  cargo gpu-build fetch && cargo gpu-build --offline")]
    #[command(mut_args = Groups::of(READING).and(&[Features]).without(&[Json]).only())]
    Fetch(Common),
    /// Install, list or remove GPU compilers, without root
    #[command(after_help = "Example:\n  cargo gpu-build toolchain install cuda@13.0 hip")]
    Toolchain {
        #[command(subcommand)]
        action: ToolchainAction,
    },
    /// Show or empty the cache
    #[command(after_help = "Example:\n  cargo gpu-build cache info")]
    #[command(mut_args = Groups::of(&[Json]).only())]
    Cache {
        action: CacheAction,
        #[command(flatten)]
        output: OutputOptions,
    },
    /// Print a shell's completions
    #[command(after_help = "Example:\n  source <(cargo gpu-build completions bash)")]
    Completions { shell: clap_complete::Shell },
}

/// Why the arguments give no command to run.
pub enum ParseError {
    /// A mistake, or a request for the help or the version.
    Clap(clap::Error),
    /// An option that the command cannot obey.
    Refused(Error),
}

impl CliCommand {
    /// Options may stand before the command's name as well as after it.
    pub fn parse(args: Vec<OsString>) -> Result<Self, ParseError> {
        let matches = read(&args)
            .or_else(|error| read(&with_command_first(args).ok_or(error)?))
            .map_err(ParseError::Clap)?;
        groups::refuse_hidden(&Cli::command(), &matches).map_err(ParseError::Refused)?;
        let cli = Cli::from_arg_matches(&matches).map_err(ParseError::Clap)?;
        Ok(cli.command.unwrap_or(Self::Build(cli.build)))
    }

    pub fn common(&self) -> Option<&Common> {
        match self {
            Self::Build(BuildOptions { common, .. })
            | Self::Check(Check { common, .. })
            | Self::Clippy(Check { common, .. })
            | Self::Doc(Check { common, .. })
            | Self::Test(Launch { common, .. })
            | Self::Run(Launch { common, .. })
            | Self::Bench(Launch { common, .. })
            | Self::Init(Init { common, .. })
            | Self::Bindings { common, .. }
            | Self::Targets { common, .. }
            | Self::Coverage { common, .. }
            | Self::Inspect(Inspect { common, .. })
            | Self::Asm(Asm { common, .. })
            | Self::Doctor(common)
            | Self::Fetch(common)
            | Self::Prebuild { common, .. }
            | Self::Dist(Dist { common, .. })
            | Self::CompileCommands(common) => Some(common),
            Self::Toolchain { action } => Some(action.common()),
            Self::Cache { .. } | Self::Completions { .. } => None,
        }
    }

    pub fn tuning(&self) -> Option<&TuningOptions> {
        match self {
            Self::Build(BuildOptions { tuning, .. })
            | Self::Check(Check { tuning, .. })
            | Self::Clippy(Check { tuning, .. })
            | Self::Doc(Check { tuning, .. })
            | Self::Test(Launch { tuning, .. })
            | Self::Run(Launch { tuning, .. })
            | Self::Bench(Launch { tuning, .. })
            | Self::Inspect(Inspect { tuning, .. })
            | Self::Asm(Asm { tuning, .. })
            | Self::Bindings { tuning, .. } => Some(tuning),
            _ => None,
        }
    }

    pub fn can_print_markdown(&self) -> bool {
        matches!(self, Self::Inspect(_) | Self::Coverage { .. })
    }

    pub fn output(&self) -> Option<&OutputOptions> {
        match self {
            Self::Cache { output, .. } => Some(output),
            _ => self.common().map(|common| &common.output),
        }
    }
}

fn read(args: &[OsString]) -> Result<ArgMatches, clap::Error> {
    let program = OsString::from("cargo-gpu-build");
    Cli::command().try_get_matches_from([&program].into_iter().chain(args))
}

/// Finds a command's name that follows nothing but whole options, and moves it before them.
fn with_command_first(mut args: Vec<OsString>) -> Option<Vec<OsString>> {
    let grammar = Cli::command();
    let (position, command) = (1..args.len()).find_map(|position| {
        let command = grammar.find_subcommand(&args[position])?;
        let is_after_options = read(&args[..position]).is_ok_and(|it| it.subcommand().is_none());
        is_after_options.then_some((position, command))
    })?;
    // Some names have two words, as `toolchain install` has.
    let action = args.get(position + 1);
    let words = 1 + usize::from(action.is_some_and(|it| command.find_subcommand(it).is_some()));
    args[..position + words].rotate_right(words);
    Some(args)
}

fn with_markdown(format: Arg) -> Arg {
    format.help("`human`, `json` for one object a line, or `markdown` for a pull request")
}
