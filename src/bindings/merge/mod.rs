//! Makes one interface of all that the compilers have described of a module or a library.

mod libraries;
mod modules;

pub use self::libraries::MergedLibrary;
pub use self::modules::{MergedKernel, MergedModule, MergedVariable};
use crate::signature::{Definition, Types};

/// Adds the types that `merged` lacks, and those of which it knows less.
fn add_types(merged: &mut Types, types: &Types) {
    for (key, definition) in &types.0 {
        let detail = |each: &Definition| (each.layout().is_some(), each.members().is_some());
        let is_better =
            |known: &Definition| known.layout().is_none() && detail(known) < detail(definition);
        if merged.0.get(key).is_none_or(is_better) {
            merged.0.insert(key.clone(), definition.clone());
        }
    }
}
