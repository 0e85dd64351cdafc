//! `manifest.json`. Release scripts rely on it, so a field is never renamed or removed.

use std::collections::BTreeMap;
use std::path::Path;

use gpu_bundle::Verdict;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::programs::PlannedSet;
use super::{PROGRAMS_FOLDER, ReleaseFiles, sha256};
use crate::cli::output::json;
use crate::cli::project::Project;
use crate::image::inspect::{self, Depth};
use crate::pipeline::Built;
use crate::plan::coverage::{Coverage, notable_gpus};
use crate::support::error::Result;
use crate::support::hash::Hash;

const GENERATOR: &str = "cargo-gpu-build";

#[derive(Serialize, Deserialize)]
pub struct ReleaseFile {
    pub path: String,
    bytes: usize,
    pub sha256: String,
}

/// The part of an earlier manifest that says which files are ours.
#[derive(Deserialize)]
pub struct EarlierRelease {
    generator: String,
    pub package: String,
    pub files: Vec<ReleaseFile>,
}

pub fn write(
    project: &Project<'_>,
    outputs: &Built,
    sets: &[PlannedSet<'_>],
    files: &ReleaseFiles,
) -> Result<Vec<u8>> {
    let index = &outputs.bundle.index;
    let compilers = outputs.compilers.iter().map(|setup| {
        let compiler = &setup.compiler;
        json!({ "backend": compiler.backend, "name": compiler.name, "version": compiler.version })
    });
    let images = index.images.iter().map(|image| {
        json!({
            "module": index.modules[image.module],
            "target": image.target,
            "format": image.encoding.to_string(),
            "bytes": image.size,
            "blake3": Hash(image.hash).to_string(),
            "compiler": index.compilers[image.compiler],
            "min_runtime": image.min_runtime,
        })
    });
    let built = inspect::read_all(outputs.files(), Depth::Images)?;
    let coverage = Coverage::of_plan(project.plan(), &built);
    let min_runtimes = built.min_runtimes().into_iter();
    let min_runtimes = min_runtimes.map(|(target, version)| (target.to_string(), version));
    let gpus = notable_gpus(&project.required_gpus(), &coverage.targets());
    let verdicts = gpus.into_iter().map(|gpu| {
        let served = coverage.served(gpu).into_iter();
        let missing = served.filter(|served| served.verdict == Verdict::No);
        let names: Vec<&str> = missing.filter_map(|served| served.name).collect();
        json!({ "gpu": gpu, "verdict": coverage.grade(gpu), "missing_modules": names })
    });
    let host = project.invocation.platform(!sets.is_empty())?.triple;
    let programs = sets.iter().map(|PlannedSet { set, targets, .. }| {
        let folder = format!("{PROGRAMS_FOLDER}/{}/", set.name);
        let paths = Vec::from_iter(files.keys().filter(|path| path.starts_with(&folder)));
        json!({ "name": set.name, "host": host, "targets": targets, "files": paths })
    });
    let files = files.iter().map(|(path, bytes)| ReleaseFile {
        path: path.clone(),
        bytes: bytes.len(),
        sha256: sha256(bytes),
    });
    Ok(json::to_file_contents(&json!({
        "generator": GENERATOR,
        "format": 1,
        "package": project.package.name,
        "version": project.package.version,
        "targets": index.targets,
        "compilers": Value::from_iter(compilers),
        "min_runtimes": BTreeMap::from_iter(min_runtimes),
        "images": Value::from_iter(images),
        "coverage": Value::from_iter(verdicts),
        "programs": Value::from_iter(programs),
        "files": Vec::from_iter(files),
    }))?)
}

impl EarlierRelease {
    /// Returns `None` unless the file is a manifest of ours.
    pub fn read(path: &Path) -> Option<Self> {
        let release: Self = serde_json::from_slice(&fs_err::read(path).ok()?).ok()?;
        (release.generator == GENERATOR).then_some(release)
    }
}
