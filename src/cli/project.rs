//! Plans and builds a package without cargo, from the features on the command line.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use gpu_bundle::{Backend, Gpu};

use super::Stop;
use super::cargo::{Cargo, Package, Script};
use super::invocation::Invocation;
use super::output::Terminal;
use super::output::results::ResultsFolder;
use crate::manifest::Manifest;
use crate::pipeline::{Built, Options, PlannedPackage, goals, handover};
use crate::plan::{
    Configuration, Plan, TargetList, UnsetVariables, is_only_for_scripts, overrides,
};
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;
use crate::support::text;

/// A member of the workspace, read and planned.
pub struct Project<'a> {
    pub package: &'a Package,
    pub planned: PlannedPackage<'a>,
    pub invocation: &'a Invocation<'a>,
}

/// The values that a package's build script gives to `${NAME}`.
type ScriptVariables = BTreeMap<String, String>;

impl<'a> Project<'a> {
    /// A variable that is not set is left as written, so the plan can be looked at but perhaps not
    /// built.
    pub fn load(
        invocation: &'a Invocation<'a>,
        package: &'a Package,
        terminal: &mut Terminal,
    ) -> Result<Self> {
        Self::load_with(invocation, package, |_| {}, terminal)
    }

    fn load_with(
        invocation: &'a Invocation<'a>,
        package: &'a Package,
        adjust: impl FnOnce(&mut Configuration<'_>),
        terminal: &mut Terminal,
    ) -> Result<Self> {
        terminal.learn_packages(invocation.workspace()?);
        let manifest = Manifest::load(&package.manifest_path)?;
        let mut config = Configuration::new(
            invocation.env(),
            package.enabled_features(&invocation.options.cargo.features),
            invocation.platform(manifest.needs_platform())?,
        );
        config.unset_variables = UnsetVariables::AreLeftAsWritten;
        config.tuning = invocation.tuning.clone();
        adjust(&mut config);
        let planned =
            PlannedPackage::new(&invocation.machine, Rc::new(manifest), config, terminal)?;
        Ok(Self {
            package,
            planned,
            invocation,
        })
    }

    /// Plans, and says what could not be resolved.
    pub fn load_to_show(
        invocation: &'a Invocation<'a>,
        package: &'a Package,
        terminal: &mut Terminal,
    ) -> Result<Self> {
        let project = Self::load_with_known_variables(invocation, package, terminal)?;
        project.planned.announce(terminal);
        project.warn_of_unknowns(terminal);
        Ok(project)
    }

    /// Plans with the build script's variables too, if cargo can run that script.
    pub fn load_with_known_variables(
        invocation: &'a Invocation<'a>,
        package: &'a Package,
        terminal: &mut Terminal,
    ) -> Result<Self> {
        let project = Self::load(invocation, package, terminal)?;
        if !project.may_use_script_variables() {
            return Ok(project);
        }
        match project.run_script(terminal) {
            Ok(variables) => {
                project.plan_with(variables, UnsetVariables::AreLeftAsWritten, terminal)
            }
            Err(Stop::Error(error)) => Err(error),
            // Cargo has said why it failed, and what is known can still be shown.
            Err(Stop::Status(_)) => Ok(project),
        }
    }

    pub fn warn_of_unknowns(&self, terminal: &mut Terminal) {
        let plan = self.plan();
        for name in plan.variables.unset() {
            terminal.warn(format!(
                "`${{{name}}}` is not set here, so it is left as written"
            ));
        }
        let backends: BTreeSet<Backend> =
            plan.targets.iter().map(|target| target.backend()).collect();
        let has_condition = self
            .manifest()
            .rules
            .iter()
            .any(|rule| !rule.toolkit.is_empty());
        for backend in backends {
            if has_condition && !plan.toolkits.contains_key(&backend) {
                terminal.warn(format!(
                    "there is no {backend} compiler here, so the rules that test its `toolkit` \
                     version are left out"
                ));
            }
        }
    }

    /// Plans with every variable set.
    pub fn load_to_build(
        invocation: &'a Invocation<'a>,
        package: &'a Package,
        terminal: &mut Terminal,
    ) -> Result<Self, Stop> {
        let project = Self::load(invocation, package, terminal)?;
        if invocation.is_stub() {
            return Ok(project);
        }
        let must_run_script = project.may_use_script_variables();
        project.with_all_variables(must_run_script, terminal)
    }

    /// The same, with each library planned for every backend that it could have.
    pub fn load_to_bind(
        invocation: &'a Invocation<'a>,
        package: &'a Package,
        terminal: &mut Terminal,
    ) -> Result<Self, Stop> {
        let adjust = |config: &mut Configuration<'_>| config.has_every_backend = true;
        let project = Self::load_with(invocation, package, adjust, terminal)?;
        let must_run_script = project.may_use_script_variables();
        project.with_all_variables(must_run_script, terminal)
    }

    /// A release must be what cargo builds, so a script with code of its own always runs first. That
    /// code may write headers or sources.
    pub fn load_to_release(
        invocation: &'a Invocation<'a>,
        package: &'a Package,
        terminal: &mut Terminal,
    ) -> Result<Self, Stop> {
        let project = Self::load(invocation, package, terminal)?;
        let has_own_code = package.script == Script::Ours && package.has_own_script_code();
        let must_run_script = has_own_code || project.may_use_script_variables();
        project.with_all_variables(must_run_script, terminal)
    }

    /// Whether the plan uses a variable that the package's build script may know better.
    fn may_use_script_variables(&self) -> bool {
        let is_set_here = |name: &str| self.invocation.env().get(name).is_some();
        let may_be_the_scripts = |name: &str| {
            (is_only_for_scripts(name) && !is_set_here(name)) || self.package.has_own_script_code()
        };
        self.package.script == Script::Ours && self.plan().variables.names().any(may_be_the_scripts)
    }

    /// Fails at the first variable that is still not set.
    fn with_all_variables(
        self,
        must_run_script: bool,
        terminal: &mut Terminal,
    ) -> Result<Self, Stop> {
        let variables = if must_run_script {
            self.run_script(terminal)?
        } else if self.plan().variables.are_all_set() {
            return Ok(self);
        } else {
            ScriptVariables::new()
        };
        Ok(self.plan_with(variables, UnsetVariables::AreErrors, terminal)?)
    }

    fn run_script(&self, terminal: &mut Terminal) -> Result<ScriptVariables, Stop> {
        let env = self.invocation.env();
        let is_set_here = |name: &str| env.get(name).is_some();
        let cargo = Cargo::new(self.invocation, terminal)?;
        let mut variables = cargo.script_variables(self.package, terminal)?;
        for (name, value) in &variables {
            if handover::steers_compilers(name) && env.get(name).unwrap_or_default() != value {
                let message = format!(
                    "the build script of `{}` sets {name}, which does not reach this command",
                    self.package.name
                );
                return Err(Error::input(message)
                    .help(format!(
                        "move that setting into the manifest, or set {name} here too"
                    ))
                    .into());
            }
        }
        // The user's own value stands in for cargo's.
        variables.retain(|name, _| !is_only_for_scripts(name) || !is_set_here(name));
        Ok(variables)
    }

    fn plan_with(
        self,
        script_variables: ScriptVariables,
        unset_variables: UnsetVariables,
        terminal: &mut Terminal,
    ) -> Result<Self> {
        let config = Configuration {
            script_variables,
            unset_variables,
            ..self.planned.config
        };
        let (machine, manifest) = (self.planned.machine, self.planned.manifest);
        Ok(Self {
            planned: PlannedPackage::new(machine, manifest, config, terminal)?,
            ..self
        })
    }

    pub fn plan(&self) -> &Plan {
        &self.planned.plan
    }

    pub fn manifest(&self) -> &Manifest {
        &self.planned.manifest
    }

    /// Runs one of the pipeline's [`goals`].
    pub fn run<T>(
        &self,
        goal: impl FnOnce(&PlannedPackage<'a>, &Options, &mut dyn Reporter) -> Result<T>,
        terminal: &mut Terminal,
    ) -> Result<T> {
        let result = goal(&self.planned, &self.invocation.build_options()?, terminal);
        terminal.clear_progress();
        result
    }

    /// Builds the bundle and the archives, or a stub if the environment asks for one.
    pub fn build(&self, terminal: &mut Terminal) -> Result<Built> {
        if self.invocation.is_stub() {
            return goals::stub(&self.planned, terminal);
        }
        self.run(
            |package, options, reporter| goals::build(&[package], options, reporter)?.remove(0),
            terminal,
        )
    }

    /// Writes a build's files under `target/gpu`.
    pub fn write_results(&self, built: Built, terminal: &mut Terminal) -> Result<()> {
        let libraries = built.libraries.into_iter().map(|it| (it.file, it.archive));
        let folder = self.results_folder(self.invocation.profile())?;
        folder.write(
            &built.bundle,
            &built.compiled,
            libraries.collect(),
            terminal,
        )
    }

    pub fn results_folder(&self, profile: &str) -> Result<ResultsFolder> {
        Ok(ResultsFolder::new(
            &self.invocation.profile_folder(profile)?,
            &self.package.name,
            None,
        ))
    }

    /// The manifest's `require`, but for a backend that a feature or `--backend` has switched off.
    pub fn required_gpus(&self) -> Vec<Gpu> {
        self.listed_in_require()
            .filter(|gpu| self.is_switched_on(gpu.backend()))
            .collect()
    }

    pub fn warn_of_unchecked_gpus(&self, terminal: &mut Terminal) {
        let unchecked = text::list(
            self.listed_in_require()
                .filter(|gpu| !self.is_switched_on(gpu.backend())),
        );
        if !unchecked.is_empty() {
            terminal.warn(format!(
                "`require` is not checked for {unchecked}, whose backend is switched off"
            ));
        }
    }

    fn listed_in_require(&self) -> impl Iterator<Item = Gpu> {
        self.manifest().lists.require.iter().flatten().copied()
    }

    fn is_switched_on(&self, backend: Backend) -> bool {
        let config = &self.planned.config;
        let only: Option<Backend> = config
            .env
            .get(overrides::BACKEND)
            .and_then(|name| name.parse().ok());
        config.unmet_feature(self.manifest(), backend).is_none()
            && only.is_none_or(|only| only == backend)
    }
}

/// The list that the command line and the environment give, with no package.
pub fn list_without_package(invocation: &Invocation<'_>) -> Result<TargetList> {
    crate::plan::resolve(
        &Manifest::default(),
        None,
        Backend::ALL,
        invocation.env(),
        &invocation.machine,
    )
}

pub fn nothing_to_build() -> Error {
    Error::input("there is nothing to build: no target is left for any source").help(
        "`cargo gpu-build --dry-run` shows why; check the list, `backends`, `--backend` and the \
         features",
    )
}
