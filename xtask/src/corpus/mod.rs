//! Real kernels from published crates. They are fetched into `target/`, and only their kernel
//! sources are used.

pub mod bindings;
pub mod emulated;
pub mod verify;
pub mod wheels;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use duct::{Expression, cmd};

use crate::toolchains::Toolchain;
use crate::{cargo, find, fresh_folder, repository};

pub const CUDA_LIBRARY_TARGETS: &[&str] = &["sm_75", "sm_80", "sm_90"];
pub const HIP_LIBRARY_TARGETS: &[&str] = &["gfx90a", "gfx1100"];

pub struct Corpus {
    pub name: &'static str,
    version: &'static str,
    pub is_hip: bool,
    /// The folder of the crate that holds the kernels. It becomes `kernels/`.
    folder: &'static str,
    /// Names or patterns below it, without the extension.
    files: &'static str,
    /// A few quick ones.
    sample: &'static str,
    pub flags: &'static str,
    /// The files that do not compile below sm_80.
    pub need_sm_80: &'static [&'static str],
    /// The files whose bf16 kernels are missing below sm_80.
    lack_kernels_below_sm_80: &'static [&'static str],
}

pub const HIP_MODULES: Corpus = Corpus {
    name: "hanzo-rocm-kernels",
    version: "0.11.43",
    is_hip: true,
    folder: "src/kernels",
    files: "affine binary cast conv dsl_add_rmsnorm dsl_rms_norm fill gdn indexing reduce rope \
            sort ternary unary",
    sample: "affine fill rope",
    flags: "-std=c++17",
    need_sm_80: &[],
    lack_kernels_below_sm_80: &[],
};

pub const CUDA_MODULES: Corpus = Corpus {
    name: "candle-kernels",
    version: "0.11.1",
    is_hip: false,
    folder: "src",
    files: "affine binary cast conv fill indexing quantized reduce sort ternary unary",
    sample: "affine fill",
    flags: "-std=c++17 --expt-relaxed-constexpr --default-stream per-thread",
    need_sm_80: &[],
    lack_kernels_below_sm_80: &[],
};

pub const CUDA_LIBRARY: Corpus = Corpus {
    name: "mistralrs-quant",
    version: "0.8.1",
    is_hip: false,
    folder: "kernels",
    files: "afq/afq bitsandbytes/dequant blockwise_fp8/blockwise_fp8 \
            blockwise_fp8/blockwise_fp8_gemm hqq/hqq hqq/hqq_bitpack marlin/marlin_repack \
            mxfp4/mxfp4_gemm mxfp4/mxfp4_gemm_wmma ops/ops rotary/rotary scalar_fp8/scalar_fp8 \
            vector_fp8/vector_fp8",
    sample: "marlin/marlin_repack rotary/rotary",
    flags: "-std=c++17 --expt-relaxed-constexpr --expt-extended-lambda --use_fast_math \
            --default-stream per-thread -U__CUDA_NO_HALF_OPERATORS__ \
            -U__CUDA_NO_HALF_CONVERSIONS__ -U__CUDA_NO_HALF2_OPERATORS__ \
            -U__CUDA_NO_BFLOAT16_CONVERSIONS__",
    need_sm_80: &[
        "kernels/afq/afq.cu",
        "kernels/marlin/marlin_repack.cu",
        "kernels/mxfp4/mxfp4_gemm_wmma.cu",
    ],
    lack_kernels_below_sm_80: &["kernels/hqq/hqq.cu", "kernels/ops/ops.cu"],
};

pub const HIP_LIBRARY: Corpus = Corpus {
    name: "lufloat",
    version: "0.1.17",
    is_hip: true,
    folder: "kernels",
    files: "*",
    sample: "a*",
    flags: "-ffast-math -fgpu-flush-denormals-to-zero -munsafe-fp-atomics",
    need_sm_80: &[],
    lack_kernels_below_sm_80: &[],
};

/// A corpus laid out as a package.
pub struct Checkout {
    pub corpus: &'static Corpus,
    pub root: PathBuf,
    /// Relative to the root.
    pub sources: Vec<String>,
    pub targets: &'static [&'static str],
    pub toolchain: Toolchain,
}

impl Corpus {
    pub fn check_out(
        &'static self,
        root: &Path,
        targets: &'static [&'static str],
        quick: bool,
    ) -> Result<Checkout> {
        fresh_folder(root)?;
        let kernels = fetch_crate(self.name, self.version)?.join(self.folder);
        cmd!("cp", "-r", kernels, root.join("kernels")).run()?;
        let names = if quick { self.sample } else { self.files };
        let extension = if self.is_hip { "hip" } else { "cu" };
        let mut sources = Vec::new();
        for name in names.split_whitespace() {
            let found = find(root, &format!("kernels/{name}.{extension}"))?;
            ensure!(!found.is_empty(), "{} has no {name}", self.name);
            for file in found {
                sources.push(file.strip_prefix(root)?.display().to_string());
            }
        }
        sources.retain(|source| !source.ends_with("_inplace.hip"));
        fs_err::create_dir(root.join("src"))?;
        fs_err::write(root.join("src/main.rs"), "fn main() {}\n")?;
        Ok(Checkout {
            corpus: self,
            root: root.to_owned(),
            sources,
            targets,
            toolchain: if self.is_hip {
                Toolchain::Rocm
            } else {
                Toolchain::Cuda13
            },
        })
    }
}

