//! `cargo xtask matrix`: many releases of each compiler build modules, a library of two sources
//! and one of relocatable code, which are then linked into a program and run. Each writes
//! bindings too. More trials stand for other systems, for editors and for a build farm.

mod aarch64;
mod bindings;
mod clangd;
mod emulator;
mod farm;
mod python;
mod rust_analyzer;
mod windows;
mod workflow;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use duct::{Expression, cmd};

use crate::corpus::work_folder;
use crate::run::{build_tool, quietly};
use crate::toolchains::Toolchain;
use crate::{find, fresh_folder, repository, write};

#[derive(Clone, Copy)]
enum Compiler {
    Nvcc(Toolchain),
    Hipcc(Toolchain),
    /// It is found through `ROCM_PATH` and `HIP_PATH`, which name the link `opt/rocm`.
    InAmdsLayout(Toolchain),
    /// The hipcc of Debian 12 itself.
    SystemHipcc,
}

const COMPILERS: &[(&str, Compiler)] = &[
    ("nvcc-11.8", Compiler::Nvcc(Toolchain::Cuda11)),
    ("nvcc-12.0", Compiler::Nvcc(Toolchain::Cuda12(0))),
    ("nvcc-12.4", Compiler::Nvcc(Toolchain::Cuda12(4))),
    ("nvcc-12.8", Compiler::Nvcc(Toolchain::Cuda12(8))),
    ("nvcc-13.0", Compiler::Nvcc(Toolchain::Cuda13)),
    ("nvcc-newest", Compiler::Nvcc(Toolchain::NewestCuda13)),
    ("clang-15", Compiler::SystemHipcc),
    ("clang-17", Compiler::Hipcc(Toolchain::Rocm17)),
    ("clang-19", Compiler::InAmdsLayout(Toolchain::Clang19)),
    ("clang-testing", Compiler::Hipcc(Toolchain::Rocm)),
    (
        "clang-newest",
        Compiler::InAmdsLayout(Toolchain::NewestClang),
    ),
];

/// It takes the tool, and says what it has shown.
type OtherTrial = fn(&Path) -> Result<String>;

const OTHER_TRIALS: &[(&str, OtherTrial)] = &[
    ("aarch64", aarch64::run),
    ("windows", windows::run),
    ("clangd", clangd::run),
    ("emulator", emulator::run),
    ("python", python::run),
    ("farm", farm::run),
    ("rust-analyzer", rust_analyzer::run),
    ("workflow", workflow::run),
];

const SCRIPT_THAT_LINKS_HIP: &str = r#"fn main() {
    cargo_gpu_build::build_script();
    println!("cargo::rustc-link-lib=amdhip64");
}"#;

const HEADER: &str = "#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#define last_error hipGetLastError
#else
#define last_error cudaGetLastError
#endif
";

/// Both sources have a kernel of this name, so their internal names must be kept apart.
const LAUNCHER: &str = r#"
static __global__ void fill(int *out) { *out = threadIdx.x + BY_RULE; }
extern "C" int NAME() { fill<<<1, 1>>>(nullptr); return last_error(); }
"#;

const RELOCATABLE: [(&str, &str); 2] = [
    (
        "table",
        "__constant__ int table[4];\n__device__ int twice(int x) { return 2 * x; }\n",
    ),
    (
        "user",
        r#"extern __constant__ int table[4];
__device__ int twice(int);
static __global__ void look_up(int *out) { *out = twice(table[*out]); }
extern "C" int linked() { look_up<<<1, 1>>>(nullptr); return last_error(); }
"#,
    ),
];

const PROGRAM: &str = r#"
unsafe extern "C" { safe fn first() -> i32; safe fn second() -> i32; }
unsafe extern "C" { safe fn linked() -> i32; }
fn main() { println!("{} {} {}", first(), second(), linked()); }
"#;

/// What a launch returns when it succeeds, or when there is no driver, no device or no valid one.
const LAUNCH_RESULTS: &[&str] = &["0", "35", "100", "101"];

