//! Plans and builds a package without cargo, from the features on the command line.

use std::collections::BTreeSet;
use std::rc::Rc;

use gpu_bundle::{Backend, Gpu};

use super::Stop;
use super::cargo::{Cargo, Package, Script};
use super::invocation::Invocation;
use super::output::Terminal;
use super::output::results::{self, ResultsFolder};
use crate::manifest::Manifest;
use crate::pipeline::{self, Outputs, PlannedPackage, handover};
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
    invocation: &'a Invocation<'a>,
}

impl<'a> Project<'a> {
    /// A variable that is not set is left as written, so the plan can be looked at but perhaps not
    /// built.
    pub fn load(
        invocation: &'a Invocation<'a>,
        package: &'a Package,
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
        let mut project = Self::load(invocation, package, terminal)?;
        match project.ask_script(terminal) {
            Err(Stop::Error(error)) => return Err(error),
            // Cargo has said why it failed, and what is known can still be shown.
            Err(Stop::Status(_)) | Ok(()) => {}
        }
        let plan = project.plan();
        project.planned.announce(terminal);
        for name in plan.variables.unset() {
            terminal.warn(format!(
                "`${{{name}}}` is not set here, so it is left as written"
            ));
        }
        let backends: BTreeSet<Backend> =
            plan.targets.iter().map(|target| target.backend()).collect();
        let has_condition = project
            .manifest()
            .rules
            .iter()
            .any(|rule| !rule.toolkit.is_empty());
        for backend in backends {
            if has_condition && !plan.toolkits.contains_key(&backend) {
                terminal.warn(format!(
                    "there is no {backend} compiler here, so no rule with `toolkit` holds for it"
                ));
            }
        }
        Ok(project)
    }

    /// Plans with every variable set.
    pub fn load_to_build(
        invocation: &'a Invocation<'a>,
        package: &'a Package,
        terminal: &mut Terminal,
    ) -> Result<Self, Stop> {
        let mut project = Self::load(invocation, package, terminal)?;
        if !invocation.is_stub() {
            project.ask_script(terminal)?;
            project.require_variables(terminal)?;
        }
        Ok(project)
    }

    /// A release must be what cargo builds, so a script with code of its own always runs first. It
    /// may write headers or sources.
    pub fn load_to_release(
        invocation: &'a Invocation<'a>,
        package: &'a Package,
        terminal: &mut Terminal,
    ) -> Result<Self, Stop> {
        if package.script != Script::Ours || !package.has_own_script_code() {
            return Self::load_to_build(invocation, package, terminal);
        }
        let mut project = Self::load(invocation, package, terminal)?;
        project.run_script(terminal)?;
        project.require_variables(terminal)?;
        Ok(project)
    }

    /// Plans again with the variables that only the package's build script knows, if it may know
    /// any.
    fn ask_script(&mut self, terminal: &mut Terminal) -> Result<(), Stop> {
        let variables = &self.plan().variables;
        let is_set_here = |name: &str| self.invocation.env().get(name).is_some();
        let may_be_the_scripts = |name: &str| {
            (is_only_for_scripts(name) && !is_set_here(name)) || self.package.has_own_script_code()
        };
        if self.package.script != Script::Ours || !variables.names().any(may_be_the_scripts) {
            return Ok(());
        }
        self.run_script(terminal)
    }

    fn run_script(&mut self, terminal: &mut Terminal) -> Result<(), Stop> {
        let env = self.invocation.env();
        let is_set_here = |name: &str| env.get(name).is_some();
        let cargo = Cargo::new(self.invocation, terminal)?;
        let mut config = self.planned.config.clone();
        config.script_variables = cargo.script_variables(self.package, terminal)?;
        for (name, value) in &config.script_variables {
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
        config
            .script_variables
            .retain(|name, _| !is_only_for_scripts(name) || !is_set_here(name));
        Ok(self.plan_with(config, terminal)?)
    }

    fn plan_with(&mut self, config: Configuration<'a>, terminal: &mut Terminal) -> Result<()> {
        let manifest = self.planned.manifest.clone();
        self.planned = PlannedPackage::new(self.planned.machine, manifest, config, terminal)?;
        Ok(())
    }

    pub fn plan(&self) -> &Plan {
        &self.planned.plan
    }

    pub fn manifest(&self) -> &Manifest {
        &self.planned.manifest
    }

    /// Fails at the first variable that is still not set.
    fn require_variables(&mut self, terminal: &mut Terminal) -> Result<()> {
        if self.plan().variables.are_all_set() {
            return Ok(());
        }
        let mut config = self.planned.config.clone();
        config.unset_variables = UnsetVariables::AreErrors;
        self.plan_with(config, terminal)
    }

    pub fn build(
        &mut self,
        options: &pipeline::Options,
        terminal: &mut Terminal,
    ) -> Result<Outputs> {
        if !self.invocation.is_stub() {
            self.require_variables(terminal)?;
        }
        let outputs = pipeline::run(&mut self.planned, options, terminal);
        terminal.clear_progress();
        outputs
    }

    /// Builds, and writes the results under `target/gpu`.
    pub fn build_into_target(&mut self, terminal: &mut Terminal) -> Result<()> {
        let outputs = self.build(&self.invocation.build_options()?, terminal)?;
        self.write_results(outputs, terminal)
    }

    pub fn write_results(&self, outputs: Outputs, terminal: &mut Terminal) -> Result<()> {
        let libraries = outputs
            .libraries
            .into_iter()
            .map(|library| results::Library {
                name: library.name,
                backend: library.backend,
                file_name: library.file_name,
                archive: library.archive,
            });
        let folder = self.results_folder(self.invocation.profile())?;
        folder.write(
            &outputs.bundle,
            &outputs.compiled,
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
