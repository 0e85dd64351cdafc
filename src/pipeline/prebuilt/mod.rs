//! Prebuilt crates, which carry their kernels so that their users need no compiler.
//!
//! This file decides how much of a build the package's prebuilt file can stand in for. [`freshness`]
//! and [`settings`] compare the file with today's inputs and plan, and `make` writes it. The file's
//! format, and the build script that does without this crate, are in the crate `gpu-prebuilt`.

mod freshness;
#[cfg(feature = "cli")]
pub mod make;
pub mod settings;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use gpu_bundle::Target;
use gpu_prebuilt::internal::{
    FETCH_KEY, FETCHED_FILE, Host, PrebuiltFile, local_copies, serves, sha256,
};

use self::freshness::{Changes, current_build};
use super::PlannedPackage;
use super::resolve::CheckedInputs;
use crate::fetch;
use crate::image::gpub;
use crate::manifest::{Manifest, Pin};
use crate::plan::{Configuration, Origin, Plan};
use crate::support::env::Env;
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;
use crate::support::stamp::Stamps;
use crate::support::text;

/// How much of a build comes from the package's prebuilt file.
pub enum Fit {
    /// The manifest names no such file, or the goal is to compile.
    Unused,
    /// Nothing has to be compiled.
    Whole(PrebuiltFile),
    /// Only the libraries have to be compiled, for this reason.
    ModulesOnly(PrebuiltFile, String),
    /// Everything has to be compiled, for this reason.
    Stale(String),
}

impl Fit {
    /// Why a compiler is needed although the package has a prebuilt file.
    pub fn why_unusable(&self) -> Option<String> {
        match self {
            Self::Unused | Self::Whole(_) => None,
            Self::ModulesOnly(_, why) | Self::Stale(why) => {
                Some(format!("the prebuilt bundle cannot be used: {why}"))
            }
        }
    }
}

/// Compares the prebuilt file with the plan, and adds the inputs of that comparison to `checked`.
/// Where the file serves the list with other targets, the returned package is planned for those.
pub fn fit<'a>(
    package: &PlannedPackage<'a>,
    checked: &mut CheckedInputs,
    reporter: &mut dyn Reporter,
) -> (PlannedPackage<'a>, Fit) {
    let Some(name) = &package.manifest.prebuilt else {
        return (package.clone(), Fit::Unused);
    };
    checked.files.add(package.plan.root.join(name));
    let path = locate(&package.manifest, package.config.env, reporter);
    let mut file = match path.and_then(|path| gpub::read_prebuilt(&path)) {
        Ok(file) => file,
        Err(error) => {
            let notes = error.details().notes.iter().map(String::as_str);
            let why = text::list([error.message()].into_iter().chain(notes));
            return (package.clone(), Fit::Stale(why));
        }
    };
    let mut watch = |package: &PlannedPackage<'_>| {
        let current = current_build(package);
        (checked.files).merge(Stamps::take(file.inputs.file_paths(&current)));
        (checked.listed_folders).extend(file.inputs.listed_folders(&current));
    };
    watch(package);
    let mut changes = changes_here(&file, package);
    let mut package = package.clone();
    if !changes.is_empty()
        && let Some(adopted) = replan_for_prebuilt_targets(&file, &package, reporter)
    {
        // The plan for the file's targets may read other variables.
        watch(&adopted);
        (package, changes) = (adopted, Changes::default());
    }
    file.leave_out(&settings::left_out(&file, &package.plan));
    let fit = if changes.is_empty() {
        Fit::Whole(file)
    } else if changes.of_images.is_empty() {
        Fit::ModulesOnly(file, text::short_list(changes.of_libraries))
    } else {
        Fit::Stale(text::short_list(changes.of_images))
    };
    (package, fit)
}

/// The prebuilt file: in the package, or else fetched from where the manifest pins it.
pub fn locate(manifest: &Manifest, env: &Env, reporter: &mut dyn Reporter) -> Result<PathBuf> {
    let named = manifest
        .prebuilt
        .as_ref()
        .ok_or_else(|| Error::input("there is no prebuilt file"))?;
    let path = manifest.root.join(named);
    let source = manifest
        .fetches
        .iter()
        .find(|source| source.name == FETCH_KEY);
    let Some(source) = source.filter(|_| !path.exists()) else {
        return Ok(path);
    };
    if let (Some(folders), Pin::Sha256(pinned)) = (env.get(FETCH_KEY), &source.pin) {
        let mut copies = local_copies(folders).map(|copy| env.absolute(&copy.to_string_lossy()));
        let is_pinned =
            |copy: &PathBuf| fs_err::read(copy).is_ok_and(|bytes| sha256(&bytes) == *pinned);
        if let Some(copy) = copies.find(is_pinned) {
            return Ok(copy);
        }
    }
    Ok(fetch::ensure(source, &manifest.root, env, reporter)?.join(FETCHED_FILE))
}

pub fn host<'a>(config: &'a Configuration<'_>) -> Host<'a> {
    let native = (!config.platform.is_cross()).then_some("cc");
    Host {
        triple: &config.platform.triple,
        linker: config.env.get_unwatched("RUSTC_LINKER").or(native),
        objcopy: config.env.get("OBJCOPY"),
        has_static_crt: config.platform.has_static_crt,
    }
}

/// The file's libraries must also link on this machine.
fn changes_here(file: &PrebuiltFile, package: &PlannedPackage<'_>) -> Changes {
    let host = host(&package.config);
    let mut changes = Changes::of(file, package);
    for library in &package.plan.libraries {
        let archive = file.archive(&library.name, host.triple);
        changes
            .of_libraries
            .extend(archive.and_then(|archive| host.why_unusable(archive)));
    }
    changes
}

/// Plans for the file's own list, if that includes the wanted one. On a machine with no compiler, it
/// is enough that the file has something that runs on each wanted GPU.
fn replan_for_prebuilt_targets<'a>(
    file: &PrebuiltFile,
    package: &PlannedPackage<'a>,
    reporter: &mut dyn Reporter,
) -> Option<PlannedPackage<'a>> {
    let wanted = &package.list.targets;
    let mut held: BTreeSet<Target> = file.index.targets.iter().copied().collect();
    held.retain(|target| wanted.iter().any(|each| each.backend() == target.backend()));
    let stood_in_for = wanted - &held;
    let without_compiler = package.backends_without_compiler();
    if !stood_in_for.is_empty() && without_compiler.is_empty() {
        return None;
    }
    let mut adopted = package.with_targets(held.clone()).ok()?;
    if !changes_here(file, &adopted).is_empty() || !serves_all(&adopted.plan, &package.plan) {
        return None;
    }
    if !stood_in_for.is_empty() {
        reporter.warn(format!(
            "there is no compiler for {}, so the prebuilt {} of `{}` will serve; `cargo gpu-build toolchain install` gets one",
            text::short_list(&stood_in_for),
            text::short_list(&held),
            package.plan.package
        ));
        adopted.short_of_compiler = without_compiler;
    }
    for origin in adopted.list.origins.values_mut() {
        *origin = Origin::PrebuiltFile;
    }
    Some(adopted)
}

/// Whether `held` has code that runs on each target of each source in `wanted`.
fn serves_all(held: &Plan, wanted: &Plan) -> bool {
    let mut targets_of: BTreeMap<&Path, Vec<Target>> = BTreeMap::new();
    for unit in held.units() {
        targets_of
            .entry(&unit.source)
            .or_default()
            .push(unit.target);
    }
    wanted.units().all(|unit| {
        let of_source = targets_of.get(&*unit.source).into_iter().flatten();
        serves(of_source.copied(), unit.target)
    })
}
