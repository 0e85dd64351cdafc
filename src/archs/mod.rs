//! Lists of targets: how they are spelled, and which list a build obeys. Nothing here starts a process.

mod dialect;
mod list;
mod resolve;
mod selector;

#[cfg(any(test, fuzzing))]
pub use dialect::parse_variable;
pub use list::{Item, parse_gpus, parse_list};
pub use resolve::expand_sets;
pub use resolve::{Machine, Resolved, overrides, resolve};
pub use selector::Selector;
