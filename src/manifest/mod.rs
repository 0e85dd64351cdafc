//! `[package.metadata.gpu]` as typed values. Each value keeps its location in the file, so that
//! later errors can point at it.

mod copy;
mod features;
mod fetch;
pub mod limits;
pub mod lock;
mod parse;
mod pattern;
mod programs;
pub mod toml;
mod toolchain;
mod toolkit;
mod values;
mod workspace;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use gpu_bundle::{Backend, Gpu};

pub use self::features::FeatureTest;
pub use self::fetch::{Fetch, Pin};
use self::limits::Limits;
pub use self::pattern::{Pattern, Variable, expand_variables};
pub use self::programs::ProgramSet;
#[cfg(feature = "cli")]
pub use self::toolchain::backend_of_library;
pub use self::toolchain::{Release, ToolchainPin, ToolchainPins, ToolkitLibraries};
pub use self::toolkit::VersionTest;
#[cfg(any(test, fuzzing))]
pub use self::values::platform as parse_platform;
pub use self::values::{is_archive_path, link_item};
use crate::support::error::{Error, Location};
use crate::targets::{Item, Selector};

/// The name of our table under `metadata`.
pub const TABLE_NAME: &str = "gpu";
/// Names that a user may give that table by mistake.
pub const MISTAKEN_TABLE_NAMES: &[&str] = &[
    "gpu-build",
    "gpu_build",
    "gpubuild",
    "cargo-gpu-build",
    "gpus",
    "GPU",
];

#[derive(Debug, Default)]
pub struct Manifest {
    pub package: String,
    /// The package's folder, as an absolute path.
    pub root: PathBuf,
    /// The files that were read: the package's manifest, and then its workspace's and the lock.
    pub files: Vec<PathBuf>,
    pub lists: Lists,
    /// The keys of [`Lists`] whose values came from the workspace.
    pub inherited: BTreeSet<ListKey>,
    /// The backends that the package's own `archs`, `sets` and `programs` name.
    pub named_backends: BTreeSet<Backend>,
    pub sources: Option<Vec<Located<Pattern>>>,
    pub settings: SettingsLayer,
    pub backends: Option<Vec<Backend>>,
    pub max_size: Option<u64>,
    pub limits: Limits,
    /// The rules that set limits. A rule that does nothing else is not among `rules`, so that it
    /// cannot affect a build.
    pub limit_rules: Vec<(Rule, Limits)>,
    pub prebuilt: Option<PathBuf>,
    pub bindings: Option<PathBuf>,
    /// Whether this is a copy that `cargo package` or `cargo vendor` has made.
    pub is_packaged: bool,
    pub archs_from: Vec<ListVariable>,
    pub per_backend: BTreeMap<Backend, BackendTable>,
    pub rules: Vec<Rule>,
    pub libraries: Vec<Library>,
    pub fetches: Vec<Fetch>,
    pub programs: Vec<ProgramSet>,
    /// The pinned toolchains. Pins are ignored when the package is built as someone else's
    /// dependency.
    pub toolchains: ToolchainPins,
}

/// The lists of targets and GPUs, for which a workspace may give defaults.
#[derive(Debug, Default)]
pub struct Lists {
    pub archs: Option<Vec<Located<Item>>>,
    pub sets: BTreeMap<String, Vec<Located<Item>>>,
    pub require: Option<Vec<Gpu>>,
    pub detect_fallback: Option<Vec<Located<Item>>>,
}

