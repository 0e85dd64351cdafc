//! `cargo xtask bench`: each figure is a ratio of two measurements taken side by side in this run.

mod audit;
mod cmake;
mod cold;
mod compression;
mod driver;
mod emulator;
mod ggml;
mod libraries;
mod modules;
mod trace;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use duct::{Expression, cmd};

use crate::corpus::{
    CUDA_LIBRARY, CUDA_LIBRARY_TARGETS, CUDA_MODULES, HIP_LIBRARY, HIP_LIBRARY_TARGETS,
    HIP_MODULES, work_folder,
};
use crate::fresh_folder;
use crate::run::{build_tool, cores, quietly};
use crate::toolchains::Toolchain;

type Part<F = fn(&Bench) -> Result<()>> = (&'static str, F);
type Measure = fn() -> Result<()>;

const HIP_TARGETS: &[&str] = &["gfx90a", "gfx942", "gfx1100", "gfx1201"];
const CUDA_TARGETS: &[&str] = &["sm_80", "sm_86", "sm_90a", "sm_120"];

const MANY_CUDA_TARGETS: &[&str] = &["sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120"];

/// These do not wait for a release build of the tool, which takes minutes.
const PARTS_WITHOUT_THE_TOOL: &[Part<Measure>] = &[
    ("emulator", emulator::run),
    ("cmake", cmake::run),
    ("cmake-ggml", cmake::with_precompiled_header),
];

const PARTS: &[Part] = &[
    ("hip-cold", |bench| {
        cold::against_the_compiler(bench, &HIP_MODULES, HIP_TARGETS)
    }),
    ("cuda-cold", |bench| {
        cold::against_the_compiler(bench, &CUDA_MODULES, MANY_CUDA_TARGETS)
    }),
    ("share-ptx-12", |bench| {
        cold::with_shared_ptx(bench, Toolchain::Cuda12(9), MANY_CUDA_TARGETS)
    }),
    ("share-ptx-13", |bench| {
        cold::with_shared_ptx(bench, Toolchain::NewestCuda13, MANY_CUDA_TARGETS)
    }),
    ("hip-wall", |bench| {
        cold::wall_time(bench, &HIP_MODULES, HIP_TARGETS)
    }),
    ("cuda-wall", |bench| {
        cold::wall_time(bench, &CUDA_MODULES, MANY_CUDA_TARGETS)
    }),
    ("hip-edit", |bench| {
        cold::edit_loop(bench, &HIP_MODULES, HIP_TARGETS)
    }),
    ("cuda-edit", |bench| {
        cold::edit_loop(bench, &CUDA_MODULES, CUDA_TARGETS)
    }),
    ("hip", |bench| {
        modules::run(bench, &HIP_MODULES, HIP_TARGETS)
    }),
    ("cuda", |bench| {
        modules::run(bench, &CUDA_MODULES, CUDA_TARGETS)
    }),
    ("hip-bindings", |bench| {
        modules::bindings_cost(bench, &HIP_MODULES, HIP_TARGETS)
    }),
    ("cuda-bindings", |bench| {
        modules::bindings_cost(bench, &CUDA_MODULES, CUDA_TARGETS)
    }),
    ("hip-library", |bench| {
        libraries::run(bench, &HIP_LIBRARY, HIP_LIBRARY_TARGETS)
    }),
    ("cuda-library", |bench| {
        libraries::run(bench, &CUDA_LIBRARY, CUDA_LIBRARY_TARGETS)
    }),
    ("ggml", ggml::run),
    ("scale", driver::scale),
    ("build-script", driver::build_script_cost),
    ("compression", |bench| {
        compression::run(bench, &HIP_MODULES, HIP_TARGETS)
    }),
    ("audit", audit::run),
];

pub struct Bench {
    tool: PathBuf,
    /// Where CMake, Ninja and ccache are.
    peers: PathBuf,
    /// An empty folder for this part.
    work: PathBuf,
}

pub fn run(wanted: &[String]) -> Result<()> {
    let mut names = Vec::from_iter(PARTS_WITHOUT_THE_TOOL.iter().map(|(name, _)| *name));
    names.extend(PARTS.iter().map(|(name, _)| *name));
    ensure!(
        wanted.iter().all(|name| names.contains(&name.as_str())),
        "the parts are {}",
        names.join(", ")
    );
    let is_wanted = |name: &str| wanted.is_empty() || wanted.iter().any(|each| each == name);
    println!("{} cores", cores());
    for (name, part) in PARTS_WITHOUT_THE_TOOL
        .iter()
        .filter(|(name, _)| is_wanted(name))
    {
        println!("\n{name}");
        part()?;
    }
    if !PARTS.iter().any(|(name, _)| is_wanted(name)) {
        return Ok(());
    }
    // A copy, so that a build in this repository cannot change what is being measured.
    let tool = fresh_folder(&work_folder().join("tool"))?.join("cargo-gpu-build");
    fs_err::copy(build_tool("release")?, &tool)?;
    let peers = Toolchain::BenchTools.install()?.join("bin");
    for (name, part) in PARTS.iter().filter(|(name, _)| is_wanted(name)) {
        println!("\n{name}");
        part(&Bench {
            tool: tool.clone(),
            peers: peers.clone(),
            work: fresh_folder(&work_folder().join("bench").join(name))?,
        })?;
    }
    Ok(())
}

impl Bench {
    /// Configures a project in `root` for Ninja, and gives the command that builds it.
    fn cmake(&self, root: &Path, project: &str, options: &[String]) -> Result<Expression> {
        fs_err::write(
            root.join("CMakeLists.txt"),
            format!("cmake_minimum_required(VERSION 3.27)\n{project}"),
        )?;
        let ninja = self.peers.join("ninja");
        let fixed = [
            "-S.",
            "-Bbuild",
            "-GNinja",
            "-DCMAKE_BUILD_TYPE=Release",
            &format!("-DCMAKE_MAKE_PROGRAM={}", ninja.display()),
        ]
        .map(str::to_owned);
        quietly(&cmd(self.peers.join("cmake"), fixed.iter().chain(options)).dir(root))?;
        Ok(cmd!(ninja, "-C", "build", "-j", cores().to_string()).dir(root))
    }

    /// Builds a small program that drives a peer crate, and gives its path.
    fn peer_program(&self, name: &str, dependency: &str, main: &str) -> Result<PathBuf> {
        let root = fresh_folder(&self.work.join(name).join("src"))?.with_file_name("");
        fs_err::write(
            root.join("Cargo.toml"),
            format!(
                "[package]\nname = \"{name}\"\nedition = \"2024\"\n[workspace]\n\
                 [dependencies]\n{dependency}\n"
            ),
        )?;
        fs_err::write(
            root.join("src/main.rs"),
            format!("fn main() {{\n{main}\n}}\n"),
        )?;
        quietly(
            &crate::cargo([
                "build",
                "--manifest-path",
                &root.join("Cargo.toml").to_string_lossy(),
            ])
            .env("CARGO_TARGET_DIR", root.join("target")),
        )?;
        Ok(root.join("target/debug").join(name))
    }
}

/// The median of three, unless `BENCH_ROUNDS` says otherwise.
fn rounds() -> Result<usize> {
    Ok(std::env::var("BENCH_ROUNDS").map_or(Ok(3), |text| text.parse())?)
}

fn time(work: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed())
}

