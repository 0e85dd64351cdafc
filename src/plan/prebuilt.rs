//! What a prebuilt bundle records of its making, and whether that still holds. Neither needs a
//! compiler.
//!
//! Users check these bundles in, so the keys and hashes are frozen. `docs/bundle-format.md`
//! specifies them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{MAIN_SEPARATOR, Path, PathBuf};

use gpu_bundle::internal::Index;
use gpu_bundle::{Backend, Target, Version};

use gpu_prebuilt::internal::{PrebuiltFile, without_checkout_effects};

use super::{LibraryPlan, LibrarySource, Plan, Unit};
use crate::manifest::Runtime;
use crate::support::files::climbs_out;
use crate::support::hash::Hash;

const UNIT_PREFIX: &str = "unit:";
const FILE_PREFIX: &str = "file:";
const VARIABLE_FILE_PREFIX: &str = "variable-file:";
const TOOLKIT_PREFIX: &str = "toolkit:";
const FETCH_PREFIX: &str = "fetch:";
const ABSENT: &str = "absent";
const PRESENT: &str = "present";

/// The properties that make a bundle checkable. `inputs` are the user's files that the build read
/// or looked for.
pub fn provenance<'a>(
    plan: &Plan,
    inputs: impl Iterator<Item = &'a Path>,
) -> Vec<(String, String)> {
    let mut properties = BTreeMap::new();
    for path in inputs {
        if let Some(key) = file_key(path, plan) {
            properties.insert(key, file_value(path));
        }
    }
    for module in &plan.modules {
        for unit in &module.row.units {
            properties.insert(unit_key(&module.name, unit.target), unit_value(plan, unit));
        }
    }
    for (name, pin) in &plan.pins {
        properties.insert(format!("{FETCH_PREFIX}{name}"), pin.clone());
    }
    for (backend, version) in &plan.toolkits {
        properties.insert(format!("{TOOLKIT_PREFIX}{backend}"), version.to_string());
    }
    properties.into_iter().collect()
}

/// The version that the bundle's rules were held against, if any has a condition on it.
pub fn recorded_toolkit(index: &Index, backend: Backend) -> Option<Version> {
    let key = format!("{TOOLKIT_PREFIX}{backend}");
    let (_, version) = index.properties.iter().find(|(each, _)| *each == key)?;
    Version::parse_start(version)
}

/// A folder that a variable names lies elsewhere on another machine, so a file in it is known by
/// that variable. A file that is neither there nor in the package has no key.
fn file_key(path: &Path, plan: &Plan) -> Option<String> {
    let folders = plan
        .variables
        .folders()
        .filter(|(_, folder)| !plan.root.starts_with(folder));
    let below = folders.filter_map(|(name, folder)| Some((name, path.strip_prefix(folder).ok()?)));
    Some(match below.min_by_key(|(_, rest)| rest.as_os_str().len()) {
        Some((name, rest)) => format!("{VARIABLE_FILE_PREFIX}{name}/{}", with_slashes(rest)),
        None => format!(
            "{FILE_PREFIX}{}",
            with_slashes(path.strip_prefix(&plan.root).ok()?)
        ),
    })
}

/// The package's files whose change would make the bundle stale.
pub fn package_files(index: &Index, root: &Path) -> Vec<PathBuf> {
    file_properties(index)
        .map(|(path, _)| root.join(path))
        .collect()
}

/// All the files whose change would make the bundle stale.
pub fn recorded_files(index: &Index, plan: &Plan) -> Vec<PathBuf> {
    let mut files = package_files(index, &plan.root);
    files.extend(
        variable_files(index, plan)
            .into_iter()
            .map(|file| file.path),
    );
    files
}

/// A recorded file below the folder of a variable.
struct VariableFile<'a> {
    /// `NAME/PATH`.
    name: &'a str,
    path: PathBuf,
    recorded: &'a str,
}

fn variable_files<'a>(index: &'a Index, plan: &Plan) -> Vec<VariableFile<'a>> {
    let mut files = Vec::new();
    for (key, recorded) in &index.properties {
        if let Some(name) = key.strip_prefix(VARIABLE_FILE_PREFIX)
            && let Some((variable, rest)) = name.split_once('/')
            && let Some((_, folder)) = plan.variables.folders().find(|(each, _)| *each == variable)
        {
            // The variable may name the file itself.
            let path = if rest.is_empty() {
                folder.to_owned()
            } else {
                folder.join(rest)
            };
            files.push(VariableFile {
                name,
                path,
                recorded,
            });
        }
    }
    files
}

/// Each way in which the bundle is not what the plan would build.
pub fn differences(index: &Index, plan: &Plan) -> Vec<String> {
    let mut differences = file_differences(index, plan);
    differences.extend(pin_differences(index, plan));
    differences.extend(module_differences(index, plan));
    differences
}

/// Each recorded file that has changed.
pub fn file_differences(index: &Index, plan: &Plan) -> Vec<String> {
    let mut differences: Vec<String> = file_properties(index)
        .filter_map(|(path, recorded)| file_difference(path, recorded, &plan.root))
        .collect();

    for VariableFile {
        name,
        path,
        recorded,
    } in variable_files(index, plan)
    {
        // A user who has no compiler need not have the headers of an SDK either.
        if ![recorded, ABSENT].contains(&file_value(&path).as_str()) {
            differences.push(format!("${{{} changed", name.replacen('/', "}/", 1)));
        }
    }

    differences
}

