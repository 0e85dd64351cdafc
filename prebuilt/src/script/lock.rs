//! `prebuilt.lock`, in which `prebuild` stores the plans that this crate cannot work out itself.
//! Published crates contain this file, so every later release must read each of its formats.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use toml::de::{DeTable, DeValue};

use super::keys::key_hashes;
use crate::file::PrebuiltFile;
use crate::inputs::{
    Contents, FolderListing, InputPath, Names, PrebuiltInputs, RecordedVariable, Value,
};

pub const FORMAT: &str = "2";

#[derive(Debug, Default, PartialEq)]
pub struct PrebuiltLock {
    /// The hash of the prebuilt file.
    pub checksum: String,
    /// The hash of each key of `[package.metadata.gpu]` that affects the result.
    pub keys: BTreeMap<String, String>,
    /// The plans' inputs other than the manifest. The compilers' inputs are in the prebuilt file.
    pub inputs: PrebuiltInputs,
    /// The features that the manifest's conditions name.
    pub features: BTreeSet<String>,
    /// The variables of `archs-from`.
    pub list_variables: BTreeSet<String>,
    pub variants: Vec<Variant>,
}

/// The plan for one set of features on one host.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Variant {
    /// The features that are on, among those that the manifest's conditions name.
    pub features: BTreeSet<String>,
    /// The host's triple. Empty if the plan is the same for every host.
    pub triple: String,
    /// The platform's cfgs that rules ask about, as `NAME` or `NAME=VALUE`. One that must not hold
    /// has a `!` in front.
    pub cfgs: BTreeSet<String>,
    /// The backends that the sources suit and the features allow.
    pub backends: BTreeSet<String>,
    /// Empty if there is nothing to build.
    pub targets: Vec<String>,
    pub modules: Vec<String>,
    /// The images of the file that these features leave out, as `MODULE TARGET`.
    pub left_out: Vec<String>,
    pub libraries: Vec<String>,
    /// The libraries' targets and rules, which a program can query, as bundle properties in the
    /// form `KEY=VALUE`.
    pub properties: Vec<String>,
    /// The lines for cargo that set cfgs.
    pub directives: Vec<String>,
    /// The Rust source of the modules' constants.
    pub constants: String,
}

pub fn lock_path(prebuilt: &Path) -> PathBuf {
    prebuilt.with_extension("lock")
}

impl PrebuiltLock {
    pub fn parse(text: &str) -> Result<Self, String> {
        let root = DeTable::parse(text.trim_start_matches('\u{feff}'))
            .map_err(|error| error.message().to_owned())?;
        let root = DeValue::Table(root.into_inner());
        let inputs = match &*string(&root, "format") {
            "1" => inputs_of_format_1(&root),
            FORMAT => PrebuiltInputs::from_properties(&map(&root, "inputs"))?,
            _ => return Err(format!("it is not of format 1 or {FORMAT}")),
        };
        Ok(Self {
            checksum: string(&root, "checksum"),
            keys: map(&root, "keys"),
            inputs,
            features: strings(&root, "features"),
            list_variables: strings(&root, "list-variables"),
            variants: items(&root, "variant").map(Variant::parse).collect(),
        })
    }

    /// The inputs of both this lock and the prebuilt file. The manifest is checked separately.
    pub fn inputs_with(&self, file: &PrebuiltFile) -> PrebuiltInputs {
        let mut all = file.inputs.clone();
        all.extend(self.inputs.clone());
        all
    }

    /// Lists the keys that have changed. This crate cannot plan, so it must assume that any such
    /// change alters the plan.
    pub fn key_changes(&self, manifest: &str) -> Result<Vec<String>, String> {
        let keys = key_hashes(manifest)?;
        let mut changed = BTreeSet::from_iter(keys.keys().chain(self.keys.keys()));
        changed.retain(|key| keys.get(*key) != self.keys.get(*key));
        let describe = |key: &String| format!("`{key}` of [package.metadata.gpu] changed");
        Ok(changed.into_iter().map(describe).collect())
    }
}

/// Format 1 has the package's files, its sources and the variables' values, each under a key of its
/// own.
fn inputs_of_format_1(root: &DeValue<'_>) -> PrebuiltInputs {
    let mut inputs = PrebuiltInputs::default();
    for (path, hash) in map(root, "files") {
        let contents = Contents::from_bare_hash(&hash, Contents::Text);
        inputs.files.insert(InputPath::in_package(path), contents);
    }
    let sources: Vec<String> = strings(root, "sources");
    for folder in strings::<Vec<String>>(root, "folders") {
        let below = sources
            .iter()
            .filter_map(|path| Path::new(path).strip_prefix(&folder).ok()?.to_str());
        let listing = FolderListing {
            of: Names::sources([]),
            paths: below.map(str::to_owned).collect(),
        };
        inputs
            .listings
            .insert(InputPath::in_package(folder), listing);
    }
    for (name, value) in map(root, "variables") {
        let value = Value::text(&value);
        let default = None;
        inputs
            .variables
            .insert(name, RecordedVariable { default, value });
    }
    inputs
}

impl Variant {
    fn parse(table: &DeValue<'_>) -> Self {
        Self {
            features: strings(table, "features"),
            triple: string(table, "triple"),
            cfgs: strings(table, "cfgs"),
            left_out: strings(table, "left-out"),
            backends: strings(table, "backends"),
            targets: strings(table, "targets"),
            modules: strings(table, "modules"),
            libraries: strings(table, "libraries"),
            properties: strings(table, "properties"),
            directives: strings(table, "directives"),
            constants: string(table, "constants").replace("\r\n", "\n"),
        }
    }
}

/// The value at the end of a chain of keys.
pub fn find<'v, 'i>(value: &'v DeValue<'i>, keys: &[&str]) -> Option<&'v DeValue<'i>> {
    keys.iter()
        .try_fold(value, |value, key| Some(value.get(*key)?.get_ref()))
}

pub fn string(table: &DeValue<'_>, key: &str) -> String {
    find(table, &[key])
        .and_then(DeValue::as_str)
        .unwrap_or_default()
        .to_owned()
}

fn items<'v, 'i>(
    table: &'v DeValue<'i>,
    key: &str,
) -> impl Iterator<Item = &'v DeValue<'i>> + use<'v, 'i> {
    let array = find(table, &[key]).and_then(DeValue::as_array);
    array.into_iter().flatten().map(|item| item.get_ref())
}

pub fn strings<All: FromIterator<String>>(table: &DeValue<'_>, key: &str) -> All {
    items(table, key)
        .filter_map(DeValue::as_str)
        .map(str::to_owned)
        .collect()
}

pub fn entries<'v, 'i>(table: Option<&'v DeValue<'i>>) -> BTreeMap<&'v str, &'v DeValue<'i>> {
    let entries = table.and_then(DeValue::as_table).into_iter().flatten();
    entries
        .map(|(key, value)| (&**key.get_ref(), value.get_ref()))
        .collect()
}

fn map(table: &DeValue<'_>, key: &str) -> BTreeMap<String, String> {
    let entries = entries(find(table, &[key])).into_iter();
    entries
        .filter_map(|(key, value)| Some((key.to_owned(), value.as_str()?.to_owned())))
        .collect()
}