fn time_command(command: &Expression) -> Result<Duration> {
    time(|| quietly(command).map(drop))
}

/// The CPU time of the processes that `work` waits for, and of all that they started.
fn cpu_time<T>(work: impl FnOnce() -> Result<T>) -> Result<Duration> {
    let before = children_cpu_time()?;
    work()?;
    Ok(children_cpu_time()? - before)
}

fn children_cpu_time() -> Result<Duration> {
    let stat = fs_err::read_to_string("/proc/self/stat")?;
    let fields = stat
        .rsplit_once(") ")
        .context("/proc/self/stat is not as expected")?
        .1
        .split(' ');
    Ok(Duration::from_millis(
        10 * fields
            .skip(13)
            .take(2)
            .map(str::parse::<u64>)
            .sum::<Result<u64, _>>()?,
    ))
}

/// The median of runs that take turns.
fn medians<const N: usize>(commands: [&Expression; N], rounds: usize) -> Result<[Duration; N]> {
    let mut times: [Vec<Duration>; N] = std::array::from_fn(|_| Vec::new());
    for _ in 0..rounds {
        for (command, times) in commands.iter().zip(&mut times) {
            times.push(time_command(command)?);
        }
    }
    Ok(times.map(|mut times| *times.select_nth_unstable(rounds / 2).1))
}

/// `idle` is a build of the package in `root` that has nothing to do.
fn compare_with_cargo_metadata(idle: &Expression, root: &Path) -> Result<()> {
    let metadata = crate::cargo([
        "metadata",
        "--no-deps",
        "--format-version=1",
        "--offline",
        "--manifest-path",
        &root.join("Cargo.toml").to_string_lossy(),
    ]);
    let [idle, asking] = medians([idle, &metadata], 21)?;
    compare("nothing changed, against cargo metadata", idle, asking);
    Ok(())
}

/// A command's time, and the peak of its own memory in MB, without its children's.
fn time_and_memory(command: &Expression) -> Result<(Duration, f64)> {
    let start = Instant::now();
    let running = command.stderr_null().start()?;
    let status = format!(
        "/proc/{}/status",
        running.pids().first().context("nothing was started")?
    );
    let mut peak = 0.0;
    while running.wait_timeout(Duration::from_millis(20))?.is_none() {
        let text = std::fs::read_to_string(&status).unwrap_or_default();
        let kib = text.lines().find_map(|line| {
            line.strip_prefix("VmHWM:")?
                .split_whitespace()
                .next()?
                .parse::<f64>()
                .ok()
        });
        peak = kib.map_or(peak, |kib| kib * 1024.0 / 1e6);
    }
    Ok((start.elapsed(), peak))
}

/// Compares the round with the median ratio, and gives our time in it.
fn compare_median(case: &str, mut rounds: Vec<(Duration, Duration)>) -> Duration {
    let ratio = |(ours, theirs): &(Duration, Duration)| ours.div_duration_f64(*theirs);
    println!(
        "  rounds: {:.3?}",
        rounds.iter().map(ratio).collect::<Vec<_>>()
    );
    rounds.sort_by(|a, b| ratio(a).total_cmp(&ratio(b)));
    let (ours, theirs) = rounds[rounds.len() / 2];
    compare(case, ours, theirs);
    ours
}

fn compare(case: &str, ours: Duration, theirs: Duration) {
    println!(
        "  {case:52} {:6.3}x  ({ours:.1?} against {theirs:.1?})",
        ours.div_duration_f64(theirs)
    );
}
