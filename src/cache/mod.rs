//! The cache: a store of checked entries, and a memory of which files are unchanged. It knows nothing of compilers.

mod files;
mod store;
pub mod trim;

pub use files::Files;
pub use store::{Kind, Location, Store};
