//! The one pipeline, from a package's manifest to its bundle and archives.
//!
//! | stage | in | makes |
//! |---|---|---|
//! | plan | [`PlannedPackage::new`] | what the manifest and the request ask for |
//! | resolve | [`resolve`] | the final plan, fitted to the goal, this machine and a prebuilt file |
//! | compile | [`compile`] | the goal's jobs, and their results from one run of the engine |
//! | finish | [`goals`] | the goal's own result, such as a bundle |
//!
//! A caller plans, and then calls the function of its goal, which runs the other three stages. Only
//! a stub skips them. No stage changes what an earlier one made.

mod bindings;
mod bundle;
#[cfg(feature = "cmake")]
pub mod cmake;
mod compile;
mod dependencies;
mod diagnostics;
mod entry_points;
pub mod goals;
pub mod handover;
mod jobs;
mod library;
#[cfg(feature = "cli")]
pub mod measure;
pub mod prebuilt;
pub mod resolve;
pub mod rust;
mod session;

use std::path::PathBuf;

use gpu_prebuilt::internal::Stub;

pub use self::dependencies::{Dependencies, Watched};
pub use self::goals::{Built, BuiltLibrary, Container, Goal, LibraryFile, Shard};
pub use self::resolve::{PlannedPackage, ThisMachine};
pub use self::session::Session;
use crate::image::gpub::Level;
use crate::support::env::Env;

/// How to use this machine. No option changes what is compiled.
#[derive(Clone)]
pub struct Options {
    pub jobs: usize,
    pub jobserver: Option<jobserver::Client>,
    pub keep_going: bool,
    /// The profile's level. A release always gets the best one.
    pub compression: Level,
    /// In a build script, the subcommand that runs cargo, which compresses faster.
    pub compressor: Option<handover::Compressor>,
    /// Where the cache lies if the user's cache folder cannot be written.
    pub fallback_cache: PathBuf,
}

/// Whether the environment asks for [`Goal::Stub`].
pub fn wants_stub(env: &Env) -> bool {
    requested_stub(env).is_some()
}

fn requested_stub(env: &Env) -> Option<Stub> {
    Stub::wanted(|name| env.get(name).map(str::to_owned))
}

/// Whether the subcommand has been given `--quick`.
fn wants_quick(env: &Env) -> bool {
    env.is_on(handover::QUICK_VARIABLE)
}