pub fn run(wanted: &[String]) -> Result<()> {
    let mut names: Vec<&str> = COMPILERS.iter().map(|(name, _)| *name).collect();
    names.extend(OTHER_TRIALS.iter().map(|(name, _)| *name));
    let are_known = wanted.iter().all(|name| names.contains(&name.as_str()));
    ensure!(are_known, "the compilers are {}", names.join(", "));
    let tool = build_tool("dev")?;
    let mut failed = Vec::new();
    for name in names {
        if !wanted.is_empty() && !wanted.iter().any(|each| each == name) {
            continue;
        }
        let result = match COMPILERS.iter().find(|(each, _)| *each == name) {
            Some(&(_, compiler)) => Trial::new(name, compiler, &tool).and_then(|trial| trial.run()),
            None => {
                let trial = OTHER_TRIALS.iter().find(|(each, _)| *each == name);
                trial.context("there is no such trial")?.1(&tool)
            }
        };
        match result {
            Ok(release) => println!("{name:14} passed: {release}"),
            Err(error) => {
                println!("{name:14} FAILED: {error:#}");
                failed.push(name);
            }
        }
    }
    if !failed.is_empty() {
        bail!("{} failed", failed.join(", "));
    }
    Ok(())
}

/// Writes a package whose build script calls this repository. `keys` go under `[package.metadata.gpu]`.
fn write_package(root: &Path, name: &str, keys: &str) -> Result<()> {
    let manifest = format!(
        "[package]\nname = '{name}'\nedition = '2024'\n[workspace]\n[build-dependencies]\n\
         cargo-gpu-build = {{ path = {:?}, default-features = false }}\n\
         [package.metadata.gpu]\n{keys}",
        repository()
    );
    write(&root.join("Cargo.toml"), &manifest)?;
    fs_err::copy(repository().join("Cargo.lock"), root.join("Cargo.lock"))?;
    write(
        &root.join("build.rs"),
        "fn main() { cargo_gpu_build::build_script(); }",
    )
}

