//! What a plan needs from this machine beside its GPUs: fetched sources, and the versions of the
//! toolkits.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use gpu_bundle::{Backend, Version};

use super::ThisMachine;
use crate::fetch;
use crate::image::gpub::BundleFile;
use crate::manifest::Manifest;
use crate::pipeline::prebuilt::{locate, settings};
use crate::plan::{Machine, TargetList, VariableValues};
use crate::support::env::Env;
use crate::support::error::Result;
use crate::support::event::Reporter;

pub fn fetch_folders(manifest: &Manifest, env: &Env) -> Result<BTreeMap<String, PathBuf>> {
    let mut folders = BTreeMap::new();
    for source in &manifest.fetches {
        match fetch::folder_of(source, env) {
            Ok(folder) => drop(folders.insert(source.name.clone(), folder)),
            // A sandbox that provides every source may have no home folder.
            Err(_) if env.get(&source.name).is_some() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(folders)
}

/// Fetches or checks each source that is used. Returns whether there is any.
pub fn fetch_used(
    used: &VariableValues,
    manifest: &Manifest,
    env: &Env,
    reporter: &mut dyn Reporter,
) -> Result<bool> {
    let mut has_any = false;
    for source in &manifest.fetches {
        if used.fetched(&source.name).is_some() {
            fetch::ensure(source, &manifest.root, env, reporter)?;
            has_any = true;
        }
    }
    Ok(has_any)
}

/// The versions that rules ask about. With no compiler, a prebuilt bundle tells which it had.
pub fn toolkits(
    manifest: &Manifest,
    list: &TargetList,
    machine: &ThisMachine,
    reporter: &mut dyn Reporter,
) -> BTreeMap<Backend, Version> {
    if manifest.rules.iter().all(|rule| rule.toolkit.is_empty()) {
        return BTreeMap::new();
    }
    let mut recorded = |backend: Backend| {
        let bundle = BundleFile::read(&locate(manifest, &machine.env, reporter).ok()?).ok()?;
        settings::recorded_toolkit(&bundle.index, backend)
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
