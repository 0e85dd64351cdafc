//! Compares what `inspect` and `coverage` say of published wheels with the vendors' own tools.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use duct::cmd;
use object::{Object, ObjectSection};
use serde_json::Value;

use super::work_folder;
use crate::run::quietly;
use crate::toolchains::Toolchain;
use crate::{find, fresh_folder};

/// How many images there are for each target.
type Census = BTreeMap<String, usize>;

pub fn verify(tool: &Path) -> Result<()> {
    for name in ["xformers", "bitsandbytes", "nvidia_cublas"] {
        let wheel = wheel(name)?;
        let folder = unpacked(&wheel)?;
        let mut ours: BTreeMap<String, Census> = BTreeMap::new();
        for line in json(tool, &["inspect"], &wheel, "gpu-inspect")? {
            let text = |key: &str| line[key].as_str().unwrap_or_default();
            // cuobjdump leaves this suffix out.
            let target = if text("target").starts_with("gfx") {
                text("target")
            } else {
                text("target").trim_end_matches('f')
            };
            *ours
                .entry(text("file").to_owned())
                .or_default()
                .entry(target.to_owned())
                .or_default() += 1;
        }
        let mut theirs = BTreeMap::new();
        for library in find(&folder, "**/*.so*")? {
            let file = library.strip_prefix(&folder)?.display().to_string();
            let Some(mut census) = by_cuobjdump(&library)? else {
                println!("{name}: cuobjdump cannot read {file}, so that is left out");
                ours.remove(&file);
                continue;
            };
            census.extend(by_bundler(&library)?);
            if !census.is_empty() {
                theirs.insert(file, census);
            }
        }
        ensure!(
            ours == theirs,
            "{name}: we see {ours:?}, and the vendors' tools {theirs:?}"
        );
        let images: usize = ours.values().flat_map(Census::values).sum();
        println!(
            "{name}: {images} images in {} binaries, as the vendors' tools list them",
            ours.len()
        );
    }
    for (name, gpu, verdict) in [
        ("xformers", "sm_120", "jit"),
        ("bitsandbytes", "gfx1100", "native"),
        ("nvidia_cublas", "sm_90", "partial"),
    ] {
        let lines = json(
            tool,
            &["coverage", "--gpu", gpu],
            &wheel(name)?,
            "gpu-binary",
        )?;
        ensure!(
            lines.first().is_some_and(|line| line["verdict"] == verdict),
            "{name} gives {gpu} {lines:?}"
        );
    }
    Ok(())
}

pub fn wheel(name: &str) -> Result<PathBuf> {
    find(&Toolchain::Wheels.install()?, &format!("{name}-*.whl"))?
        .pop()
        .context("a wheel is missing")
}

pub fn unpacked(wheel: &Path) -> Result<PathBuf> {
    let folder = fresh_folder(&work_folder().join("wheel"))?;
    quietly(&cmd!(
        "python3",
        "-m",
        "zipfile",
        "--extract",
        wheel,
        &folder
    ))?;
    Ok(folder)
}

pub fn cuobjdump() -> Result<PathBuf> {
    Ok(Toolchain::Cuda13.compiler()?.with_file_name("cuobjdump"))
}

fn json(tool: &Path, args: &[&str], file: &Path, reason: &str) -> Result<Vec<Value>> {
    let args = args
        .iter()
        .map(Path::new)
        .chain([file, Path::new("--message-format=json")]);
    let mut lines = Vec::new();
    for line in cmd(tool, args).stderr_null().unchecked().read()?.lines() {
        let mut value: Value = serde_json::from_str(line)?;
        value["kernels"].take();
        if value["reason"] == reason {
            lines.push(value);
        }
    }
    Ok(lines)
}

/// The newest cuobjdump refuses some cubins of CUDA 12.1, which that of 12.9 reads.
fn by_cuobjdump(library: &Path) -> Result<Option<Census>> {
    let listing = cmd!(cuobjdump()?, "-lelf", "-lptx", library)
        .stderr_to_stdout()
        .unchecked()
        .read()?;
    if listing.contains("Invalid ELF") {
        return Ok(None);
    }
    let mut census = Census::new();
    for line in listing.lines() {
        let target = match line.rsplit('.').collect::<Vec<_>>()[..] {
            ["cubin", target, ..] => target.to_owned(),
            ["ptx", target, ..] => target.replace("sm_", "compute_"),
            _ => continue,
        };
        *census
            .entry(target.trim_end_matches('f').to_owned())
            .or_default() += 1;
    }
    Ok(Some(census))
}

/// The bundler reads one bundle at a time. The linker starts each on a page of its own.
fn by_bundler(library: &Path) -> Result<Census> {
    let bytes = fs_err::read(library)?;
    let file = object::File::parse(&*bytes)?;
    let section = file
        .section_by_name(".hip_fatbin")
        .map_or(Ok(&[][..]), |section| section.data())?;
    let bundler = Toolchain::Rocm
        .install()?
        .join("llvm/bin/clang-offload-bundler");
    let piece = library.with_extension("bundle");
    let mut census = Census::new();
    for rest in (0..section.len())
        .step_by(4096)
        .map(|start| &section[start..])
    {
        if rest.starts_with(b"__CLANG_OFFLOAD_BUNDLE__") || rest.starts_with(b"CCOB") {
            // It refuses a compressed one with anything behind it. From version 2, that states its length.
            let length = match rest {
                [b'C', b'C', b'O', b'B', 2 | 3, _, _, _, a, b, c, d, ..] => {
                    u32::from_le_bytes([*a, *b, *c, *d]) as usize
                }
                _ => rest.len(),
            };
            fs_err::write(&piece, &rest[..length])?;
            let listing = cmd!(&bundler, "--list", "--type=o", "--input", &piece).read()?;
            for (_, target) in listing.lines().filter_map(|id| id.split_once("amdhsa--")) {
                *census.entry(target.to_owned()).or_default() += 1;
            }
        }
    }
    Ok(census)
}
