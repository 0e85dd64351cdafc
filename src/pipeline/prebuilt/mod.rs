//! Decides how much of a build the package's prebuilt file can stand in for.

mod freshness;
#[cfg(feature = "cli")]
pub mod recording;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use gpu_bundle::Target;
use gpu_prebuilt::internal::{
    FETCH_KEY, FETCHED_FILE, Host, PrebuiltFile, local_copies, serves, sha256,
};

pub use self::freshness::{Changes, input_changes, today};
use super::PlannedPackage;
use crate::fetch;
use crate::image::gpub;
use crate::manifest::{Manifest, Pin};
use crate::plan::{Configuration, Plan, prebuilt};
use crate::support::env::Env;
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;
use crate::support::stamp::Stamps;
use crate::support::text;

pub enum Fit {
    /// Nothing has to be compiled.
    Whole(PrebuiltFile),
    /// Only the libraries have to be, for this reason.
    Modules(PrebuiltFile, String),
    /// It cannot be used, for this reason.
    Not(String),
}

/// Returns `None` if the manifest names no prebuilt file. The files that the answer rests on go
/// into `stamps`, and the folders into `listed_folders`. Where the file serves the list with other
/// targets, those become the plan.
pub fn fit(
    package: &mut PlannedPackage<'_>,
    stamps: &mut Stamps,
    listed_folders: &mut BTreeSet<PathBuf>,
    reporter: &mut dyn Reporter,
) -> Option<Fit> {
    stamps.add(package.plan.root.join(package.manifest.prebuilt.as_ref()?));
    let read = locate(&package.manifest, package.config.env, reporter)
        .and_then(|path| gpub::read_prebuilt(&path));
    let mut file = match read {
        Ok(file) => file,
        Err(error) => {
            return Some(Fit::Not(text::list(
                [error.message()]
                    .into_iter()
                    .chain(error.details().notes.iter().map(String::as_str)),
            )));
        }
    };
    let mut watch = |package: &PlannedPackage<'_>| {
        let today = today(&package.plan, package);
        stamps.merge(Stamps::take(file.inputs.file_paths(&today)));
        listed_folders.extend(file.inputs.listed_folders(&today));
    };
    watch(package);
    let Changes {
        of_images,
        of_libraries,
    } = changes_here(&file, &package.plan, package);
    let mut is_whole = of_images.is_empty() && of_libraries.is_empty();
    if !is_whole && adopt_its_targets(&file, package, reporter) {
        // The adopted plan may read other variables.
        watch(package);
        is_whole = true;
    }
    file.leave_out(&prebuilt::left_out(&file, &package.plan));
    Some(if is_whole {
        Fit::Whole(file)
    } else if of_images.is_empty() {
        Fit::Modules(file, text::short_list(of_libraries))
    } else {
        Fit::Not(text::short_list(of_images))
    })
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
        has_static_crt: gpu_prebuilt::internal::has_static_crt(|name| {
            config.env.get_unwatched(name).map(str::to_owned)
        }),
    }
}

/// The file's libraries must also link on this machine.
fn changes_here(file: &PrebuiltFile, plan: &Plan, package: &PlannedPackage<'_>) -> Changes {
    let host = host(&package.config);
    let mut changes = Changes::of(file, plan, package);
    for library in &plan.libraries {
        let archive = file.archive(&library.name, host.triple);
        changes
            .of_libraries
            .extend(archive.and_then(|archive| host.shortfall(archive)));
    }
    changes
}

/// Plans for the file's own list, if that includes the wanted one. With no compiler, it is enough
/// that it has something which runs on each wanted GPU.
fn adopt_its_targets(
    file: &PrebuiltFile,
    package: &mut PlannedPackage<'_>,
    reporter: &mut dyn Reporter,
) -> bool {
    let wanted = package.list.targets.clone();
    let mut held: BTreeSet<Target> = file.index.targets.iter().copied().collect();
    held.retain(|target| wanted.iter().any(|each| each.backend() == target.backend()));
    let stood_in_for = &wanted - &held;
    let without_compiler = package.backends_without_compiler();
    if !stood_in_for.is_empty() && without_compiler.is_empty() {
        return false;
    }
    let Ok(plan) = package.plan_for(&held) else {
        return false;
    };
    let is_fresh = changes_here(file, &plan, package).all().is_empty();
    if !is_fresh || !serves_all(&plan, &package.plan) {
        return false;
    }
    if !stood_in_for.is_empty() {
        reporter.warn(format!(
            "there is no compiler for {}, so the prebuilt {} of `{}` will serve; `cargo gpu-build toolchain install` gets one",
            text::short_list(&stood_in_for),
            text::short_list(&held),
            plan.package
        ));
        package.missing_backends = without_compiler;
    }
    package.list.targets = held;
    package.plan = plan;
    true
}

/// Whether `held` has code of each source for every GPU for which `wanted` has.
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
