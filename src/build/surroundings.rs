//! What a plan needs from this machine beside its GPUs: fetched sources, and the versions of the
//! toolkits.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use gpu_bundle::{Backend, Version};

use super::ThisMachine;
use crate::fetch;
use crate::image::gpub::BundleFile;
use crate::manifest::Manifest;
use crate::plan::{Machine, TargetList, VariableValues, prebuilt};
use crate::support::env::Env;
use crate::support::error::Result;
use crate::support::event::Reporter;

pub fn fetch_folders(manifest: &Manifest, env: &Env) -> Result<BTreeMap<String, PathBuf>> {
    let mut folders = BTreeMap::new();
    // A sandbox that provides every source may have no home folder.
    for source in manifest
        .fetches
        .iter()
        .filter(|source| env.get(&source.name).is_none())
    {
        folders.insert(source.name.clone(), fetch::folder_of(source, env)?);
    }
    Ok(folders)
}

/// Returns whether anything was missing.
pub fn fetch_missing(
    used: &VariableValues,
    manifest: &Manifest,
    env: &Env,
    reporter: &mut dyn Reporter,
) -> Result<bool> {
    let names: Vec<&str> = used.to_fetch().collect();
    for source in manifest
        .fetches
        .iter()
        .filter(|source| names.contains(&source.name.as_str()))
    {
        fetch::ensure(source, &manifest.root, env, reporter)?;
    }
    Ok(!names.is_empty())
}

/// The versions that rules ask about. With no compiler, a prebuilt bundle tells which it had.
pub fn toolkits(
    manifest: &Manifest,
    list: &TargetList,
    machine: &ThisMachine,
) -> BTreeMap<Backend, Version> {
    if manifest.rules.iter().all(|rule| rule.toolkit.is_empty()) {
        return BTreeMap::new();
    }
    let recorded = |backend: Backend| {
        let bundle = BundleFile::read(&manifest.root.join(manifest.prebuilt.as_ref()?)).ok()?;
        prebuilt::recorded_toolkit(&bundle.index, backend)
    };
    let version = |backend: Backend| {
        Some((
            backend,
            machine
                .toolkit(backend, &manifest.toolchains)
                .ok()
                .or_else(|| recorded(backend))?,
        ))
    };
    let backends: BTreeSet<Backend> = list.targets.iter().map(|target| target.backend()).collect();
    backends.into_iter().filter_map(version).collect()
}
