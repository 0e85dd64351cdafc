//! A port that is prebuilt and packaged, as a user with no toolkit gets it from a registry. Our
//! own crates must pass a dry run of publishing for that.

use std::path::Path;

use anyhow::{Result, ensure};
use duct::cmd;

use super::Bench;
use super::crates::Port;
use crate::run::quietly;
use crate::{cargo, fresh_folder, repository, write};

const PROGRAM: &str = r#"
fn main() {
    let launcher = candle_kernels::ffi::moe_gemm_wmma as *const ();
    std::hint::black_box(launcher);
    println!("{}", candle_kernels::AFFINE.ptx().contains(".entry affine_f32"));
}
"#;

impl Bench {
    pub(super) fn publish_and_use(&self, port: &Port) -> Result<String> {
        let work = fresh_folder(&self.root.join("published"))?;
        let root = port.apply(&work)?;
        for leftover in ["Cargo.toml.orig", ".cargo_vcs_info.json", "Cargo.lock"] {
            fs_err::remove_file(root.join(leftover)).ok();
        }
        let manifest = fs_err::read_to_string(root.join("Cargo.toml"))?
            .replace(
                "archs = [\"detect\"]",
                &format!("archs = [{:?}]", port.targets[0]),
            )
            .replace("runtime = \"shared\"\n", "")
            .replace("\npath = \"/", "\nversion = \"0.1.0\"\npath = \"/");
        write(&root.join("Cargo.toml"), &manifest)?;
        quietly(&self.gpu_build(&root, &["init", "--prebuilt"])?)?;
        quietly(&self.gpu_build(&root, &["prebuild"])?)?;

        let packages = work.join("target");
        quietly(
            &cargo(["publish", "--dry-run", "--workspace", "--allow-dirty"])
                .env("CARGO_TARGET_DIR", work.join("publish")),
        )?;
        let package = [
            "package",
            "--no-verify",
            "--allow-dirty",
            "--exclude-lockfile",
            "--target-dir",
            &packages.to_string_lossy(),
        ]
        .map(str::to_owned);
        quietly(&cmd("cargo", &package).dir(&root))?;
        quietly(&cmd("cargo", &package).dir(repository()))?;
        // Cargo takes a folder of unpacked crates for a registry.
        let registry = work.join("registry");
        quietly(&cargo(["vendor", "--locked", &registry.to_string_lossy()]))?;
        for file in crate::find(&packages, "package/*.crate")? {
            cmd!("tar", "-xf", &file, "-C", &registry).run()?;
            let folder = registry.join(file.file_stem().unwrap_or_default());
            write(
                &folder.join(".cargo-checksum.json"),
                r#"{"files":{},"package":null}"#,
            )?;
        }
        let size = packages
            .join(format!("package/{}-{}.crate", port.name, port.version))
            .metadata()?
            .len();
        let crates = build_user(port, &work.join("user"), &registry)?;
        Ok(format!(
            "packaged in {:.1} MB, and a user with no toolkit compiles {crates} crates to run it",
            size as f64 / 1e6
        ))
    }
}

/// Returns how many crates were compiled.
fn build_user(port: &Port, root: &Path, registry: &Path) -> Result<usize> {
    let manifest = format!(
        "[package]\nname = 'user'\nedition = '2024'\n[workspace]\n[dependencies]\n{} = '={}'\n",
        port.name, port.version
    );
    write(&root.join("Cargo.toml"), &manifest)?;
    write(&root.join("src/main.rs"), PROGRAM)?;
    let sources =
        format!("source.crates-io.replace-with = 'local'\nsource.local.directory = {registry:?}\n");
    write(&root.join(".cargo/config.toml"), &sources)?;
    let mut run = cmd!("cargo", "run", "--offline")
        .dir(root)
        .env("NVCC", "/no/toolkit");
    for name in ["CARGO_TARGET_DIR", "LIBRARY_PATH", "GPU_ARCHS"] {
        run = run.env_remove(name);
    }
    let log = quietly(&run)?;
    let has_engine = log.contains("Compiling cargo-gpu-build") || log.contains("Compiling cc ");
    ensure!(
        log.ends_with("true\n") && !has_engine,
        "the user's build printed:\n{log}"
    );
    Ok(log.matches("Compiling ").count())
}