impl Checkout {
    pub fn flags(&self) -> Vec<&'static str> {
        self.corpus.flags.split_whitespace().collect()
    }

    pub fn targets_of(&self, source: &str) -> Vec<&'static str> {
        self.targets
            .iter()
            .copied()
            .filter(|target| *target != "sm_75" || !self.corpus.need_sm_80.contains(&source))
            .collect()
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &'static str)> {
        self.sources.iter().flat_map(|source| {
            self.targets
                .iter()
                .map(move |target| (source.as_str(), *target))
        })
    }

    /// `more` goes on the end of the table that holds the sources.
    pub fn write_manifest(&self, as_library: bool, more: &str) -> Result<()> {
        let mut text = format!(
            "[package]\nname = \"corpus\"\nedition = \"2024\"\n\n[workspace]\n\n\
             [package.metadata.gpu]\narchs = {:?}\n",
            self.targets
        );
        let mut rules = Vec::new();
        for (files, keys) in [
            (self.corpus.need_sm_80, "only = '>=sm_80'"),
            (
                self.corpus.lack_kernels_below_sm_80,
                "targets = '<sm_80', host = false",
            ),
        ] {
            let mut sources = self.sources.clone();
            sources.retain(|source| files.contains(&source.as_str()));
            if !sources.is_empty() {
                rules.push(format!("{{ sources = {sources:?}, {keys} }}"));
            }
        }
        if !rules.is_empty() {
            text += &format!("rule = [{}]\n", rules.join(", "));
        }
        if as_library {
            text += "sources = []\n[package.metadata.gpu.library.corpus]\n";
        }
        text += &format!(
            "sources = {:?}\nflags = {:?}\n{more}",
            self.sources,
            self.flags()
        );
        Ok(fs_err::write(self.root.join("Cargo.toml"), text)?)
    }

    pub fn gpu_build(&self, tool: &Path, cache: &Path, args: &[&str]) -> Result<Expression> {
        let command = cmd(tool.as_os_str(), args)
            .dir(&self.root)
            .env("GPU_BUILD_CACHE", cache)
            .env_remove("CARGO_TARGET_DIR")
            .env_remove("GPU_ARCHS");
        Ok(command.env(
            if self.corpus.is_hip { "HIPCC" } else { "NVCC" },
            self.toolchain.compiler()?,
        ))
    }

    /// An image's path below a folder of results.
    pub fn image(source: &str, target: &str) -> String {
        let extension = if target.starts_with("gfx") {
            "hsaco"
        } else if target.starts_with("sm_") {
            "cubin"
        } else {
            "ptx"
        };
        format!(
            "{target}/{}",
            Path::new(source.trim_start_matches("kernels/"))
                .with_extension(extension)
                .display()
        )
    }

    pub fn plain_expressions(&self, more: &[&str]) -> Result<Vec<Expression>> {
        let commands = self.plain_commands(more)?.into_iter();
        Ok(commands
            .map(|words| cmd(&words[0], &words[1..]).dir(&self.root))
            .collect())
    }

    /// Compares the images of a debug build with those below `plain/`.
    pub fn compare_with_plain(&self) -> Result<()> {
        for (source, target) in self.pairs() {
            let image = Self::image(source, target);
            let ours = fs_err::read(self.root.join("target/gpu/debug/corpus").join(&image))?;
            ensure!(
                ours == fs_err::read(self.root.join("plain").join(&image))?,
                "{image} differs from the plain command's"
            );
        }
        Ok(())
    }

    /// The vendor's own command for each source and target, writing below `plain/`.
    pub fn plain_commands(&self, more: &[&str]) -> Result<Vec<Vec<String>>> {
        let compiler = self.toolchain.compiler()?.display().to_string();
        let mut commands = Vec::new();
        for (source, target) in self.pairs() {
            let version = if target.ends_with("generic") { 6 } else { 5 };
            let mode = match target.split_once('_') {
                Some(("sm", _)) => format!("-c -cubin -arch={target}"),
                Some(_) => format!("-ptx -arch={target}"),
                None => format!(
                    "-c --cuda-device-only --no-gpu-bundle-output -fuse-cuid=none \
                     -mcode-object-version={version} --offload-arch={target}"
                ),
            };
            fs_err::create_dir_all(self.root.join("plain").join(target))?;
            let output = format!("plain/{}", Self::image(source, target));
            let words = [compiler.as_str(), "-O3"]
                .into_iter()
                .chain(mode.split(' '))
                .chain(self.flags())
                .chain(more.iter().copied());
            commands.push(
                words
                    .chain([source, "-o", &output])
                    .map(str::to_owned)
                    .collect(),
            );
        }
        Ok(commands)
    }
}

pub fn work_folder() -> PathBuf {
    repository().join("target/corpora")
}

/// The unpacked files of a published crate.
pub fn fetch_crate(name: &str, version: &str) -> Result<PathBuf> {
    let downloads = work_folder().join("downloads");
    let spec = format!("{name}@{version}");
    let name = format!("{name}-{version}");
    if !downloads.join(&name).exists() {
        fs_err::create_dir_all(&downloads)?;
        cargo(["info", "--quiet", &spec]).stdout_null().run()?;
        let home = std::env::var_os("CARGO_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".cargo")))
            .context("cargo has no home")?;
        let archive = find(&home, &format!("registry/cache/*/{name}.crate"))?
            .pop()
            .context("cargo did not download the crate")?;
        cmd!("tar", "-xf", archive, "-C", &downloads).run()?;
    }
    Ok(downloads.join(name))
}
