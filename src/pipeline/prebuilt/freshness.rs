//! Checks whether a prebuilt file is what a plan would build. `gpu-prebuilt` compares the file's
//! inputs, and this module adds the checks that need a plan.
//!
//! | input | makes stale | compared in |
//! |---|---|---|
//! | the package's name | everything | [`input_changes`] |
//! | the user's files by contents, the places where a new header would be found, and the folders that a `__has_include` of a macro searches | everything | `gpu-prebuilt` |
//! | the archives that `link` names by a path, or finds in `LIBRARY_PATH` | everything | `gpu-prebuilt` |
//! | each `${NAME}`, and the variables that give flags or headers | everything | `gpu-prebuilt` |
//! | the pins of fetched sources, and the file of bindings | everything | [`input_changes`] |
//! | the modules, and each one's source, settings and possible PTX leaders for each target | everything | [`settings::module_differences`] |
//! | each library's sources, targets and settings, and the host's triple | the libraries | [`settings::library_differences`] |
//! | `CFLAGS` and `CXXFLAGS` | the libraries | `gpu-prebuilt` |
//! | whether this machine can link the archives | the libraries | `changes_here` in `mod.rs` |
//!
//! The compiler and its headers are no input, since the file's users do not have them.

use std::path::{Path, PathBuf};

use gpu_prebuilt::internal::{Contents, CurrentBuild, InputPath, PrebuiltFile, PrebuiltInputs};

use super::settings;
use crate::pipeline::PlannedPackage;
use crate::plan::{Configuration, Plan, VariableValues};
use crate::support::hash::Hash;
use crate::toolchain::OptionValues;

/// Why a prebuilt file is stale, as a clause for each reason.
#[derive(Default)]
pub struct Changes {
    pub of_images: Vec<String>,
    /// The changes that leave the images as they are.
    pub of_libraries: Vec<String>,
}

impl Changes {
    pub fn of(file: &PrebuiltFile, package: &PlannedPackage<'_>) -> Self {
        let plan = &package.plan;
        let current = current_build(package);
        let mut of_images = input_changes(file, package);
        of_images.extend(settings::module_differences(&file.index, plan));
        let mut of_libraries = settings::library_differences(file, plan, current.triple);
        if of_libraries.is_empty() && !plan.libraries.is_empty() {
            of_libraries = file.inputs.library_changes(&current);
        }
        Self {
            of_images,
            of_libraries,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.of_images.is_empty() && self.of_libraries.is_empty()
    }
}

/// The changes that affect both images and libraries.
pub fn input_changes(file: &PrebuiltFile, package: &PlannedPackage<'_>) -> Vec<String> {
    let plan = &package.plan;
    let current = current_build(package);
    let mut changes = Vec::from_iter(file.change_of_name(&plan.package));
    changes.extend(file.inputs.changes(&current));
    changes.extend(settings::pin_differences(&file.index, plan));
    changes.extend(unrecorded_variable(
        &file.inputs,
        plan,
        &package.config,
        &current,
    ));
    if let Some(bindings) = plan.bindings.as_deref().map(settings::with_slashes) {
        let path = plan.root.join(&bindings);
        let is_it =
            |place: &InputPath| file.inputs.path_of(place, &current).as_ref() == Some(&path);
        if !file.inputs.files.keys().any(is_it) {
            changes.push(format!("{bindings} was not compared with its kernels"));
        }
    }
    changes
}

pub fn current_build<'a>(package: &'a PlannedPackage<'_>) -> CurrentBuild<'a> {
    let plan = &package.plan;
    let Configuration { env, platform, .. } = &package.config;
    CurrentBuild {
        root: &plan.root,
        is_packaged: package.manifest.is_packaged,
        backends: plan.backends_in_use(),
        triple: &platform.triple,
        is_cross: platform.is_cross(),
        environment: Box::new(|name| env.get(name).map(str::to_owned)),
        setting: Box::new(|name| plan.variables.setting(name)),
        blake3: Some(|bytes| Hash::of_bytes(bytes).to_string()),
    }
}

/// Prebuilt files from the first release do not record the `${NAME}`s in `include` and
/// `force-include`. But their recorded files show where those paths led. Such a file is accepted if
/// the compilers searched below each of today's paths, and read nothing that today's settings
/// cannot reach.
fn unrecorded_variable(
    inputs: &PrebuiltInputs,
    plan: &Plan,
    config: &Configuration<'_>,
    current: &CurrentBuild<'_>,
) -> Option<String> {
    let mut unrecorded = Vec::new();
    for (_, settings) in plan.all_settings() {
        for written in settings.written_paths() {
            let mut used = VariableValues::default();
            let path = config.expand(written, &mut used).ok()?;
            let is_known =
                |name: &str| inputs.variables.contains_key(name) || plan.pins.contains_key(name);
            if !used.names().all(is_known) {
                unrecorded.push((written, PathBuf::from(path)));
            }
        }
    }
    let (first, _) = unrecorded.first()?;
    let mut looked_for = Vec::new();
    let mut read = Vec::new();
    for (place, contents) in &inputs.files {
        let path = inputs.path_of(place, current);
        looked_for.extend(path.clone());
        read.extend(path.filter(|_| !matches!(contents, Contents::Absent | Contents::Present)));
    }

    let is_new = |(_, path): &&(&str, PathBuf)| {
        let whole = plan.root.join(path);
        // A toolkit's own folders were never recorded, so another folder counts only if it could
        // replace a file that was read.
        let mut names = read.iter().filter_map(|file| file.file_name());
        let could_matter =
            path.is_relative() || whole.is_file() || names.any(|name| whole.join(name).exists());
        could_matter && !looked_for.iter().any(|file| file.starts_with(&whole))
    };
    let reachable = reachable_folders(plan, config);
    let is_reachable = |file: &PathBuf| reachable.iter().any(|folder| file.starts_with(folder));
    let suspect = match unrecorded.iter().find(is_new) {
        Some((written, _)) => written,
        None if read.iter().all(is_reachable) => return None,
        None => first,
    };
    Some(format!(
        "{suspect} may lead to other files than it did when the kernels were built"
    ))
}

fn reachable_folders(plan: &Plan, config: &Configuration<'_>) -> Vec<PathBuf> {
    let options = OptionValues::of(plan, config.env).unwrap_or_default();
    let named = options.paths.iter().chain(&options.others).map(Path::new);
    let paths = named
        .chain(plan.source_paths())
        .map(|path| plan.root.join(path));
    let folder_of = |path: PathBuf| {
        if path.is_file() {
            path.with_file_name("")
        } else {
            path
        }
    };
    let bindings = plan.bindings.iter().map(|file| plan.root.join(file));
    paths.map(folder_of).chain(bindings).collect()
}
