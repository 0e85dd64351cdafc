//! Installs real compilers and tools into a cache folder, once, without root.

mod cuda11;
mod rocm;
pub mod wine;

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use cargo_gpu_build::cli::unpack_debian;
use duct::{Expression, cmd};

use crate::fresh_folder;
use crate::systems::OTHER_SYSTEMS;

pub const VARIABLE: &str = "GPU_BUILD_TOOLCHAINS";

#[derive(Clone, Copy)]
pub enum Toolchain {
    /// Debian testing's hipcc.
    Rocm,
    /// Debian 13's, which has clang 17.
    Rocm17,
    /// The clang of ROCm 6.4, in AMD's layout.
    Clang19,
    /// The newest clang, in AMD's layout.
    NewestClang,
    Cuda11,
    /// A release of CUDA 12 from conda-forge, by its minor version.
    Cuda12(u32),
    /// NVIDIA's wheels of 13.0.
    Cuda13,
    NewestCuda13,
    /// The wheels of 13.0 with the libraries that the ports need.
    CudaLibraries,
    /// CUDA 12.6 with cuBLAS as static libraries, which no wheel has.
    StaticCublas,
    /// The headers and CMake packages of hipBLAS and rocBLAS, with empty files as their libraries.
    HipblasHeaders,
    /// A HIP runtime that starts on an older system.
    HipRuntime,
    TestTools,
    Uv,
    /// Three releases of uv that each answer in another way, in folders named by version.
    OldUv,
    BenchTools,
    /// sccache and sccache-dist, and the sandbox in which a worker compiles.
    Farm,
    Clangd,
    /// The stub of NVIDIA's driver to link with, and the headers of CUTLASS.
    PortTools,
    /// A real library from each vendor, to read.
    VendorLibraries,
    /// The oldest Rust that we support, with the standard libraries of other systems.
    OldestRust,
    /// CUDA's runtime for aarch64.
    ArmRuntime,
    /// Published wheels, as they are downloaded.
    Wheels,
    /// A Wine prefix with nvcc.exe, a HIP compiler and cargo.
    Wine,
}

