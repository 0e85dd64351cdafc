//! The plan: which source is compiled for which target with which settings, and why any pair is
//! left out.
//!
//! Planning reads folders and files. It starts no process and writes nothing.

mod configuration;
#[cfg(feature = "cmake")]
#[cfg_attr(not(feature = "cli"), allow(dead_code))]
pub mod coverage;
mod host;
mod library;
#[cfg(feature = "cli")]
pub mod limits;
mod linking;
mod precompiled;
mod rules;
mod search;
mod sets;
mod settings;
mod shared_ptx;
mod sources;
mod target_list;
#[cfg(test)]
mod tests;
mod tuning;
mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gpu_bundle::{Backend, Target, Version};

pub use self::configuration::{Configuration, Platform, UnsetVariables};
pub use self::host::Alternative;
pub use self::library::{Language, LibraryPlan, LibrarySource};
pub use self::linking::{DeviceLinking, Link, LinkedLibrary};
use self::rules::{EnabledRule, Rules};
pub use self::sets::expand_sets;
pub use self::settings::Settings;
#[cfg(feature = "cli")]
pub use self::shared_ptx::can_share_ptx;
pub use self::sources::Sources;
pub use self::target_list::{Machine, Origin, TargetList, resolve};
pub use self::tuning::Tuning;
pub use self::variables::{VariableValues, is_only_for_scripts};
#[cfg(feature = "cli")]
pub use self::{configuration::feature_key, target_list::overrides};
use crate::manifest::{FeatureTest, Fetch, Manifest, Pin};
use crate::support::error::Result;
use crate::support::text;
use crate::targets::ptx_of;

#[derive(Debug, Default)]
pub struct Plan {
    pub package: String,
    pub root: PathBuf,
    pub targets: Vec<Target>,
    /// Whether another build system compiles for the targets, so that the plan has no source.
    pub only_lists_targets: bool,
    pub modules: Vec<Module>,
    pub libraries: Vec<LibraryPlan>,
    /// The file of bindings, relative to the package.
    pub bindings: Option<PathBuf>,
    /// The headers that the key `precompile` names.
    pub precompiled: Vec<PathBuf>,
    /// The cfgs that rules can set, and whether they do.
    pub cfgs: BTreeMap<String, bool>,
    pub variables: VariableValues,
    /// The commit or hash of each fetched source that is used.
    pub pins: BTreeMap<String, String>,
    /// The toolkit versions that the rules' conditions were compared with.
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    pub toolkits: BTreeMap<Backend, Version>,
    /// The backends that the sources suit and that a feature keeps from building.
    pub switched_off: BTreeMap<Backend, FeatureTest>,
    /// What is left out for a reason that needs no warning, as a sentence for each.
    pub skipped: Vec<String>,
    /// The listed targets that rules rule out for this toolkit's version, each with the reason.
    pub unsuited_to_toolkit: Vec<(Target, String)>,
    /// The backends that a library could have been built for, but that lost to another.
    passed_over: BTreeSet<Backend>,
    pub warnings: Vec<String>,
}

#[derive(Debug)]
pub struct Module {
    pub name: String,
    pub row: Row,
}

/// What becomes of one module, or of one source of a library, on each target.
#[derive(Debug, Default)]
pub struct Row {
    pub units: Vec<Unit>,
    pub gaps: Vec<Gap>,
}

/// One source compiled for one target.
#[derive(Clone, Debug)]
pub struct Unit {
    /// Relative to the package, unless the manifest gives an absolute path.
    pub source: Arc<Path>,
    pub target: Target,
    /// The listed target that this unit serves. It differs from `target` where a rule has
    /// `ptx = true`.
    pub listed: Target,
    pub settings: Arc<Settings>,
    /// Under `share-ptx`, the source's other targets that may have the same PTX, in ascending order.
    pub ptx_peers: Vec<Target>,
}

/// A target for which a source is not compiled.
#[derive(Debug)]
pub struct Gap {
    pub target: Target,
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    pub reason: String,
}

impl Plan {
    /// What the jobs of another build system's command need of a plan. They run in `folder`.
    #[cfg(feature = "cmake")]
    pub fn without_sources(&self, folder: &Path) -> Self {
        Self {
            package: self.package.clone(),
            precompiled: self.precompiled.clone(),
            root: folder.to_owned(),
            ..Self::default()
        }
    }

    pub fn new(
        manifest: &Manifest,
        config: &Configuration<'_>,
        sources: &Sources,
        targets: &BTreeSet<Target>,
    ) -> Result<Self> {
        let mut plan = Self {
            package: manifest.package.clone(),
            root: manifest.root.clone(),
            targets: targets.iter().copied().collect(),
            only_lists_targets: manifest.only_lists_targets(),
            toolkits: config.toolkits.clone(),
            bindings: manifest.bindings.clone(),
            ..Self::default()
        };
        let mut rules = Rules::new(manifest, config, sources);
        for (name, files) in &sources.modules {
            let row = rules.row(files, &plan.targets, None)?;
            plan.modules.push(Module {
                name: name.clone(),
                row,
            });
        }
        for (library, files) in manifest.libraries.iter().zip(&sources.libraries) {
            if config.passes(library.feature.as_ref()) {
                library::add(library, files, &mut rules, &mut plan)?;
            }
        }
        for backend in sources.backends(manifest) {
            if let Some(test) = config.unmet_feature(manifest, backend) {
                plan.switched_off.insert(backend, test.clone());
            }
        }
        plan.drop_targets_by_toolkit(&rules);
        plan.precompiled = precompiled::headers(&plan.targets, &mut rules)?;
        plan.cfgs = rules.cfgs;
        plan.variables = rules.variables;
        for Fetch { name, pin, .. } in &manifest.fetches {
            if plan.variables.names().any(|used| used == name) {
                let (Pin::Commit(hash) | Pin::Sha256(hash)) = pin;
                plan.pins.insert(name.clone(), hash.clone());
            }
        }
        plan.drop_passed_over_backends();
        plan.warn_of_unbuilt_targets();
        plan.warn_of_missing_ptx(&rules.enabled);
        config.tuning.narrow(&mut plan)?;
        Ok(plan)
    }

