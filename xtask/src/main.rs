//! This repository's tasks. Each installs what it lacks.

mod bench;
mod corpus;
mod matrix;
mod ports;
mod run;
mod systems;
mod toolchains;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use duct::cmd;

use self::toolchains::Toolchain;

const USAGE: &str = "usage: cargo xtask TASK

  demo [OPTIONS]          build the example crate and run it, on the emulator if there is no GPU
  test [--all] [FILTER]   run the tests; --all adds the example's, and those that need more than pip
  corpora [NAME...]       build third-party kernels, and compare with the compilers; or --quick
  emulator [PART...]      run third-party kernels on the emulator, against references; or --quick
  wheels                  audit three published wheels, and compare with the vendors' tools
  matrix [NAME...]        build, link and run with many releases of each compiler
  systems                 check the code for Windows, macOS and aarch64, with the oldest Rust
  ports [NAME...]         switch published crates over, build and link them; or --quick
  bench [PART...]         measure against the compilers alone, CMake, cudaforge, ccache and cc
  toolchains              install hipcc and nvcc, and print the variables that select them
  gpu-build ...           cargo gpu-build itself";

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let rest = args.get(1..).unwrap_or_default();
    let result = match args.first().map(String::as_str) {
        Some("gpu-build") => return cargo_gpu_build::cli::run(args),
        Some("demo") => demo(rest),
        Some("test") => test(rest),
        Some("corpora") => corpus::verify::run(rest),
        Some("emulator") => corpus::emulated::run(rest),
        Some("wheels") => run::build_tool("release").and_then(|tool| corpus::wheels::verify(&tool)),
        Some("matrix") => matrix::run(rest),
        Some("systems") => systems::check(),
        Some("ports") => ports::run(rest),
        Some("bench") => bench::run(rest),
        Some("toolchains") => print_toolchains(),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    if let Err(error) = result {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("")
}

fn cargo<'a>(args: impl IntoIterator<Item = &'a str>) -> duct::Expression {
    let cargo = cmd(std::env::var_os("CARGO").unwrap_or("cargo".into()), args).dir(repository());
    // `cargo run` has set these for xtask. The build script of ring watches them, so they would have
    // ring and the whole tool compiled again.
    let names = std::env::vars_os().map(|(name, _)| name);
    let own = names.filter(|name| {
        name == "CARGO_MANIFEST_DIR" || name.as_encoded_bytes().starts_with(b"CARGO_PKG_")
    });
    own.fold(cargo, |cargo, name| cargo.env_remove(name))
}

/// The user's own compilers are used if they can build the example's targets.
fn demo(options: &[String]) -> Result<()> {
    let xtask = std::env::current_exe()?;
    let gpu_build = |command: &str, options: &[String]| {
        let args = ["gpu-build", command, "-p", "kernels"].map(str::to_owned);
        cmd(&xtask, [&args, options].concat()).dir(repository())
    };
    let has_gpu = run::quietly(&gpu_build("targets", &["--detect".to_owned()])).is_ok();
    let mut options = options.to_vec();
    if !has_gpu && !options.iter().any(|it| it.starts_with("--emulate")) {
        let end = options.iter().position(|it| it == "--");
        options.insert(end.unwrap_or(options.len()), "--emulate".to_owned());
    }
    let mut run = gpu_build("run", &options);
    for (backend, variable, toolchain) in [
        ("hip", "HIPCC", Toolchain::Rocm),
        ("cuda", "NVCC", Toolchain::Cuda13),
    ] {
        if run::quietly(&gpu_build("doctor", &[format!("--backend={backend}")])).is_err() {
            run = run.env(variable, toolchain.compiler()?);
        }
    }
    if !run.unchecked().run()?.status.success() {
        bail!("the demo failed");
    }
    Ok(())
}

fn test(args: &[String]) -> Result<()> {
    let all = args.iter().any(|arg| arg == "--all");
    let mut filters: Vec<&str> = args.iter().map(String::as_str).collect();
    filters.retain(|arg| *arg != "--all");
    let mut needed = vec![
        Toolchain::Rocm,
        Toolchain::Cuda13,
        Toolchain::Uv,
        Toolchain::OldUv,
    ];
    if all {
        needed.extend([
            Toolchain::Clang19,
            Toolchain::Cuda12(9),
            Toolchain::HipRuntime,
            Toolchain::TestTools,
            Toolchain::BenchTools,
            Toolchain::VendorLibraries,
        ]);
    }
    // The tests run cargo offline, and one builds the example, which has dependencies of its own.
    cargo(["fetch", "--locked"]).run()?;
    // Installing mostly waits for the network, so the tests compile meanwhile.
    let compiling = cargo(["test", "--no-run"]).start()?;
    let installed = needed
        .iter()
        .try_for_each(|toolchain| toolchain.install().map(drop));
    compiling.wait()?;
    installed?;
    if all {
        filters.push("--include-ignored");
    }
    let mut has_passed = tests_pass(&[], &filters)?;
    if all {
        has_passed &= tests_pass(&["--test", "external"], &filters)?;
    }
    if !has_passed {
        bail!("some tests failed");
    }
    if args == ["--all"] {
        corpus::verify::run(&["--quick".to_owned()])?;
        corpus::emulated::run(&["--quick".to_owned()])?;
        ports::run(&["--quick".to_owned()])?;
    }
    Ok(())
}

fn tests_pass(selection: &[&str], filters: &[&str]) -> Result<bool> {
    let args = [&["test", "--no-fail-fast"], selection, &["--"], filters].concat();
    let tests = cargo(args).env(toolchains::VARIABLE, toolchains::folder()?);
    // With threads to spare, no core idles while a test waits for cargo's lock or a time limit.
    let threads = std::env::var("RUST_TEST_THREADS").unwrap_or((run::cores() + 2).to_string());
    let tests = tests.env("RUST_TEST_THREADS", threads);
    Ok(tests.unchecked().run()?.status.success())
}

fn print_toolchains() -> Result<()> {
    for (variable, toolchain) in [("HIPCC", Toolchain::Rocm), ("NVCC", Toolchain::Cuda13)] {
        let path = toolchain.compiler()?.display().to_string();
        println!("export {variable}='{}'", path.replace('\'', r"'\''"));
    }
    Ok(())
}

/// What a pattern matches below a folder, in order.
fn find(folder: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    let folder = glob::Pattern::escape(&folder.to_string_lossy());
    let matches = glob::glob(&format!("{folder}/{pattern}"))?;
    Ok(matches.collect::<Result<_, _>>()?)
}

/// Writes a file, and the folders above it.
fn write(path: &Path, text: &str) -> Result<()> {
    fs_err::create_dir_all(path.with_file_name(""))?;
    Ok(fs_err::write(path, text)?)
}

/// An empty folder at `path`.
fn fresh_folder(path: &Path) -> Result<PathBuf> {
    if path.exists() || path.is_symlink() {
        fs_err::remove_dir_all(path)?;
    }
    fs_err::create_dir_all(path)?;
    Ok(path.to_owned())
}
