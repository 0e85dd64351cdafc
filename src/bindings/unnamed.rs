//! Names the types of variables that are declared as in `__device__ struct { int n; } config;`.
//!
//! nvcc calls such a type by a hash of the source and a running number, and clang by nothing. Neither
//! would outlast an edit, so the type is named after the variable or the field that has it.

use std::collections::{BTreeMap, VecDeque};

use super::names::in_cpp;
use crate::signature::{Signatures, Type};

/// The new key of each such type. The keys in `signatures` must be names in C++.
pub fn stable_keys(signatures: &Signatures) -> BTreeMap<String, String> {
    let variables = signatures.variables.iter();
    let variables = variables.map(|(symbol, ty)| (in_cpp(symbol), ty.clone()));
    let mut pending: VecDeque<(String, Type)> = variables.collect();
    let mut keys = BTreeMap::new();
    while let Some((owner, ty)) = pending.pop_front() {
        if let Type::Named(key) = ty.innermost()
            && !keys.contains_key(key)
            && let Some(stable) = stable_key(key, &owner)
        {
            keys.insert(key.clone(), stable);
            let members = signatures.types.0.get(key).and_then(|it| it.members());
            for member in members.unwrap_or_default() {
                pending.extend(
                    member
                        .ty
                        .map(|ty| (format!("{owner}::{}", member.name), ty)),
                );
            }
        }
    }
    keys
}

/// Returns `None` if `key` is stable as it is.
fn stable_key(key: &str, owner: &str) -> Option<String> {
    let is_of_nvcc = key.starts_with("_INTERNAL_");
    if key.trim_end_matches('_') == "unnamed" || (is_of_nvcc && key.ends_with('}')) {
        return Some(format!("unnamed::{owner}"));
    }
    // A type with a name may lie within an unnamed one, or in an anonymous namespace.
    let (_, own) = key.rsplit_once("}::").or(key.split_once("::"))?;
    is_of_nvcc.then(|| own.to_owned())
}
