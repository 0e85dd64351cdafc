//! Writes the record from which `gpu-prebuilt` does a build script's work without the engine.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use gpu_prebuilt::internal::{self as light, PrebuiltFile, Record, Variant};
use toml_edit::{Array, ArrayOfTables, DocumentMut, Item, Table, value};

use super::hosts;
use crate::build::{PlannedPackage, cfgs, codegen};
use crate::cli::invocation::Invocation;
use crate::cli::project::Project;
use crate::manifest::{ListKey, Manifest};
use crate::plan::{feature_key, is_only_for_scripts, prebuilt};
use crate::support::error::{Error, Result};
use crate::support::text;

/// With more than this, only the sets that differ in one feature from the built one are tried.
const MOST_FEATURES_TO_COMBINE: usize = 8;

/// Returns `None` for a package that always has the engine.
pub fn text(
    file: &PrebuiltFile,
    invocation: &Invocation<'_>,
    project: &Project<'_>,
) -> Result<Option<String>> {
    if project.package.engine_feature().is_none() {
        return Ok(None);
    }
    let manifest = project.manifest();
    if manifest.inherited.contains(&ListKey::Archs) || manifest.inherited.contains(&ListKey::Sets) {
        return Err(Error::input(
            "without the engine, a change to the workspace's list would go unseen",
        )
        .help("give the package its own `archs` and `sets`"));
    }
    let mut record = inputs(file, project)?;
    for config in hosts::configurations(file, invocation, project)? {
        for features in feature_sets(&record.features, &config.features) {
            let mut config = config.clone();
            config.features = features.iter().map(|name| feature_key(name)).collect();
            if let Ok(planned) = hosts::plan(project, config)
                && let Some(variant) = variant(file, &planned, features)?
                && !record.variants.contains(&variant)
            {
                record.variants.push(variant);
            }
        }
    }
    Ok(Some(to_toml(&record).to_string()))
}

pub fn is_at(path: &Path, text: &str) -> bool {
    let written = fs_err::read_to_string(path).unwrap_or_default();
    Record::parse(&written) == Record::parse(text)
}

fn inputs(file: &PrebuiltFile, project: &Project<'_>) -> Result<Record> {
    let manifest = project.manifest();
    let root = &manifest.root;
    let mut record = Record {
        checksum: light::hash(&file.to_bytes()),
        keys: light::key_hashes(&fs_err::read_to_string(&project.package.manifest_path)?)
            .map_err(Error::input)?,
        features: named_features(manifest),
        list_variables: manifest.archs_from.iter().cloned().collect(),
        ..Record::default()
    };
    let mut files: Vec<String> = prebuilt::file_properties(&file.index)
        .map(|(path, _)| path.to_owned())
        .collect();
    for path in &project.planned.sources.watched {
        let Ok(name) = path.strip_prefix(root).map(prebuilt::with_slashes) else {
            continue;
        };
        // The folder may be yet to come, as the one for the prebuilt file itself.
        if path.is_dir() || path.extension().is_none() {
            record.folders.insert(name);
        } else {
            files.push(name);
        }
    }
    for name in files {
        record
            .files
            .insert(name.clone(), light::file_hash(&root.join(name)));
    }
    record.sources = light::source_files(root, &record.folders);

    // A folder lies elsewhere on another machine, and what the script sets is not the user's to set.
    let variables = &project.plan().variables;
    let config = &project.planned.config;
    for name in variables.names() {
        let is_folder = variables.folders().any(|(folder, _)| folder == name);
        if !is_folder && !is_only_for_scripts(name) && !config.script_variables.contains_key(name) {
            record.variables.insert(
                name.to_owned(),
                config.env.get(name).unwrap_or_default().to_owned(),
            );
        }
    }
    Ok(record)
}