/// A variable that `archs-from` names.
#[derive(Debug)]
pub struct ListVariable {
    pub name: String,
    /// In `"NAME as OTHER"`, the variable whose dialect this one has.
    pub dialect: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ListKey {
    Archs,
    Sets,
    Require,
    DetectFallback,
}

#[derive(Clone, Debug)]
pub struct Located<T> {
    pub value: T,
    /// `None` for a value from the command line or the environment.
    pub location: Option<Location>,
}

/// The compiler settings of one table: the top, a backend, a library or a rule.
#[derive(Debug, Default)]
pub struct SettingsLayer {
    pub flags: Vec<Located<String>>,
    /// A value of `None` removes an earlier layer's definition.
    pub defines: BTreeMap<String, Option<String>>,
    pub include: Vec<Located<String>>,
    pub force_include: Vec<Located<String>>,
}

#[derive(Debug)]
pub struct BackendTable {
    pub feature: Option<FeatureTest>,
    /// Whether to skip the backend on a machine that has no compiler for it.
    pub is_optional: bool,
    /// The key `share-ptx`, which only CUDA's table has.
    pub shares_ptx: bool,
    /// The key `precompile`, which only HIP's table has.
    pub precompile: Vec<Located<String>>,
    pub settings: SettingsLayer,
}

#[derive(Debug)]
pub struct Rule {
    pub location: Location,
    pub sources: Option<Vec<Located<Pattern>>>,
    pub targets: Option<Vec<Selector>>,
    pub feature: Option<FeatureTest>,
    pub platform: Option<cargo_platform::Platform>,
    /// Conditions on the toolkit's version, which must all hold.
    pub toolkit: Vec<VersionTest>,
    pub settings: SettingsLayer,
    /// The list that replaces the package's.
    pub archs: Option<Vec<Located<Item>>>,
    pub only: Option<Vec<Selector>>,
    pub skip: bool,
    pub generic: Option<bool>,
    pub ptx: Option<bool>,
    /// Whether the rule's settings also apply to a library's host code.
    pub host: Option<bool>,
    pub link: Vec<Located<String>>,
    pub cfg: Option<String>,
    pub fallback: Vec<Located<Pattern>>,
}

#[derive(Debug)]
pub struct Library {
    pub name: String,
    pub location: Location,
    pub sources: Vec<Located<Pattern>>,
    /// Plain C and C++ files, which only the host compiler sees.
    pub host_sources: Vec<Located<Pattern>>,
    pub rdc: bool,
    pub lto: bool,
    pub export: Vec<glob::Pattern>,
    pub backend: Option<Backend>,
    pub feature: Option<FeatureTest>,
    /// The name of a [`Runtime`], which may hold variables.
    pub runtime: Option<Located<String>>,
    pub link: Vec<Located<String>>,
    pub host_flags: Vec<Located<String>>,
    pub settings: SettingsLayer,
}

/// How a library gets its vendor's runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runtime {
    Static,
    Shared,
    None,
}

impl Runtime {
    pub fn parse(name: &str) -> Result<Self, Error> {
        let mut all = [Self::Static, Self::Shared, Self::None].into_iter();
        all.find(|each| each.name() == name).ok_or_else(|| {
            Error::input(r#"`runtime` must be "static", "shared" or "none""#)
                .note(format!("it is `{}`", name.escape_debug()))
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Static => "static",
            Self::Shared => "shared",
            Self::None => "none",
        }
    }
}

impl Manifest {
    /// Whether a plan needs to know the platform that cargo builds for.
    #[cfg(feature = "cli")]
    pub fn needs_platform(&self) -> bool {
        let mut rules = (self.rules.iter()).chain(self.limit_rules.iter().map(|(rule, _)| rule));
        !self.libraries.is_empty() || rules.any(|rule| rule.platform.is_some())
    }

    #[cfg(feature = "cli")]
    pub fn has_limits(&self) -> bool {
        !self.limits.is_empty() || !self.limit_rules.is_empty()
    }

    /// Whether the manifest has `sources = []` and no library. Its list and its compilers are then
    /// for another build system.
    pub fn only_lists_targets(&self) -> bool {
        self.sources.as_ref().is_some_and(Vec::is_empty) && self.libraries.is_empty()
    }

    pub fn is_optional(&self, backend: Backend) -> bool {
        self.per_backend
            .get(&backend)
            .is_some_and(|table| table.is_optional)
    }
}

impl SettingsLayer {
    pub fn is_empty(&self) -> bool {
        let lists = [&self.flags, &self.include, &self.force_include];
        self.defines.is_empty() && lists.iter().all(|list| list.is_empty())
    }
}

impl Library {
    pub fn allows(&self, backend: Backend) -> bool {
        self.backend.is_none_or(|only| only == backend)
    }

    /// Whether the library is C and C++ that needs nothing of any GPU toolkit.
    pub fn is_plain(&self) -> bool {
        self.sources.is_empty() && self.backend.is_none()
    }
}

#[cfg(feature = "cli")]
impl ListKey {
    pub fn name(self) -> &'static str {
        match self {
            Self::Archs => "archs",
            Self::Sets => "sets",
            Self::Require => "require",
            Self::DetectFallback => "detect-fallback",
        }
    }
}

impl<T> Located<T> {
    pub fn nowhere(value: T) -> Self {
        Self {
            value,
            location: None,
        }
    }

    /// Points `error` at this value.
    pub fn blame(&self, error: Error) -> Error {
        match &self.location {
            Some(location) => error.at(location),
            None => error,
        }
    }
}