struct Trial<'a> {
    tool: &'a Path,
    root: PathBuf,
    targets: [&'static str; 2],
    /// `static`, `shared`, or `none` where the trial's own build script links it.
    runtime: &'static str,
    runtime_folder: PathBuf,
    /// The variables that select the compiler.
    variables: Vec<(&'static str, PathBuf)>,
}

impl<'a> Trial<'a> {
    fn new(name: &str, compiler: Compiler, tool: &'a Path) -> Result<Self> {
        let root = fresh_folder(&work_folder().join("matrix").join(name))?;
        let mut trial = Self {
            tool,
            variables: Vec::new(),
            runtime_folder: Toolchain::HipRuntime.install()?.join("lib"),
            root,
            targets: ["gfx90a", "gfx1030"],
            runtime: "shared",
        };
        match compiler {
            Compiler::Nvcc(toolchain) => {
                let nvcc = toolchain.compiler()?;
                trial.runtime_folder = nvcc.with_file_name("../lib");
                let own_gcc = nvcc.with_file_name("../gcc/bin/x86_64-conda-linux-gnu-g++");
                if own_gcc.exists() {
                    trial.variables.push(("NVCC_CCBIN", own_gcc));
                }
                trial.variables.push(("NVCC", nvcc));
                trial.targets = ["sm_75", "sm_80"];
                if trial.runtime_folder.join("libcudart_static.a").exists() {
                    trial.runtime = "static";
                }
            }
            Compiler::Hipcc(toolchain) => trial.variables.push(("HIPCC", toolchain.compiler()?)),
            Compiler::InAmdsLayout(toolchain) => {
                let rocm = toolchain.install()?.join("opt/rocm");
                trial
                    .variables
                    .extend([("ROCM_PATH", rocm.clone()), ("HIP_PATH", rocm)]);
            }
            Compiler::SystemHipcc => {
                trial.runtime_folder = "/usr/lib/x86_64-linux-gnu".into();
                trial.variables.push(("HIPCC", "/usr/bin/hipcc".into()));
            }
        }
        // The one HIP runtime that starts here is of another major version, which the tool refuses.
        if let Compiler::Hipcc(Toolchain::Rocm17) | Compiler::InAmdsLayout(Toolchain::NewestClang) =
            compiler
        {
            trial.runtime = "none";
        }
        Ok(trial)
    }

    /// Returns the compiler's name for itself, and what it has bound.
    fn run(&self) -> Result<String> {
        self.write_crate()?;
        let log = quietly(&self.gpu_build(&["--kernels-only", "--verbose"]))?;
        for target in self.targets {
            let job = format!("Compiled host/first.cu [{target}]");
            ensure!(
                log.contains(&job),
                "the library has no job for {target}:\n{log}"
            );
        }
        ensure!(
            !self.is_hip() || log.contains("-include-pch"),
            "nothing was precompiled:\n{log}"
        );
        self.compare_with_plain_commands()?;
        self.link_and_run()?;
        let (_, compiler) = log.split_once("Using ").context("no compiler is named")?;
        let name = compiler.split(" at ").next().unwrap_or_default();
        self.bind_every_type()?;
        Ok(format!("{name}; {}", self.bind_corpus()?))
    }

    fn is_hip(&self) -> bool {
        self.targets[0].starts_with("gfx")
    }

    fn write_crate(&self) -> Result<()> {
        let Self {
            root,
            targets,
            runtime,
            ..
        } = self;
        let keys = format!(
            "archs = {targets:?}\ndefines.BY_RULE = 1\n\
             library.l = {{ sources = 'host/*.cu', runtime = '{runtime}' }}\n\
             library.r = {{ sources = 'rdc/*.cu', runtime = '{runtime}', rdc = true }}\n\
             rule = [{{ sources = 'host/first.cu', targets = '{}', defines.BY_RULE = 2, host = true }}]\n",
            targets[1]
        );
        write_package(root, "matrix", &keys)?;
        if *runtime == "none" {
            write(&root.join("build.rs"), SCRIPT_THAT_LINKS_HIP)?;
        }
        write(&root.join("src/main.rs"), PROGRAM)?;
        for (name, code) in RELOCATABLE {
            write(
                &root.join(format!("rdc/{name}.cu")),
                &format!("{HEADER}{code}"),
            )?;
        }
        for name in ["first", "second"] {
            let launcher = format!("{HEADER}{}", LAUNCHER.replace("NAME", name));
            write(&root.join(format!("host/{name}.cu")), &launcher)?;
            let kernel = format!("__global__ void {name}(float *x) {{ *x = sqrtf(*x); }}");
            write(
                &root.join(format!("kernels/{name}.cu")),
                &format!("{HEADER}{kernel}\n"),
            )?;
        }
        Ok(())
    }

    fn compare_with_plain_commands(&self) -> Result<()> {
        let plain = self.gpu_build(&["--kernels-only", "--target-dir", "plain"]);
        quietly(&plain.env("GPU_BUILD_PLAIN", "1"))?;
        let results = self.root.join("target/gpu/debug/matrix");
        let images = find(&results, "*/*")?;
        ensure!(images.len() == 4, "there are {} images", images.len());
        for image in images {
            let name = image.strip_prefix(&results)?;
            let plain = fs_err::read(self.root.join("plain/gpu/debug/matrix").join(name))?;
            ensure!(
                fs_err::read(&image)? == plain,
                "a shortcut changes {}",
                name.display()
            );
        }
        Ok(())
    }

    fn link_and_run(&self) -> Result<()> {
        let target = work_folder().join("target");
        quietly(&self.gpu_build(&["--target-dir", &target.to_string_lossy()]))?;
        let binary = target.join("debug/matrix");
        let gpus = self.targets.join(",");
        quietly(&self.gpu_build(&["coverage", &binary.to_string_lossy(), "--gpu", &gpus]))?;
        let output = cmd!(binary)
            .env("LD_LIBRARY_PATH", &self.runtime_folder)
            .read()?;
        let results: Vec<&str> = output.split(' ').collect();
        let are_expected = results.iter().all(|result| LAUNCH_RESULTS.contains(result));
        ensure!(
            results.len() == 3 && are_expected,
            "the launches returned {output}"
        );
        Ok(())
    }

    fn gpu_build(&self, args: &[&str]) -> Expression {
        self.gpu_build_in(&self.root, args)
    }

    fn gpu_build_in(&self, package: &Path, args: &[&str]) -> Expression {
        let mut command = cmd(self.tool, args)
            .dir(package)
            .env("GPU_BUILD_CACHE", self.root.join("cache"))
            .env("LIBRARY_PATH", &self.runtime_folder);
        for name in [
            "HIPCC",
            "NVCC",
            "ROCM_PATH",
            "HIP_PATH",
            "GPU_ARCHS",
            "CARGO_TARGET_DIR",
        ] {
            if self.variables.iter().all(|(set, _)| *set != name) {
                command = command.env_remove(name);
            }
        }
        for (name, value) in &self.variables {
            command = command.env(name, value);
        }
        command
    }
}