fn named_features(manifest: &Manifest) -> BTreeSet<String> {
    let of_backends = manifest.per_backend.values().map(|table| &table.feature);
    let of_rules = manifest.rules.iter().map(|rule| &rule.feature);
    let of_libraries = manifest.libraries.iter().map(|library| &library.feature);
    let tests = of_backends.chain(of_rules).chain(of_libraries).flatten();
    tests.map(|test| test.name.clone()).collect()
}

/// The sets of features that a user may have. `enabled` are the keys of those that were built with.
fn feature_sets(
    named: &BTreeSet<String>,
    enabled: &BTreeSet<String>,
) -> BTreeSet<BTreeSet<String>> {
    let mut built = named.clone();
    built.retain(|name| enabled.contains(&feature_key(name)));
    let mut sets = BTreeSet::from([built.clone()]);
    for name in named {
        let one = BTreeSet::from([name.clone()]);
        if named.len() <= MOST_FEATURES_TO_COMBINE {
            sets.extend(sets.clone().iter().map(|set| set ^ &one));
        } else {
            sets.insert(&built ^ &one);
        }
    }
    sets
}

/// Returns `None` if the file does not serve this plan.
fn variant(
    file: &PrebuiltFile,
    planned: &PlannedPackage<'_>,
    features: BTreeSet<String>,
) -> Result<Option<Variant>> {
    let PlannedPackage {
        plan,
        manifest,
        config,
        ..
    } = planned;
    let mut variant = Variant {
        features,
        ..Variant::default()
    };
    if planned.has_work() {
        if !hosts::differences_for(file, plan, &config.platform.triple).is_empty() {
            return Ok(None);
        }
        variant.targets = text::strings(plan.all_targets());
    }
    if !plan.libraries.is_empty() || manifest.rules.iter().any(|rule| rule.platform.is_some()) {
        variant.triple = config.platform.triple.clone();
    }
    for backend in planned.sources.backends(manifest) {
        if !plan.switched_off.contains_key(&backend) {
            variant.backends.insert(backend.to_string());
        }
    }
    for library in &plan.libraries {
        variant.libraries.push(library.name.clone());
        for (key, value) in library.record.to_properties(&library.name) {
            variant.properties.push(format!("{key}={value}"));
        }
    }
    for (key, value) in cfgs::of(plan, manifest) {
        variant.directives.push(format!("{key}={value}"));
    }
    let modules: Vec<&str> = plan.modules.iter().map(|module| &*module.name).collect();
    variant.constants = codegen::module_constants(&modules)?;
    variant.modules = text::strings(modules);
    Ok(Some(variant))
}

fn to_toml(record: &Record) -> DocumentMut {
    let table = |map: &BTreeMap<String, String>| {
        Item::Table(Table::from_iter(
            map.iter().map(|(key, text)| (key, value(text))),
        ))
    };
    let mut document = DocumentMut::new();
    document
        .decor_mut()
        .set_prefix("# `cargo gpu-build prebuild` writes this file. Commit and publish it.\n");
    document["format"] = value(light::FORMAT);
    document["checksum"] = value(&record.checksum);
    document["features"] = array(&record.features);
    document["list-variables"] = array(&record.list_variables);
    document["folders"] = array(&record.folders);
    document["sources"] = array(&record.sources);
    document["keys"] = table(&record.keys);
    document["files"] = table(&record.files);
    document["variables"] = table(&record.variables);
    let mut variants = ArrayOfTables::new();
    for variant in &record.variants {
        let mut table = Table::new();
        table["features"] = array(&variant.features);
        table["triple"] = value(&variant.triple);
        table["backends"] = array(&variant.backends);
        table["targets"] = array(&variant.targets);
        table["modules"] = array(&variant.modules);
        table["libraries"] = array(&variant.libraries);
        table["properties"] = array(&variant.properties);
        table["directives"] = array(&variant.directives);
        table["constants"] = value(&variant.constants);
        variants.push(table);
    }
    document["variant"] = Item::ArrayOfTables(variants);
    document
}

fn array<'a>(items: impl IntoIterator<Item = &'a String>) -> Item {
    value(Array::from_iter(items))
}
