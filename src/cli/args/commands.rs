//! The options of single commands.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};

use super::groups::{Groups, READING};
use super::{Common, Selection, TuningOptions};
use crate::install::Route;
use crate::pipeline::Shard;
use crate::support::text;

#[derive(Subcommand)]
pub enum ToolchainAction {
    /// Install the named compilers, or else those that the manifest pins or its targets need
    #[command(after_help = "Example:\n  cargo gpu-build toolchain install --locked")]
    #[command(mut_args = Groups::listing().only())]
    Install(Install),
    /// Show what is installed
    #[command(mut_args = Groups::of(READING).only())]
    List(Common),
    /// Remove installed toolchains
    #[command(mut_args = Groups::of(&[]).only())]
    Remove {
        /// Such as cuda@12.8, or a folder's name from `list`
        #[arg(value_name = "TOOLCHAIN", required = true)]
        names: Vec<String>,
        #[command(flatten)]
        common: Common,
    },
    /// Print the variables that give other tools the same compilers
    #[command(after_help = "Example:\n  eval \"$(cargo gpu-build toolchain env)\"")]
    #[command(mut_args = Groups::of(READING).only())]
    Env(Common),
}

#[derive(Args)]
pub struct Install {
    /// Such as cuda, cuda@12.8 or hip@7.14
    #[arg(value_name = "TOOLCHAIN")]
    pub names: Vec<String>,
    /// Also install these GPU libraries, such as cublas or hipblas
    #[arg(long, value_name = "LIBRARIES", value_delimiter = ',')]
    pub with: Vec<String>,
    /// Install each release's newest packages, and record them in gpu-build.lock
    #[arg(long, conflicts_with_all = ["locked", "frozen"])]
    pub update: bool,
    /// Download from this source, where it has the toolchain
    #[arg(long, value_name = "SOURCE")]
    pub from: Option<Route>,
    /// Also install a GCC for nvcc, even if this machine's own would work
    #[arg(long)]
    pub host_compiler: bool,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum CacheAction {
    /// Show the cache's folder, size and limit
    Info,
    /// Remove every entry
    Clean,
}

#[derive(Args)]
pub struct BuildOptions {
    /// Compile the kernels and no Rust
    #[arg(long)]
    pub kernels_only: bool,
    /// Show which source is built for which target, and compile nothing. With -v, show the flags too
    #[arg(long)]
    pub dry_run: bool,
    /// Split the jobs into N parts, and compile only part I into the cache
    #[arg(long, value_name = "I/N", value_parser = shard)]
    pub shard: Option<Shard>,
    #[command(flatten)]
    pub common: Common,
    #[command(flatten)]
    pub tuning: TuningOptions,
    #[command(flatten)]
    pub selection: Selection,
}

#[derive(Args)]
pub struct Check {
    /// Check the kernels and no Rust
    #[arg(long)]
    pub kernels_only: bool,
    /// Leave the dependencies out
    #[arg(long)]
    pub no_deps: bool,
    /// Open the documentation in a browser
    #[arg(long)]
    pub open: bool,
    /// Document private items too
    #[arg(long)]
    pub document_private_items: bool,
    /// Passed on to clippy
    #[arg(last = true)]
    pub trailing: Vec<OsString>,
    #[command(flatten)]
    pub common: Common,
    #[command(flatten)]
    pub tuning: TuningOptions,
    #[command(flatten)]
    pub selection: Selection,
}

#[derive(Args)]
pub struct Launch {
    /// Passed on to cargo: a filter for tests and benchmarks, or the program's arguments
    pub args: Vec<OsString>,
    /// Passed on to the program
    #[arg(last = true)]
    pub trailing: Vec<OsString>,
    /// Run the kernels on the CPU and check them for bugs. LIST is the GPUs to emulate [default: all targets]
    #[arg(long, value_name = "LIST")]
    pub emulate: Option<Option<String>>,
    /// With --emulate: how many instructions a block may run before it counts as endless
    #[arg(long, value_name = "N", requires = "emulate", value_parser = clap::value_parser!(u64).range(1..))]
    pub max_steps: Option<u64>,
    /// Build the tests or benchmarks, and do not run them
    #[arg(long)]
    pub no_run: bool,
    /// Run every test, whatever fails
    #[arg(long)]
    pub no_fail_fast: bool,
    /// Test only the documentation
    #[arg(long)]
    pub doc: bool,
    #[command(flatten)]
    pub common: Common,
    #[command(flatten)]
    pub tuning: TuningOptions,
    #[command(flatten)]
    pub selection: Selection,
}

#[derive(Args)]
pub struct Inspect {
    /// Bundles, binaries, wheels, other archives or folders. With no FILE, the package's kernels are built and listed
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// List only the kernels whose names contain this
    #[arg(long, value_name = "TEXT")]
    pub kernel: Vec<String>,
    /// List every kernel, even of a large file
    #[arg(long)]
    pub full: bool,
    /// Show what has changed in each kernel since this earlier build, worst first
    #[arg(long, value_name = "OLD", conflicts_with = "full")]
    pub against: Option<PathBuf>,
    /// Give the occupancy for blocks of this many threads [default: the launch bound, or 256]
    #[arg(long, value_name = "THREADS", value_parser = clap::value_parser!(u64).range(1..=1024))]
    pub block_size: Option<u64>,
    /// Give the occupancy for launches with this much dynamic shared memory, such as 32KiB
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub dynamic_shared: Option<u64>,
    #[command(flatten)]
    pub common: Common,
    #[command(flatten)]
    pub tuning: TuningOptions,
}

#[derive(Args)]
pub struct Asm {
    /// The kernel's name or a part of it, mangled or not. `FILE:NAME` looks in one source. Without it, the kernels are listed
    #[arg(value_name = "KERNEL")]
    pub kernel: Option<String>,
    /// Show NVIDIA's PTX in place of the machine code
    #[arg(long)]
    pub ptx: bool,
    #[command(flatten)]
    pub common: Common,
    #[command(flatten)]
    pub tuning: TuningOptions,
}

#[derive(Args)]
pub struct Dist {
    /// The folder to write to. For several packages, write a path such as 'dist/{package}'
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
    /// Also write one bundle for each target
    #[arg(long)]
    pub split: bool,
    /// Leave out the programs that the manifest lists
    #[arg(long)]
    pub kernels_only: bool,
    #[command(flatten)]
    pub common: Common,
    #[command(flatten)]
    pub tuning: TuningOptions,
}

#[derive(Args)]
pub struct Init {
    /// Depend on this checkout of cargo-gpu-build
    #[arg(long, value_name = "DIR", conflicts_with = "git")]
    pub path: Option<PathBuf>,
    /// Depend on this repository of cargo-gpu-build
    #[arg(long, value_name = "URL")]
    pub git: Option<String>,
    /// What to make of a source that may have host code, where `init` cannot tell
    #[arg(long, value_name = "KIND")]
    pub treat_as: Option<SourceKind>,
    /// Set the crate up so that its users get prebuilt kernels, and need not compile this tool
    #[arg(long)]
    pub prebuilt: bool,
    /// Write kernels/portable.h, which lets one source build for both vendors, even if the crate has kernels
    #[arg(long)]
    pub portable: bool,
    /// Also pin the compilers, and write a GitHub workflow that tests pull requests and releases tags
    #[arg(long)]
    pub ci: bool,
    #[command(flatten)]
    pub common: Common,
}

/// What `init` makes of a source.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum SourceKind {
    Module,
    Library,
}

fn shard(text: &str) -> Result<Shard, &'static str> {
    if let Some((index, count)) = text.split_once('/')
        && let (Ok(index), Ok(count)) = (index.parse(), count.parse())
        && (1..=count).contains(&index)
    {
        return Ok(Shard { index, count });
    }
    Err("write I/N with I from 1 to N, such as 2/4")
}

fn size(typed: &str) -> Result<u64, &'static str> {
    text::parse_bytes(typed).ok_or("write a size, such as 4096 or 32KiB")
}

impl ToolchainAction {
    pub(super) fn common(&self) -> &Common {
        match self {
            Self::Install(Install { common, .. })
            | Self::List(common)
            | Self::Remove { common, .. }
            | Self::Env(common) => common,
        }
    }
}