pub fn pin_differences(index: &Index, plan: &Plan) -> Vec<String> {
    let mut differences = Vec::new();
    for (name, pin) in &plan.pins {
        if !index
            .properties
            .contains(&(format!("{FETCH_PREFIX}{name}"), pin.clone()))
        {
            differences.push(format!("the pin of {name} changed"));
        }
    }
    differences
}

/// The properties that record files.
pub fn recorded_inputs(index: &Index) -> impl Iterator<Item = &(String, String)> {
    let is_file = |key: &str| key.starts_with(FILE_PREFIX) || key.starts_with(VARIABLE_FILE_PREFIX);
    index.properties.iter().filter(move |(key, _)| is_file(key))
}

fn module_differences(index: &Index, plan: &Plan) -> Vec<String> {
    let mut differences = Vec::new();
    let properties: BTreeMap<&String, &String> = index
        .properties
        .iter()
        .map(|(key, value)| (key, value))
        .collect();
    let images: BTreeSet<(&String, Target)> = index
        .images
        .iter()
        .map(|image| (&index.modules[image.module], image.target))
        .collect();
    for module in &plan.modules {
        let name = &module.name;
        for unit in &module.row.units {
            let target = unit.target;
            let recorded = properties.get(&unit_key(name, target));
            if recorded.is_none() || !images.contains(&(name, target)) {
                differences.push(format!("it has no image of `{name}` for {target}"));
            } else if recorded != Some(&&unit_value(plan, unit)) {
                differences.push(format!("the settings of `{name}` for {target} changed"));
            }
        }
        for gap in &module.row.gaps {
            let is_built = module
                .row
                .units
                .iter()
                .any(|unit| unit.target == gap.target);
            if images.contains(&(name, gap.target)) && !is_built {
                differences.push(format!("`{name}` is no longer built for {}", gap.target));
            }
        }
    }
    for name in &index.modules {
        if plan.modules.iter().all(|module| module.name != *name) {
            differences.push(format!("the module `{name}` is gone"));
        }
    }
    differences
}

pub fn file_properties(index: &Index) -> impl Iterator<Item = (&str, &str)> {
    let properties = index.properties.iter();
    properties.filter_map(|(key, value)| Some((key.strip_prefix(FILE_PREFIX)?, value.as_str())))
}

fn file_difference(path: &str, recorded: &str, root: &Path) -> Option<String> {
    let now = file_value(&root.join(path));
    let what = match (recorded, now.as_str()) {
        _ if recorded == now => return None,
        // What lies outside the crate is not in its package, so it counts only where it exists.
        (ABSENT, _) | (_, ABSENT) if climbs_out(Path::new(path)) => return None,
        (ABSENT, _) => "is new",
        (_, ABSENT) => "is gone",
        _ => "changed",
    };
    Some(format!("{path} {what}"))
}

fn unit_key(module: &str, target: Target) -> String {
    format!("{UNIT_PREFIX}{module} {target}")
}

fn unit_value(plan: &Plan, unit: &Unit) -> String {
    Hash::of(&(source_name(plan, &unit.source), unit.settings.fingerprint())).short()
}

fn source_name(plan: &Plan, path: &Path) -> String {
    let mut source = path.strip_prefix(&plan.root).unwrap_or(path);
    if source.is_absolute() {
        source = source.file_name().map_or(source, Path::new);
    }
    with_slashes(source)
}

/// Stands for all that the manifest says of a library.
pub fn library_settings(plan: &Plan, library: &LibraryPlan) -> String {
    let describe = |source: &LibrarySource| {
        let units = source.row.units.iter();
        let units: Vec<(String, Hash)> = units
            .map(|unit| (unit.target.to_string(), unit.settings.fingerprint()))
            .collect();
        (
            source_name(plan, &source.path),
            source.host_settings.fingerprint(),
            units,
        )
    };
    let sources = Vec::from_iter(
        library
            .built_sources()
            .chain(&library.plain_sources)
            .map(describe),
    );
    let runtime = match library.runtime {
        None => "",
        Some(Runtime::Static) => "static",
        Some(Runtime::Shared) => "shared",
        Some(Runtime::None) => "none",
    };
    Hash::of(&(
        sources,
        &library.host_flags,
        &library.link,
        runtime,
        library.rdc,
    ))
    .short()
}

/// Each way in which the file's libraries for a host are not those that the plan would build.
pub fn library_differences(file: &PrebuiltFile, plan: &Plan, triple: &str) -> Vec<String> {
    let mut differences = Vec::new();
    for library in &plan.libraries {
        let name = &library.name;
        match file.archive(name, triple) {
            None => differences.push(format!(
                "it does not have the library `{name}` for {triple}"
            )),
            Some(archive) if archive.settings != library_settings(plan, library) => {
                differences.push(format!(
                    "the sources, targets or settings of the library `{name}` changed"
                ));
            }
            Some(_) => {}
        }
    }
    differences
}

fn file_value(path: &Path) -> String {
    if path.is_file()
        && let Ok(bytes) = fs_err::read(path)
    {
        return Hash::of_bytes(&without_checkout_effects(&bytes)).to_string();
    }
    if path.exists() { PRESENT } else { ABSENT }.to_owned()
}

pub fn with_slashes(path: &Path) -> String {
    path.to_string_lossy().replace(MAIN_SEPARATOR, "/")
}