pub fn folder() -> Result<PathBuf> {
    let variable = |name: &str| {
        std::env::var_os(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    let caches = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let folder = variable(VARIABLE).or_else(|| Some(caches?.join("cargo-gpu-build-toolchains")));
    Ok(std::path::absolute(
        folder.with_context(|| format!("set HOME or {VARIABLE}"))?,
    )?)
}

impl Toolchain {
    fn name(self) -> String {
        let name = match self {
            Self::Rocm => "rocm",
            Self::Rocm17 => "rocm-clang17",
            Self::Clang19 => "clang19",
            Self::NewestClang => "clang-newest",
            Self::Cuda11 => "cuda11",
            Self::Cuda12(minor) => return format!("cuda12.{minor}"),
            Self::Cuda13 => "cuda13",
            Self::NewestCuda13 => "cuda13-newest",
            Self::CudaLibraries => "cuda13-libraries",
            Self::StaticCublas => "cuda12.6-cublas-static",
            Self::HipblasHeaders => "hipblas-headers",
            Self::HipRuntime => "hip-runtime",
            Self::TestTools => "test-tools",
            Self::Uv => "uv",
            Self::OldUv => "uv-old",
            Self::BenchTools => "bench-tools",
            Self::Farm => "farm",
            Self::Clangd => "clangd",
            Self::PortTools => "port-tools",
            Self::VendorLibraries => "vendor-libraries",
            Self::OldestRust => concat!("rust-", env!("CARGO_PKG_RUST_VERSION")),
            Self::Wine => "wine",
            Self::Wheels => "wheels",
            Self::ArmRuntime => "cuda13-aarch64",
        };
        name.to_owned()
    }

    pub fn compiler(self) -> Result<PathBuf> {
        Ok(self.install()?.join(match self {
            Self::Rocm => "usr/bin/hipcc",
            // Its hipcc does not work outside /usr.
            Self::Rocm17 => "llvm/bin/clang++",
            Self::Clang19 | Self::NewestClang => "opt/rocm/bin/amdclang++",
            Self::Cuda13 | Self::NewestCuda13 | Self::CudaLibraries => "nvidia/cu13/bin/nvcc",
            _ => "bin/nvcc",
        }))
    }

    /// Gives its folder.
    pub fn install(self) -> Result<PathBuf> {
        let root = folder()?;
        let name = self.name();
        let prefix = root.join(&name);
        let marker = root.join(format!("{name}.complete"));
        fs_err::create_dir_all(&root)?;
        let lock = std::fs::File::create(root.join(format!("{name}.lock")))?;
        lock.lock()?;
        if marker.exists() && prefix.exists() {
            return Ok(prefix.canonicalize()?);
        }
        ensure!(
            cfg!(all(target_os = "linux", target_arch = "x86_64")),
            "toolchains can be installed only on x86-64 Linux; \
             install them yourself, and set HIPCC and NVCC"
        );
        eprintln!("  Installing {name} into {}", prefix.display());
        let start = Instant::now();
        fresh_folder(&prefix)?;
        self.fetch_into(&prefix)
            .with_context(|| format!("cannot install {name}"))?;
        fs_err::write(marker, "")?;
        eprintln!("   Installed {name} in {} s", start.elapsed().as_secs());
        Ok(prefix.canonicalize()?)
    }

    fn fetch_into(self, prefix: &Path) -> Result<()> {
        match self {
            Self::Rocm => with_the_tool(prefix, &["hip", "--from=debian"]),
            Self::Rocm17 => with_the_tool(prefix, &["hip@5.7", "--from=debian"]),
            Self::Clang19 => rocm::clang_19(prefix),
            Self::NewestClang => rocm::newest_clang(prefix),
            Self::Cuda11 => cuda11::install(prefix),
            Self::Cuda12(minor) => with_the_tool(prefix, &[&format!("cuda@12.{minor}")]),
            // The tests check results with tools that a build does not need.
            Self::Cuda13 => pip(
                prefix,
                &[
                    "cuda-toolkit[nvcc,cccl,cudart,crt,nvvm,nvjitlink]==13.0.*",
                    "nvidia-cuda-cuobjdump",
                    "nvidia-cuda-nvdisasm",
                ],
            ),
            Self::NewestCuda13 => with_the_tool(prefix, &["cuda@13"]),
            Self::CudaLibraries => {
                with_the_tool(prefix, &["cuda@13.0", "--with=cublas,nvrtc,profiler"])
            }
            Self::StaticCublas => with_the_tool(prefix, &["cuda@12.6", "--with=cublas-static"]),
            Self::HipblasHeaders => rocm::hipblas_headers(prefix),
            Self::HipRuntime => conda(prefix, &["hip-runtime-amd=6.3"]),
            Self::TestTools => conda(prefix, &["sccache", "redis-server", "actionlint"]),
            Self::Uv => pip(prefix, &["uv"]),
            Self::OldUv => ["0.6.14", "0.8.22", "0.10.0"]
                .iter()
                .try_for_each(|it| pip(&prefix.join(it), &[&format!("uv=={it}")])),
            Self::BenchTools => conda(prefix, &["cmake", "ninja", "ccache"]),
            Self::Farm => {
                conda(prefix, &["bubblewrap"])?;
                // The sccache of conda-forge and of Debian testing comes without sccache-dist.
                // Full optimisation would take several times as long to compile.
                let options = [
                    "install",
                    "sccache@0.16.0",
                    "--locked",
                    "--no-default-features",
                    "--features=dist-client,dist-server",
                    "--config=profile.release.opt-level=1",
                    "--config=profile.release.lto=false",
                    "--config=profile.release.codegen-units=16",
                ];
                let install = cmd("cargo", options).env("CARGO_INSTALL_ROOT", prefix);
                step("compiling sccache, which needs OpenSSL's headers", install)
            }
            // clangd needs the headers that come with the clang of its release.
            Self::Clangd => conda(prefix, &["clang-tools=22", "clang=22"]),
            Self::PortTools => {
                conda(prefix, &["cuda-version=13.0", "cuda-driver-dev"])?;
                pip(prefix, &["--no-deps", "nvidia-cutlass==4.2.*"])
            }
            Self::OldestRust => {
                let parts = ["rust".to_owned(), "rust-src".to_owned()]
                    .into_iter()
                    .chain(OTHER_SYSTEMS.map(|triple| format!("rust-std-{triple}")));
                let specs: Vec<String> = parts
                    .map(|name| format!("{name}={}", env!("CARGO_PKG_RUST_VERSION")))
                    .collect();
                conda(prefix, &Vec::from_iter(specs.iter().map(String::as_str)))
            }
            Self::ArmRuntime => pip(
                prefix,
                &[
                    "--platform=manylinux2014_aarch64",
                    "--only-binary=:all:",
                    "nvidia-cuda-runtime==13.0.*",
                ],
            ),
            Self::Wheels => {
                let fixed = "-m pip download --no-deps --only-binary=:all: --python-version=3.11 xformers==0.0.29.post3 bitsandbytes==0.50.2 nvidia-cublas==13.0.2.14";
                step(
                    "downloading wheels with python3 -m pip",
                    cmd("python3", fixed.split(' ')).dir(prefix),
                )
            }
            Self::Wine => wine::install(prefix),
            Self::VendorLibraries => {
                pip(prefix, &["nvidia-curand==10.4.0.*"])?;
                Ok(unpack_debian("bookworm", &["librocrand1"], prefix)?)
            }
        }
    }
}

/// Runs `cargo gpu-build toolchain install`, and makes `prefix` a link to the result.
fn with_the_tool(prefix: &Path, request: &[&str]) -> Result<()> {
    let args = [
        "gpu-build",
        "toolchain",
        "install",
        "--update",
        "--message-format=json",
    ];
    let line = cmd(std::env::current_exe()?, args.iter().chain(request))
        .env("GPU_BUILD_HOME", prefix.with_file_name("home"))
        .dir("/")
        .read()?;
    let message: serde_json::Value = serde_json::from_str(&line)?;
    let folder = message["path"]
        .as_str()
        .context("the tool named no folder")?;
    fs_err::remove_dir(prefix)?;
    link(Path::new(folder), prefix)
}

/// Runs a step with a spinner. Its output is shown only if it fails.
fn step(what: &str, command: Expression) -> Result<()> {
    let spinner = indicatif::ProgressBar::new_spinner().with_message(what.to_owned());
    spinner.enable_steady_tick(Duration::from_millis(120));
    if !std::io::stderr().is_terminal() {
        eprintln!("             {what}");
    }
    let output = command
        .stderr_to_stdout()
        .stdout_capture()
        .unchecked()
        .run();
    spinner.finish_and_clear();
    let output = output.with_context(|| format!("{what}: a program that this needs is missing"))?;
    let text = String::from_utf8_lossy(&output.stdout);
    ensure!(output.status.success(), "{what} failed:\n{text}");
    Ok(())
}

fn pip(prefix: &Path, packages: &[&str]) -> Result<()> {
    let args = ["-m", "pip", "install", "--no-compile"]
        .iter()
        .chain(packages)
        .map(PathBuf::from)
        .chain(["--target".into(), prefix.to_owned()]);
    step(
        "downloading wheels with python3 -m pip",
        cmd("python3", args),
    )
}

fn conda(prefix: &Path, packages: &[&str]) -> Result<()> {
    // micromamba refuses a folder that exists.
    fs_err::remove_dir(prefix).ok();
    let fixed = [
        "create",
        "--yes",
        "--quiet",
        "--override-channels",
        "--channel",
        "conda-forge",
    ];
    let args = fixed
        .iter()
        .chain(packages)
        .map(PathBuf::from)
        .chain(["--prefix".into(), prefix.to_owned()]);
    step(
        "downloading from conda-forge with micromamba",
        cmd("micromamba", args),
    )
}

pub fn link(target: &Path, link: &Path) -> Result<()> {
    cmd!("ln", "-sfn", target, link).run()?;
    Ok(())
}
