//! The groups of options that several commands have.

use std::path::PathBuf;

use clap::{ArgAction, Args, ValueEnum};
use gpu_bundle::Backend;

use crate::support::text;

const COMPILING: &str = "Compiling";
const CONFIGURATION: &str = "Cargo's configuration";
const TUNING: &str = "Tuning, for this command only";

#[derive(Args, Default)]
pub struct Common {
    #[command(flatten, next_help_heading = "GPU targets")]
    pub lists: TargetOptions,
    #[command(flatten, next_help_heading = "Packages and features")]
    pub cargo: CargoOptions,
    #[command(flatten, next_help_heading = "Output")]
    pub output: OutputOptions,
}

#[derive(Args, Default)]
pub struct TargetOptions {
    /// The GPU targets, such as gfx90a,sm_80,compute_80 or @set
    #[arg(long, visible_alias = "archs", value_name = "LIST")]
    pub arch: Vec<String>,
    /// Use this machine's GPUs as the targets
    #[arg(long)]
    pub detect: bool,
    /// The targets to use if no GPU is detected
    #[arg(long, value_name = "LIST")]
    pub detect_fallback: Option<String>,
    /// Read the targets from another tool's variable, such as TORCH_CUDA_ARCH_LIST
    #[arg(long, value_name = "VAR")]
    pub arch_from: Option<String>,
    /// Keep only the targets of `hip` or of `cuda`
    #[arg(long)]
    pub backend: Option<Backend>,
    /// Compile faster, but make slower kernels
    #[arg(long, conflicts_with = "release", help_heading = TUNING)]
    pub quick: bool,
}

#[derive(Args, Default)]
pub struct CargoOptions {
    #[command(flatten)]
    pub manifest: clap_cargo::Manifest,
    #[command(flatten)]
    pub packages: Packages,
    #[command(flatten)]
    pub features: clap_cargo::Features,
    /// Build with the release profile, and compress the kernels as well as possible
    #[arg(short, long, conflicts_with = "profile", help_heading = COMPILING)]
    pub release: bool,
    /// Build with this profile
    #[arg(long, value_name = "NAME", help_heading = COMPILING)]
    pub profile: Option<String>,
    /// The triple of the host code. GPUs are chosen with --arch
    #[arg(long, value_name = "TRIPLE", help_heading = COMPILING)]
    pub target: Option<String>,
    /// The folder for all that is built
    #[arg(long, value_name = "DIR", help_heading = COMPILING)]
    pub target_dir: Option<PathBuf>,
    /// How many compilers may run at once
    #[arg(short, long, value_name = "N", allow_negative_numbers = true, help_heading = COMPILING)]
    pub jobs: Option<isize>,
    /// Go on after a failure
    #[arg(long, help_heading = COMPILING)]
    pub keep_going: bool,
    /// Leave Cargo.lock and gpu-build.lock as they are
    #[arg(long, help_heading = CONFIGURATION)]
    pub locked: bool,
    /// Do not use the network
    #[arg(long, help_heading = CONFIGURATION)]
    pub offline: bool,
    /// Both --locked and --offline
    #[arg(long, help_heading = CONFIGURATION)]
    pub frozen: bool,
    /// Override a value of cargo's configuration
    #[arg(long, value_name = "KEY=VALUE", help_heading = CONFIGURATION)]
    pub config: Vec<String>,
}

#[derive(Args, Default)]
pub struct Packages {
    /// Work on this package
    #[arg(short, long, value_name = "SPEC")]
    pub package: Vec<String>,
    /// Work on every package of the workspace
    #[arg(long, alias = "all")]
    pub workspace: bool,
    /// With --workspace: leave this package out
    #[arg(long, value_name = "SPEC")]
    pub exclude: Vec<String>,
}

#[derive(Args, Default)]
pub struct OutputOptions {
    /// Show more, such as the commands that are run
    #[arg(short, long, action = ArgAction::Count)]
    pub verbose: u8,
    /// Show only results, warnings and errors
    #[arg(short, long, conflicts_with = "verbose")]
    pub quiet: bool,
    /// Say why each source was compiled, and not taken from the cache
    #[arg(long)]
    pub explain: bool,
    /// Write a trace of the compilers' runs to target/gpu/timings.json
    #[arg(long)]
    pub timings: bool,
    /// When to use colours
    #[arg(long, value_name = "WHEN")]
    pub color: Option<clap::ColorChoice>,
    /// `human`, or `json` for one object a line
    #[arg(long, value_name = "FORMAT", default_value = "human")]
    #[arg(hide_possible_values = true, hide_default_value = true)]
    pub message_format: Format,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Format {
    #[default]
    Human,
    Json,
    Markdown,
}

/// Which of a package's Rust targets cargo builds.
#[derive(Args)]
#[command(next_help_heading = "Rust targets")]
pub struct Selection {
    /// The library
    #[arg(long)]
    pub lib: bool,
    /// This binary
    #[arg(long, value_name = "NAME")]
    pub bin: Vec<String>,
    /// All binaries
    #[arg(long)]
    pub bins: bool,
    /// This example
    #[arg(long, value_name = "NAME")]
    pub example: Vec<String>,
    /// All examples
    #[arg(long)]
    pub examples: bool,
    /// This integration test
    #[arg(long, value_name = "NAME")]
    pub test: Vec<String>,
    /// All tests
    #[arg(long)]
    pub tests: bool,
    /// This benchmark
    #[arg(long, value_name = "NAME")]
    pub bench: Vec<String>,
    /// All benchmarks
    #[arg(long)]
    pub benches: bool,
    /// The library, and all binaries, examples, tests and benchmarks
    #[arg(long)]
    pub all_targets: bool,
}

/// The options that change the kernels for one command.
#[derive(Args, Default)]
pub struct TuningOptions {
    /// Give a macro this value in the workspace's kernels
    #[arg(short = 'D', long = "define", value_name = "NAME=VALUE", value_parser = define, help_heading = TUNING)]
    pub defines: Vec<(String, Option<String>)>,
    /// Build only this module or library
    #[arg(long = "module", value_name = "NAME", help_heading = TUNING)]
    pub modules: Vec<String>,
    /// Record each instruction's source line, for a profiler or a debugger
    #[arg(long, help_heading = TUNING)]
    pub line_info: bool,
}

fn define(typed: &str) -> Result<(String, Option<String>), &'static str> {
    let (name, value) = typed
        .split_once('=')
        .map_or((typed, None), |(name, it)| (name, Some(it)));
    if !text::is_identifier(name) || typed.contains(char::is_control) {
        return Err("write the name of a macro, and a value of one line, such as TILE=8");
    }
    Ok((name.to_owned(), value.map(str::to_owned)))
}
