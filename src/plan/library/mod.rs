//! The plan of a library: what is compiled, with which settings, and what is linked.

mod backend;
mod plain;
mod planner;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use gpu_bundle::{Backend, Target};

pub use self::backend::add;
use super::host::Alternative;
use super::rules::Rules;
use super::settings::{expand_all, whole_values};
use super::{DeviceLinking, Link, Row, Settings, Unit, linking};
use crate::manifest::{Library, Located, Runtime};
use crate::support::error::Result;

#[derive(Debug)]
pub struct LibraryPlan {
    pub name: String,
    /// `None` for a library of plain C and C++, which needs no GPU toolkit.
    pub backend: Option<Backend>,
    pub runtime: Option<Runtime>,
    pub link: Vec<Link>,
    pub host_flags: Vec<String>,
    /// The `host_flags` that are one variable's whole value. Each may hold several flags.
    pub host_flag_lists: BTreeSet<String>,
    /// The device variables and kernels that stay public.
    pub export: Vec<glob::Pattern>,
    /// Whether a rule may give the library other symbols in another build.
    pub depends_on_rules: bool,
    /// What the keys `rdc` and `lto` ask for.
    pub linking_by_keys: DeviceLinking,
    /// A vendor's flag can ask for more than the keys do, so the pipeline sets this when it reads the
    /// flags of the final plan.
    linking: DeviceLinking,
    /// The settings that come before any rule.
    base_settings: Settings,
    pub sources: Vec<LibrarySource>,
    /// The C and C++ files that are built, which have no device code.
    pub plain_sources: Vec<LibrarySource>,
    /// The fallbacks that are not built, and that a package with bindings compares with its sources.
    pub unused_fallbacks: Vec<UnusedFallback>,
    /// The library's targets and rules, which a program can query at run time.
    pub record: gpu_bundle::Library,
}

#[derive(Debug)]
pub struct UnusedFallback {
    pub files: Vec<LibrarySource>,
    /// The built sources that the files would replace.
    pub replaced: Vec<Arc<Path>>,
    /// Whether the rule has a `cfg`.
    pub has_cfg: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Language {
    /// CUDA or HIP.
    Gpu,
    C,
    Cpp,
}

#[derive(Debug)]
pub struct LibrarySource {
    pub path: Arc<Path>,
    pub row: Row,
    pub host_settings: Settings,
    pub host_alternatives: Vec<Alternative>,
    /// The targets whose kernels may differ from the host's, since a rule's `host` key says so.
    pub excused_targets: BTreeSet<Target>,
    pub language: Language,
    pub is_fallback: bool,
}

impl LibraryPlan {
    fn without_sources(
        library: &Library,
        backend: Option<Backend>,
        links: &[&Located<String>],
        rules: &mut Rules<'_>,
    ) -> Result<Self> {
        let (flags, config) = (&library.host_flags, rules.config);
        let lists = whole_values(flags, config, &mut rules.variables)?;
        Ok(Self {
            name: library.name.clone(),
            backend,
            runtime: linking::runtime(library, rules)?,
            link: linking::links(links, rules)?,
            host_flags: expand_all(flags, config, &mut rules.variables)?,
            host_flag_lists: lists.into_iter().collect(),
            export: library.export.clone(),
            depends_on_rules: false,
            linking_by_keys: DeviceLinking::of_keys(library),
            linking: DeviceLinking::of_keys(library),
            base_settings: rules.base_settings(backend, Some(library))?,
            sources: Vec::new(),
            plain_sources: Vec::new(),
            unused_fallbacks: Vec::new(),
            record: gpu_bundle::Library::new(Default::default()),
        })
    }

    pub fn is_relocatable(&self) -> bool {
        self.linking != DeviceLinking::None
    }

    pub fn has_lto(&self) -> bool {
        self.linking == DeviceLinking::Optimised
    }

    pub fn set_linking(&mut self, linking: DeviceLinking) {
        self.linking = linking;
        // The link makes the machine code from each target's own IR, so no PTX is shared.
        if self.has_lto() {
            for unit in self.sources.iter_mut().flat_map(|it| &mut it.row.units) {
                unit.ptx_peers.clear();
            }
        }
    }

    /// A library that stands for one command of another build system.
    #[cfg(feature = "cmake")]
    pub fn of_one_source(
        name: String,
        backend: Backend,
        source: &Path,
        targets: &BTreeSet<Target>,
        settings: Settings,
    ) -> Self {
        let path: Arc<Path> = source.into();
        let shared = Arc::new(settings.clone());
        let units = targets.iter().map(|&target| Unit {
            source: path.clone(),
            target,
            listed: target,
            settings: shared.clone(),
            ptx_peers: Vec::new(),
        });
        let source = LibrarySource {
            row: Row {
                units: units.collect(),
                gaps: Vec::new(),
            },
            path,
            host_settings: settings.clone(),
            host_alternatives: Vec::new(),
            excused_targets: BTreeSet::new(),
            language: Language::Gpu,
            is_fallback: false,
        };
        Self {
            name,
            backend: Some(backend),
            runtime: None,
            link: Vec::new(),
            host_flags: Vec::new(),
            host_flag_lists: BTreeSet::new(),
            export: Vec::new(),
            depends_on_rules: false,
            linking_by_keys: DeviceLinking::None,
            linking: DeviceLinking::None,
            base_settings: settings,
            sources: vec![source],
            plain_sources: Vec::new(),
            unused_fallbacks: Vec::new(),
            record: gpu_bundle::Library::new(targets.iter().copied().collect()),
        }
    }

    pub fn units(&self) -> impl Iterator<Item = &Unit> {
        self.sources.iter().flat_map(|source| &source.row.units)
    }

    /// The settings for linking `units`. If the units all have the same flags, their settings are
    /// used. Otherwise the library's own are.
    pub fn common_settings<'s>(
        &'s self,
        mut units: impl Iterator<Item = &'s Unit>,
    ) -> &'s Settings {
        match units.next() {
            Some(first) if units.all(|unit| unit.settings.flags == first.settings.flags) => {
                &first.settings
            }
            _ => &self.base_settings,
        }
    }

    /// The sources that go into the archive.
    pub fn built_sources(&self) -> impl Iterator<Item = &LibrarySource> {
        self.sources.iter().filter(|source| source.is_built())
    }

    /// The same with the plain C and C++ files.
    pub fn all_built_sources(&self) -> impl Iterator<Item = &LibrarySource> {
        self.built_sources().chain(&self.plain_sources)
    }
}

impl LibrarySource {
    fn is_built(&self) -> bool {
        !self.row.units.is_empty()
    }

    pub fn targets(&self) -> BTreeSet<Target> {
        self.row.units.iter().map(|unit| unit.target).collect()
    }

    /// Whether the host and every target have the same settings, so that one command serves all.
    pub fn is_uniform(&self) -> bool {
        self.row
            .units
            .iter()
            .all(|unit| *unit.settings == self.host_settings)
    }
}
