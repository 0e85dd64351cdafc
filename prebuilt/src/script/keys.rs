//! Hashes the keys of `[package.metadata.gpu]`. Published crates contain these hashes, so the way
//! they are computed must never change.

use std::collections::BTreeMap;

use toml::Spanned;
use toml::de::{DeArray, DeString, DeTable, DeValue};

use super::lock::{entries, find};
use crate::inputs::hash;
use crate::shared::FETCH_KEY;

/// These keys affect no image and no archive.
const IGNORED_KEYS: &[&str] = &["max-size", "programs", "require", "toolchain"];
/// Nor do these, which may also stand in a rule.
const LIMIT_KEYS: &[&str] = &["max-spills", "max-registers", "max-stack", "max-shared"];
const CONDITION_KEYS: &[&str] = &["sources", "targets", "feature", "platform", "toolkit"];

pub fn parse_manifest(text: &str) -> Result<DeValue<'_>, String> {
    let table = DeTable::parse(text.trim_start_matches('\u{feff}'))
        .map_err(|error| error.message().to_owned())?;
    Ok(DeValue::Table(table.into_inner()))
}

pub fn key_hashes(manifest: &str) -> Result<BTreeMap<String, String>, String> {
    let manifest = parse_manifest(manifest)?;
    let mut hashes = BTreeMap::new();
    for (key, value) in entries(find(&manifest, &["package", "metadata", "gpu"])) {
        if key == "fetch" {
            // Skip the prebuilt file's own pin, which is known only after that file is written.
            for (name, source) in entries(Some(value))
                .into_iter()
                .filter(|(name, _)| *name != FETCH_KEY)
            {
                hashes.insert(format!("fetch.{name}"), hash(encode(source).as_bytes()));
            }
        } else if key == "rule" {
            let rules = without_limits(value);
            hashes.extend(rules.map(|it| (key.to_owned(), hash(encode(&it).as_bytes()))));
        } else if !IGNORED_KEYS.contains(&key) && !LIMIT_KEYS.contains(&key) {
            hashes.insert(key.to_owned(), hash(encode(value).as_bytes()));
        }
    }
    Ok(hashes)
}

/// The rules as they would be if no limit had been added. Returns `None` if they only set limits.
fn without_limits<'a>(rules: &DeValue<'a>) -> Option<DeValue<'a>> {
    match rules {
        DeValue::Array(all) if !all.is_empty() => {
            let mut kept = DeArray::new();
            for rule in all.iter() {
                if let Some(rest) = without_limits(rule.get_ref()) {
                    kept.push(Spanned::new(rule.span(), rest));
                }
            }
            (!kept.is_empty()).then_some(DeValue::Array(kept))
        }
        DeValue::Table(rule) => {
            let is_among =
                |key: &Spanned<DeString<'_>>, keys: &[&str]| keys.contains(&&**key.get_ref());
            let rest = rule.iter().filter(|(key, _)| !is_among(key, LIMIT_KEYS));
            let rest: DeTable<'a> = rest.map(|(key, it)| (key.clone(), it.clone())).collect();
            let has_effect = rest.keys().any(|key| !is_among(key, CONDITION_KEYS));
            (has_effect || rest.len() == rule.len()).then_some(DeValue::Table(rest))
        }
        other => Some(other.clone()),
    }
}

/// A canonical text for a value, however the TOML writes it. `cargo package` reformats the
/// manifest.
fn encode(value: &DeValue<'_>) -> String {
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
            String::from_iter(items.iter().map(|item| encode(item.get_ref())))
        ),
        DeValue::Table(_) => {
            let entry = |(key, value): (&str, &DeValue<'_>)| {
                format!("{}:{key}{}", key.len(), encode(value))
            };
            format!(
                "{{{}}}",
                String::from_iter(entries(Some(value)).into_iter().map(entry))
            )
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spelling_of_a_manifest_changes_no_hash() {
        let typed = "[package.metadata.gpu]\ndefines = { B = 0x10, A = 1e3, C = true }\nrule = [{ only = 'sm_80' }]\nrequire = 'sm_80'\nprograms.a = 'sm_80'";
        let packaged = "[package.metadata.gpu.defines]\nA = 1000.0\nB = 16\nC = true\n[[package.metadata.gpu.rule]]\nonly = \"sm_80\"\n";
        assert_eq!(key_hashes(typed), key_hashes(packaged));
        assert_ne!(key_hashes(typed), key_hashes(&packaged.replace("16", "17")));
    }

    #[test]
    fn limits_change_no_hash() {
        let hashes = |keys: &str| key_hashes(&format!("[package.metadata.gpu]\n{keys}")).unwrap();
        let limit = "{ targets = 'sm_80', max-stack = 0 }";
        assert!(hashes(&format!("max-spills = 0\nrule = [{limit}]")).is_empty());
        assert_eq!(
            hashes(&format!(
                "rule = [{limit}, {{ skip = true, max-shared = 1 }}]"
            ))["rule"],
            hash(b"[{4:skiptrue}]")
        );
    }

    #[test]
    fn the_hash_of_a_key_is_frozen() {
        let hashes = key_hashes("package.metadata.gpu.x = { b = ['é', 2], a = false }").unwrap();
        assert_eq!(hashes["x"], hash("{1:afalse1:b[2:é2;]}".as_bytes()));
        assert_eq!(hash(b""), "ef46db3751d8e999");
    }
}
