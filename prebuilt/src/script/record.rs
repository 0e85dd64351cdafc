//! The file beside a prebuilt bundle, in which `prebuild` notes all that only the engine can work
//! out. Published crates hold it, so every later release must read this format.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use toml::de::{DeTable, DeValue};

pub const FORMAT: &str = "1";

#[derive(Debug, Default, PartialEq)]
pub struct Record {
    /// The hash of the prebuilt file.
    pub checksum: String,
    /// The hash of each key of `[package.metadata.gpu]` that bears on the result.
    pub keys: BTreeMap<String, String>,
    /// The hash of each file that the compilers read or looked for.
    pub files: BTreeMap<String, String>,
    /// The folders in which a new file could be a new source.
    pub folders: BTreeSet<String>,
    /// The files in those that look like sources.
    pub sources: BTreeSet<String>,
    /// The features that the manifest's conditions name.
    pub features: BTreeSet<String>,
    /// The values that `${NAME}`s had. An empty one was not set.
    pub variables: BTreeMap<String, String>,
    /// The variables of `archs-from`.
    pub list_variables: BTreeSet<String>,
    pub variants: Vec<Variant>,
}

/// What the engine does for one set of features on one host.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Variant {
    /// Those of the record's features that are on.
    pub features: BTreeSet<String>,
    /// It is empty if the host makes no difference.
    pub triple: String,
    /// The backends that the sources suit and the features allow.
    pub backends: BTreeSet<String>,
    /// There are none if there is nothing to build.
    pub targets: Vec<String>,
    pub modules: Vec<String>,
    pub libraries: Vec<String>,
    /// What a program may ask of the libraries, as the bundle's properties `KEY=VALUE`.
    pub properties: Vec<String>,
    /// The lines for cargo that set cfgs.
    pub directives: Vec<String>,
    /// The Rust that names the modules.
    pub constants: String,
}

pub fn record_path(prebuilt: &Path) -> PathBuf {
    prebuilt.with_extension("lock")
}

impl Record {
    pub fn parse(text: &str) -> Result<Self, String> {
        let root = DeTable::parse(text.trim_start_matches('\u{feff}'))
            .map_err(|error| error.message().to_owned())?;
        let root = DeValue::Table(root.into_inner());
        if string(&root, "format") != FORMAT {
            return Err(format!("it is not of format {FORMAT}"));
        }
        Ok(Self {
            checksum: string(&root, "checksum"),
            keys: map(&root, "keys"),
            files: map(&root, "files"),
            folders: strings(&root, "folders"),
            sources: strings(&root, "sources"),
            features: strings(&root, "features"),
            variables: map(&root, "variables"),
            list_variables: strings(&root, "list-variables"),
            variants: items(&root, "variant").map(Variant::parse).collect(),
        })
    }
}

impl Variant {
    fn parse(table: &DeValue<'_>) -> Self {
        Self {
            features: strings(table, "features"),
            triple: string(table, "triple"),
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
