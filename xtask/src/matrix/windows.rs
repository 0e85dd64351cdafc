//! The tool as a Windows program, under Wine.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use duct::{Expression, cmd};

use crate::run::quietly;
use crate::systems::{oldest_cargo, target_folder};
use crate::toolchains::{Toolchain, wine};
use crate::{fresh_folder, repository, write};

const TRIPLE: &str = "x86_64-pc-windows-gnu";
const MANIFEST: &str = "[package]\nname = 'matrix'\nedition = '2024'\n[workspace]\n\
    [package.metadata.gpu]\narchs = ['sm_80', 'compute_80', 'gfx1100']\n";
const RESULTS: &str = "target/gpu/debug/matrix";

struct Trial {
    wine: PathBuf,
    program: PathBuf,
    root: PathBuf,
}

pub fn run(linux_tool: &Path) -> Result<String> {
    let wine = Toolchain::Wine.install()?;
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
        let words = [self.program.as_path()]
            .into_iter()
            .chain(args.iter().map(Path::new));
        let mut command = wine::command(&self.wine, words)
            .dir(&self.root)
            .env("WINEPATH", format!(r"{};C:\rust\bin", wine::MSVC_FOLDER))
            .env("NVCC", r"C:\cuda\bin\nvcc.exe")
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
}
