//! `manifest.json`. Release scripts rely on it, so a field is never renamed or removed.

use std::collections::BTreeMap;
use std::path::Path;

use gpu_bundle::internal::{ImageRecord, Index};
use gpu_bundle::{Backend, Gpu, Target, Verdict, Version};
use serde::{Deserialize, Serialize};

use super::{Files, sha256};
use crate::cli::output::json;
use crate::cli::project::Project;
use crate::image::inspect::{self, Depth};
use crate::pipeline::Outputs;
use crate::plan::coverage::{Coverage, Grade, notable_gpus};
use crate::support::error::Result;
use crate::support::hash::Hash;

const GENERATOR: &str = "cargo-gpu-build";

#[derive(Serialize)]
struct Manifest<'a> {
    generator: &'a str,
    format: u32,
    package: &'a str,
    version: &'a str,
    targets: &'a [Target],
    compilers: Vec<Compiler<'a>>,
    min_runtimes: BTreeMap<String, Version>,
    images: Vec<Image<'a>>,
    coverage: Vec<GpuCoverage<'a>>,
    files: Vec<File>,
}

#[derive(Serialize)]
struct Compiler<'a> {
    backend: Backend,
    name: &'a str,
    version: Version,
}

#[derive(Serialize)]
struct Image<'a> {
    module: &'a str,
    target: Target,
    format: String,
    bytes: u64,
    blake3: String,
    compiler: &'a str,
    min_runtime: Option<Version>,
}

#[derive(Serialize)]
struct GpuCoverage<'a> {
    gpu: Gpu,
    verdict: Grade,
    missing_modules: Vec<&'a str>,
}

#[derive(Serialize, Deserialize)]
pub struct File {
    pub path: String,
    bytes: usize,
    pub sha256: String,
}

/// The part of an earlier manifest that says which files are ours.
#[derive(Deserialize)]
pub struct Listing {
    generator: String,
    pub package: String,
    pub files: Vec<File>,
}

pub fn write(project: &Project<'_>, outputs: &Outputs, files: &Files) -> Result<Vec<u8>> {
    let index = &outputs.bundle.index;
    let compilers = outputs.compilers.iter().map(|compiler| Compiler {
        backend: compiler.backend,
        name: &compiler.name,
        version: compiler.version,
    });
    let built = inspect::read_all(outputs.files(), Depth::Images)?;
    let coverage = Coverage::of_plan(project.plan(), &built);
    let min_runtimes = built.min_runtimes().into_iter();
    let gpus = notable_gpus(&project.required_gpus(), &coverage.targets());
    let files = files.iter().map(|(path, bytes)| File {
        path: path.clone(),
        bytes: bytes.len(),
        sha256: sha256(bytes),
    });
    Ok(json::to_file_contents(&Manifest {
        generator: GENERATOR,
        format: 1,
        package: &project.package.name,
        version: &project.package.version,
        targets: &index.targets,
        compilers: compilers.collect(),
        min_runtimes: min_runtimes
            .map(|(target, version)| (target.to_string(), version))
            .collect(),
        images: index
            .images
            .iter()
            .map(|image| Image::new(image, index))
            .collect(),
        coverage: gpus
            .into_iter()
            .map(|gpu| GpuCoverage::new(gpu, &coverage))
            .collect(),
        files: files.collect(),
    })?)
}

impl Listing {
    /// Returns `None` unless the file is a manifest of ours.
    pub fn read(path: &Path) -> Option<Self> {
        let listing: Self = serde_json::from_slice(&fs_err::read(path).ok()?).ok()?;
        (listing.generator == GENERATOR).then_some(listing)
    }
}

impl<'a> Image<'a> {
    fn new(image: &ImageRecord, index: &'a Index) -> Self {
        Self {
            module: &index.modules[image.module],
            target: image.target,
            format: image.encoding.to_string(),
            bytes: image.size,
            blake3: Hash(image.hash).to_string(),
            compiler: &index.compilers[image.compiler],
            min_runtime: image.min_runtime,
        }
    }
}

impl<'a> GpuCoverage<'a> {
    fn new(gpu: Gpu, coverage: &'a Coverage) -> Self {
        let missing = coverage
            .served(gpu)
            .into_iter()
            .filter(|served| served.verdict == Verdict::No);
        Self {
            gpu,
            verdict: coverage.grade(gpu),
            missing_modules: missing.filter_map(|served| served.name).collect(),
        }
    }
}
