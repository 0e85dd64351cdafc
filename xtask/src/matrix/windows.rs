//! The tool as a Windows program, under Wine.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use duct::{Expression, cmd};

use crate::run::quietly;
use crate::systems::{oldest_cargo, target_folder};
use crate::toolchains::{Toolchain, link, wine};
use crate::{fresh_folder, repository, write};

const TRIPLE: &str = "x86_64-pc-windows-gnu";
const MANIFEST: &str = "[package]\nname = 'matrix'\nedition = '2024'\n[workspace]\n\
    [package.metadata.gpu]\narchs = ['sm_80', 'compute_80', 'gfx1100']\n";
/// Where AMD's display driver puts its own copy of HIP's runtime.
const DRIVERS_RUNTIME: &str = "prefix/drive_c/windows/system32/amdhip64_7.dll";
const RESULTS: &str = "target/gpu/debug/matrix";

struct Trial {
    wine: PathBuf,
    program: PathBuf,
    root: PathBuf,
}

pub fn run(linux_tool: &Path) -> Result<String> {
    let wine = Toolchain::Wine.install()?;
    // An earlier run has left this.
    fs_err::remove_file(wine.join(DRIVERS_RUNTIME)).ok();
    let trial = Trial {
        root: fresh_folder(&wine.join("prefix/drive_c/a crate"))?,
        program: build_program()?,
        wine,
    };
    write(&trial.root.join("Cargo.toml"), MANIFEST)?;
    write(&trial.root.join("src/lib.rs"), "")?;
    fs_err::create_dir(trial.root.join("kernels"))?;
    for name in ["saxpy.cu", "portable.h"] {
        fs_err::copy(
            repository().join("kernels/kernels").join(name),
            trial.root.join("kernels").join(name),
        )?;
    }
    quietly(&trial.gpu_build(&["doctor"]))?;
    let log = quietly(&trial.gpu_build(&["--kernels-only", "--verbose"]))?;
    ensure!(
        !log.contains(r"\\?\"),
        "a compiler got a verbatim path:\n{log}"
    );
    let log = quietly(&trial.gpu_build(&["--kernels-only", "--quiet"]))?;
    ensure!(log.is_empty(), "a quiet build printed:\n{log}");
    trial.compare_with_linux(linux_tool)?;
    trial.edit_and_keep_the_time()?;
    trial.find_nvcc_in_a_wheel()?;
    trial.choose_the_hip_runtime()?;
    trial.leave_a_child()?;
    Ok("nvcc.exe gives the cubin that Linux's nvcc does".to_owned())
}

/// conda-forge has no standard library for this target, so cargo builds one.
fn build_program() -> Result<PathBuf> {
    let rust = Toolchain::OldestRust.install()?;
    let libraries = rust.join("lib/rustlib").join(TRIPLE).join("lib");
    fs_err::create_dir_all(&libraries)?;
    for name in ["rsbegin", "rsend"] {
        let source = rust.join(format!("lib/rustlib/src/rust/library/rtstartup/{name}.rs"));
        let object = libraries.join(format!("{name}.o"));
        quietly(
            &cmd!(
                rust.join("bin/rustc"),
                "--target",
                TRIPLE,
                "--emit=obj",
                source,
                "-o",
                object
            )
            .env("RUSTC_BOOTSTRAP", "1"),
        )?;
    }
    let args = [
        "build",
        "--locked",
        "-Zbuild-std=std,panic_unwind",
        "--target",
        TRIPLE,
    ];
    quietly(&oldest_cargo(&args)?.env("RUSTC_BOOTSTRAP", "1"))?;
    Ok(target_folder()
        .join(TRIPLE)
        .join("debug/cargo-gpu-build.exe"))
}

impl Trial {
    fn gpu_build(&self, args: &[&str]) -> Expression {
        self.command(&self.program, args)
            .env("NVCC", r"C:\cuda\bin\nvcc.exe")
    }

    fn command(&self, program: &Path, args: &[&str]) -> Expression {
        let words = [program].into_iter().chain(args.iter().map(Path::new));
        let mut command = wine::command(&self.wine, words)
            .dir(&self.root)
            .env("WINEPATH", format!(r"{};C:\rust\bin", wine::MSVC_FOLDER))
            .env("HIPCC", r"C:\rocm\bin\clang++.exe")
            .env("GPU_BUILD_CACHE", r"C:\a crate\cache");
        for name in [
            "CARGO",
            "CARGO_HOME",
            "CARGO_TARGET_DIR",
            "RUSTUP_HOME",
            "GPU_ARCHS",
        ] {
            command = command.env_remove(name);
        }
        command
    }

    fn cubin(&self, results: &str) -> Result<Vec<u8>> {
        Ok(fs_err::read(
            self.root.join(results).join("sm_80/saxpy.cubin"),
        )?)
    }

    fn compare_with_linux(&self, tool: &Path) -> Result<()> {
        let build = cmd!(
            tool,
            "--kernels-only",
            "--backend=cuda",
            "--target-dir=linux"
        );
        quietly(
            &build
                .dir(&self.root)
                .env("NVCC", Toolchain::Cuda13.compiler()?)
                .env_remove("GPU_ARCHS"),
        )?;
        ensure!(
            self.cubin(RESULTS)? == self.cubin("linux/gpu/debug/matrix")?,
            "the cubin differs from Linux's"
        );
        Ok(())
    }

    fn edit_and_keep_the_time(&self) -> Result<()> {
        let before = self.cubin(RESULTS)?;
        let path = self.root.join("kernels/saxpy.cu");
        let modified = path.metadata()?.modified()?;
        write(
            &path,
            &fs_err::read_to_string(&path)?.replace("+ y[", "- y["),
        )?;
        std::fs::File::options()
            .write(true)
            .open(&path)?
            .set_modified(modified)?;
        quietly(&self.gpu_build(&["--kernels-only"]))?;
        ensure!(
            self.cubin(RESULTS)? != before,
            "an edit that kept size and time was not seen"
        );
        Ok(())
    }

    fn find_nvcc_in_a_wheel(&self) -> Result<()> {
        let wheel = self.root.join("venv/Lib/site-packages/nvidia/cu13");
        fs_err::create_dir_all(wheel.with_file_name(""))?;
        link(&self.wine.join("wheels/nvidia/cu13"), &wheel)?;
        let build = self.command(
            &self.program,
            &["--kernels-only", "--backend=cuda", "--verbose"],
        );
        let log = quietly(
            &build
                .env_remove("NVCC")
                .env("VIRTUAL_ENV", r"C:\a crate\venv"),
        )?;
        ensure!(
            log.contains("nvcc.exe (in a Python wheel)"),
            "nvcc was not the wheel's:\n{log}"
        );
        Ok(())
    }

    /// Each stand-in for the runtime reports another GPU, which tells which one was loaded.
    fn choose_the_hip_runtime(&self) -> Result<()> {
        let runtime = |arch: &str, path: &Path| {
            wine::mingw("runtime.c", &["-shared", &format!("-DARCH={arch:?}")], path)
        };
        let with_neighbour = |arch: &str, folder: &Path| {
            let neighbour = folder.join("amd_comgr.dll");
            runtime(arch, &neighbour)?;
            let flags = ["-shared", "-DNEIGHBOUR", &neighbour.to_string_lossy()];
            wine::mingw("runtime.c", &flags, &folder.join("amdhip64_7.dll"))
        };
        let expect = |program: &Path, (name, value): (&str, &str), arch: &str| {
            let detect = self.command(program, &["targets", "--detect"]);
            let log = quietly(&detect.env(name, value))?;
            ensure!(
                log.lines().any(|it| it == arch),
                "with {name}={value}, {arch} was expected:\n{log}"
            );
            Ok(())
        };
        runtime("gfx900", &self.wine.join(DRIVERS_RUNTIME))?;
        runtime("gfx906", &self.root.join("rocm6/bin/amdhip64_6.dll"))?;
        with_neighbour("gfx90a", &self.root.join("rocm/bin"))?;
        with_neighbour(
            "gfx942",
            &self.root.join("venv/Lib/site-packages/_rocm_sdk_core/bin"),
        )?;
        expect(&self.program, ("ROCM_PATH", r"C:\nowhere"), "gfx900")?;
        expect(&self.program, ("ROCM_PATH", "C:/a crate/rocm"), "gfx90a")?;
        expect(&self.program, ("HIP_PATH", r"C:\a crate\rocm6"), "gfx906")?;
        expect(&self.program, ("VIRTUAL_ENV", r"C:\a crate\venv"), "gfx942")?;

        // This copy of the tool links HIP 6, through a library that every Rust program loads.
        let linked = self.root.join("linked/tool.exe");
        let older = linked.with_file_name("amdhip64_6.dll");
        runtime("gfx1100", &older)?;
        fs_err::copy(&self.program, &linked)?;
        let flags = ["-shared", "-Wl,-u,arch", &older.to_string_lossy()];
        wine::mingw(
            "random.c",
            &flags,
            &linked.with_file_name("bcryptprimitives.dll"),
        )?;
        expect(&linked, ("ROCM_PATH", r"C:\a crate\rocm"), "gfx1100")
    }

    /// A compiler's child ends with a tool that is killed. It stays if the compiler has ended by
    /// itself, as sccache's server must.
    fn leave_a_child(&self) -> Result<()> {
        let cancel = self.root.join("cancel.exe");
        let build = format!(
            "\"Z:{}\" --kernels-only --backend=cuda",
            self.program.display()
        );
        for (hang, action, expected) in [
            ("-DHANG=PATIENCE", "--kill", "the child has ended"),
            ("-DHANG=0", "--wait", "the child still runs"),
        ] {
            wine::mingw("cancel.c", &[hang], &cancel)?;
            let command = self.command(&cancel, &[action, &build]);
            let log = quietly(&command.env("NVCC", r"C:\a crate\cancel.exe"))?;
            ensure!(log.contains(expected), "with {action}:\n{log}");
        }
        Ok(())
    }
}
