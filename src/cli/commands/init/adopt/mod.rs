//! Sorts the GPU sources that a crate has already into modules and a library.

mod kinds;
mod patterns;
mod tree;

use std::collections::BTreeMap;
use std::path::{MAIN_SEPARATOR, Path, PathBuf};

use self::kinds::{Sorted, Survey};
use self::patterns::Unwanted;
pub use self::tree::Tree;
use self::tree::has_extension;
use crate::cli::args::SourceKind;
use crate::manifest::Manifest;
use crate::pipeline::{Session, ThisMachine};
use crate::support::error::Result;
use crate::support::event::Reporter;
use crate::support::text;

/// The folder that a manifest with no `sources` searches.
pub const KERNELS: &str = "kernels";

/// What the manifest must say.
#[derive(Default)]
pub struct Adopted {
    pub modules: Vec<String>,
    pub library: Vec<String>,
    pub include: Vec<String>,
    /// The sources that the patterns match.
    pub files: Vec<PathBuf>,
    /// The sources that other files include.
    pub parts: Vec<PathBuf>,
    /// The sources that define `main`.
    pub programs: Vec<PathBuf>,
    pub library_shares_device_code: bool,
    pub library_has_cu_files: bool,
    pub library_has_hip_files: bool,
}

/// What is known about the sources before any is read.
#[derive(Clone, Copy)]
pub struct Hints {
    /// Whether the crate's old script links the sources' objects. Rust may then launch any kernel by
    /// its symbol, so even a source with no host code belongs to the library.
    pub links_objects: bool,
    /// The user's choice for each source that may have host code.
    pub treat_as: Option<SourceKind>,
}

pub fn find(
    tree: &Tree,
    hints: Hints,
    manifest: &Manifest,
    machine: &ThisMachine,
    reporter: &mut dyn Reporter,
) -> Result<Adopted> {
    let parts = tree.included_sources();
    let mut sources = Vec::from_iter(tree.sources().filter(|path| !parts.contains(path)));
    let include = tree.include_folders();
    let mut programs = Vec::new();
    let mut sorted = Sorted {
        kinds: BTreeMap::from_iter(sources.iter().map(|path| (*path, SourceKind::Library))),
        shares_device_code: false,
    };
    if !sources.is_empty() {
        let survey = Survey {
            tree,
            root: &manifest.root,
            include: &include,
            hints,
            session: &Session::for_probes(machine, &manifest.toolchains)?,
        };
        programs = survey.programs(&sources)?;
        sources.retain(|path| !programs.contains(path));
        if !hints.links_objects {
            sorted = survey.sort(&sources, reporter)?;
        }
    }
    let (in_library, in_modules): (Vec<&Path>, Vec<&Path>) =
        (sources.iter()).partition(|path| sorted.kinds[*path] == SourceKind::Library);

    let folders = Vec::from_iter(tree.apart_with_sources());
    let files = Vec::from_iter(parts.iter().chain(&programs).copied());
    let not_in_library = Unwanted {
        files: [&files[..], &in_modules].concat(),
        folders: folders.clone(),
    };
    // A library's file is no module, whichever patterns match it.
    let (modules, left_out) = patterns::for_modules(&in_modules, Unwanted { files, folders });
    if !left_out.is_empty() {
        reporter.warn(format!(
            "{} cannot be adopted, since another module has the same name in Rust; rename it",
            text::short_list(left_out.iter().map(|path| path.display()))
        ));
    }
    let with_slashes = |path: &PathBuf| path.to_string_lossy().replace(MAIN_SEPARATOR, "/");
    let files = sources.iter().filter(|path| !left_out.contains(path));
    Ok(Adopted {
        modules,
        library: patterns::for_library(&in_library, &not_in_library),
        include: include.iter().map(with_slashes).collect(),
        files: files.map(PathBuf::from).collect(),
        parts: parts.into_iter().map(PathBuf::from).collect(),
        programs: programs.into_iter().map(PathBuf::from).collect(),
        library_shares_device_code: sorted.shares_device_code,
        library_has_cu_files: in_library.iter().any(|it| has_extension(it, &["cu"])),
        library_has_hip_files: in_library.iter().any(|it| has_extension(it, &["hip"])),
    })
}

/// Whether every source lies directly in `kernels/`.
pub fn are_beside_the_header<'a>(sources: impl IntoIterator<Item = &'a Path>) -> bool {
    (sources.into_iter()).all(|path| path.parent() == Some(Path::new(KERNELS)))
}

impl Adopted {
    /// Whether a build will find something to compile. If every source is included by another, the
    /// manifest gets no `sources` key, and the default pattern finds those in `kernels/`.
    pub fn has_kernels(&self) -> bool {
        !self.files.is_empty() || self.parts.iter().any(|path| path.starts_with(KERNELS))
    }

    /// Whether the manifest's default finds the same files.
    pub fn are_the_default(&self) -> bool {
        let is_in_kernels = |pattern: &String| Path::new(pattern).starts_with(KERNELS);
        self.files.is_empty()
            || (self.library.is_empty()
                && self.parts.is_empty()
                && !self.programs.iter().any(|path| path.starts_with(KERNELS))
                && self.modules.iter().all(is_in_kernels))
    }
}
