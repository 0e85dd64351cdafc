//! The typed Rust interface of a package's kernels: a checked-in file that one command writes, and
//! that every build compares with what it has compiled.

mod check;
mod constants;
#[cfg(feature = "cli")]
mod merge;
mod names;
pub mod read;
#[cfg(feature = "cli")]
mod write;

use gpu_bundle::Target;

pub use self::check::check;
pub use self::constants::{Constant, Constants};
pub use self::names::with_cpp_names;
#[cfg(feature = "cli")]
pub use self::write::write;
use crate::signature::Signatures;

pub const COMMAND: &str = "cargo gpu-build bindings";

/// What a build has learnt of one module.
pub struct Compiled {
    pub module: String,
    /// They are in the order of their targets.
    pub images: Vec<CompiledImage>,
    /// Whether no other build could have a kernel that this one lacks.
    pub is_complete: bool,
    /// Whether whoever builds can write the file again. The user of a published crate cannot.
    pub is_authors: bool,
}

pub struct CompiledImage {
    pub target: Target,
    /// The types and enums have been given [their names in C++](with_cpp_names).
    pub signatures: Signatures,
    pub constants: Constants,
    /// Whether the file must have all of its kernels. It was not written for any other target.
    pub must_be_bound: bool,
}

/// The Rust module of a kernel module: `attn_fwd` for `attn/fwd`.
fn module_identifier(module: &str) -> String {
    let name = module
        .to_ascii_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphabetic());
    if is_plain && !["self", "super", "crate"].contains(&name.as_str()) {
        name
    } else {
        format!("m_{name}")
    }
}
