//! Whether the crate is still what it was when it was prebuilt. These hashes are in published
//! records, so they never change.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use gpu_bundle::internal::checksum;
use toml::de::{DeTable, DeValue};

use super::record::{Record, entries, find};
use crate::shared::{FETCH_KEY, without_checkout_effects};

const ABSENT: &str = "absent";
const SOURCE_EXTENSIONS: &[&str] = &["cu", "hip", "c", "cc", "cpp", "cxx"];
/// These change no image and no archive.
const IDLE_KEYS: &[&str] = &["max-size", "require", "toolchain"];

pub fn parse_manifest(text: &str) -> Result<DeValue<'_>, String> {
    let table = DeTable::parse(text.trim_start_matches('\u{feff}'))
        .map_err(|error| error.message().to_owned())?;
    Ok(DeValue::Table(table.into_inner()))
}

/// Each way in which the package at `root` differs from the record.
pub fn differences(record: &Record, root: &Path, manifest: &str) -> Result<Vec<String>, String> {
    let mut differences = Vec::new();
    let keys = key_hashes(manifest)?;
    for key in BTreeSet::from_iter(keys.keys().chain(record.keys.keys())) {
        if keys.get(key) != record.keys.get(key) {
            differences.push(format!("`{key}` of [package.metadata.gpu] changed"));
        }
    }
    for (path, recorded) in &record.files {
        let what = match (recorded.as_str(), file_hash(&root.join(path)).as_str()) {
            (then, now) if then == now => continue,
            // What lies outside the crate is not in its package, so it counts only where it exists.
            (ABSENT, _) | (_, ABSENT) if path.starts_with("../") => continue,
            (ABSENT, _) => "is new",
            (_, ABSENT) => "is gone",
            _ => "changed",
        };
        differences.push(format!("{path} {what}"));
    }
    for path in source_files(root, &record.folders).difference(&record.sources) {
        differences.push(format!("{path} is new"));
    }
    Ok(differences)
}

pub fn hash(bytes: &[u8]) -> String {
    format!("{:016x}", checksum(bytes))
}

pub fn file_hash(path: &Path) -> String {
    if path.is_file()
        && let Ok(bytes) = fs::read(path)
    {
        return hash(&without_checkout_effects(&bytes));
    }
    if path.exists() { "present" } else { ABSENT }.to_owned()
}

pub fn key_hashes(manifest: &str) -> Result<BTreeMap<String, String>, String> {
    let manifest = parse_manifest(manifest)?;
    let mut hashes = BTreeMap::new();
    for (key, value) in entries(find(&manifest, &["package", "metadata", "gpu"])) {
        if key == "fetch" {
            // The prebuilt file's own pin is known only once that is written.
            for (name, source) in entries(Some(value))
                .into_iter()
                .filter(|(name, _)| *name != FETCH_KEY)
            {
                hashes.insert(format!("fetch.{name}"), hash(spell(source).as_bytes()));
            }
        } else if !IDLE_KEYS.contains(&key) {
            hashes.insert(key.to_owned(), hash(spell(value).as_bytes()));
        }
    }
    Ok(hashes)
}

/// One spelling of a value, however it is written. `cargo package` rewrites the manifest.
fn spell(value: &DeValue<'_>) -> String {
    match value {
        DeValue::String(text) => format!("{}:{text}", text.len()),
        DeValue::Boolean(is_on) => is_on.to_string(),
        DeValue::Integer(number) => format!(
            "{};",
            i64::from_str_radix(number.as_str(), number.radix()).unwrap_or_default()
        ),
        DeValue::Float(number) => format!(
            "{:x}.",
            number.as_str().parse::<f64>().unwrap_or_default().to_bits()
        ),
        DeValue::Datetime(time) => time.to_string(),
        DeValue::Array(items) => format!(
            "[{}]",
            String::from_iter(items.iter().map(|item| spell(item.get_ref())))
        ),
        DeValue::Table(_) => {
            let entry =
                |(key, value): (&str, &DeValue<'_>)| format!("{}:{key}{}", key.len(), spell(value));
            format!(
                "{{{}}}",
                String::from_iter(entries(Some(value)).into_iter().map(entry))
            )
        }
    }
}

/// What looks like a source in `folders` and below them. Patterns pass over the same names.
pub fn source_files(root: &Path, folders: &BTreeSet<String>) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    let mut pending: Vec<String> = folders.iter().cloned().collect();
    while let Some(folder) = pending.pop() {
        for entry in root
            .join(&folder)
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
        {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.starts_with('.') || name == "target" {
                continue;
            }
            let path = format!("{folder}/{name}")
                .trim_start_matches('/')
                .to_owned();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                pending.push(path);
            } else if name
                .rsplit_once('.')
                .is_some_and(|(_, extension)| SOURCE_EXTENSIONS.contains(&extension))
            {
                found.insert(path);
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spelling_of_a_manifest_changes_no_hash() {
        let typed = "[package.metadata.gpu]\ndefines = { B = 0x10, A = 1e3, C = true }\nrule = [{ only = 'sm_80' }]\nrequire = 'sm_80'";
        let packaged = "[package.metadata.gpu.defines]\nA = 1000.0\nB = 16\nC = true\n[[package.metadata.gpu.rule]]\nonly = \"sm_80\"\n";
        assert_eq!(key_hashes(typed), key_hashes(packaged));
        assert_ne!(key_hashes(typed), key_hashes(&packaged.replace("16", "17")));
    }

    #[test]
    fn the_hash_of_a_key_is_frozen() {
        let hashes = key_hashes("package.metadata.gpu.x = { b = ['é', 2], a = false }").unwrap();
        assert_eq!(hashes["x"], hash("{1:afalse1:b[2:é2;]}".as_bytes()));
        assert_eq!(hash(b""), "ef46db3751d8e999");
    }
}