    /// A rule may choose the list by the toolkit's version. The package must not claim to serve what
    /// that rule leaves out, and nothing is amiss while other targets remain.
    fn drop_targets_by_toolkit(&mut self, rules: &Rules<'_>) {
        let exclusion = |target: &Target| Some((*target, rules.exclusion_by_toolkit(*target)?));
        let mut unsuited = Vec::from_iter(self.targets.iter().filter_map(exclusion));
        unsuited.retain(|(target, _)| self.units().all(|unit| unit.listed != *target));
        if unsuited.len() < self.targets.len() {
            (self.targets).retain(|target| unsuited.iter().all(|(it, _)| it != target));
            self.unsuited_to_toolkit = unsuited;
        }
    }

    /// Removes the targets of optional backends that no source ended up using, so that the package
    /// does not claim to serve them.
    fn drop_passed_over_backends(&mut self) {
        let unused = &self.passed_over - &self.backends_in_use();
        self.targets
            .retain(|target| !unused.contains(&target.backend()));
    }

    /// Warns of listed targets that get no image. A package whose sources are all switched off is
    /// meant to have none.
    fn warn_of_unbuilt_targets(&mut self) {
        let built: BTreeSet<Target> = self.units().map(|unit| unit.target).collect();
        let is_built = |listed: &Target| {
            built.contains(listed)
                || ptx_of(*listed).is_some_and(|ptx| built.contains(&ptx))
                || rules::members_of(*listed)
                    .iter()
                    .any(|member| built.contains(member))
        };
        let unbuilt = text::list(self.targets.iter().filter(|target| !is_built(target)));
        if !unbuilt.is_empty() && (!self.modules.is_empty() || !built.is_empty()) {
            self.warnings.push(format!(
                "`{}` has no image for {unbuilt}: every source is left out, and `--dry-run` \
                 shows why",
                self.package
            ));
        }
    }

    /// Warns if a rule allows only PTX and the list has none. The program would otherwise find that
    /// out only when it runs.
    fn warn_of_missing_ptx(&mut self, rules: &[EnabledRule<'_>]) {
        let ptx: Vec<Target> = self.targets.iter().copied().filter_map(ptx_of).collect();
        let wants_ptx = |rule: &EnabledRule<'_>| {
            let allows = |target: &Target| rule.allows(&[*target]);
            ptx.iter().any(allows) && !self.targets.iter().any(allows)
        };
        if !self.modules.is_empty()
            && self.module_units().next().is_none()
            && rules.iter().any(wants_ptx)
        {
            self.warnings.push(format!(
                "no module of `{}` has an image, since a rule allows only PTX and the list has no \
                 `compute_` target; in that rule, write `ptx = true` in place of `only`",
                self.package
            ));
        }
    }

    #[cfg(feature = "cli")]
    pub fn has_work(&self) -> bool {
        !self.only_lists_targets && !self.backends_in_use().is_empty() || !self.libraries.is_empty()
    }

    /// The backends whose compilers a build needs.
    pub fn backends_in_use(&self) -> BTreeSet<Backend> {
        if self.only_lists_targets {
            return self.targets.iter().map(|target| target.backend()).collect();
        }
        let of_modules = self.module_units().map(|unit| unit.target.backend());
        of_modules
            .chain(self.libraries.iter().flat_map(|library| library.backend))
            .collect()
    }

    /// Every compilation of device code, for modules and libraries alike.
    pub fn units(&self) -> impl Iterator<Item = &Unit> {
        self.module_units()
            .chain(self.libraries.iter().flat_map(LibraryPlan::units))
    }

    /// The settings of every compilation, of device code and of host code, with no repeats.
    pub fn all_settings(&self) -> Vec<(Option<Backend>, &Settings)> {
        let of_units = self
            .units()
            .map(|unit| (Some(unit.target.backend()), &*unit.settings));
        let of_hosts = self.libraries.iter().flat_map(|library| {
            let sources = library.built_sources().chain(&library.plain_sources);
            sources.map(|source| (library.backend, &source.host_settings))
        });
        let mut distinct = Vec::new();
        for settings in of_units.chain(of_hosts) {
            if !distinct.contains(&settings) {
                distinct.push(settings);
            }
        }
        distinct
    }

    /// Every source that is compiled.
    pub fn source_paths(&self) -> BTreeSet<&Path> {
        let plain = self.libraries.iter().flat_map(|each| &each.plain_sources);
        let of_units = self.units().map(|unit| &*unit.source);
        of_units.chain(plain.map(|source| &*source.path)).collect()
    }

    pub fn module_units(&self) -> impl Iterator<Item = &Unit> {
        self.modules.iter().flat_map(|module| &module.row.units)
    }

    /// The listed targets, and those that `generic = false` and `ptx = true` put in their place.
    pub fn all_targets(&self) -> BTreeSet<Target> {
        let compiled = self.units().map(|unit| unit.target);
        compiled.chain(self.targets.iter().copied()).collect()
    }
}
