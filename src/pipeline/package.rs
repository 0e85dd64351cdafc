//! From a manifest and this machine to a plan, saying where the targets came from.

use std::collections::{BTreeMap, BTreeSet};

use std::rc::Rc;

use gpu_bundle::{Backend, Target};

use super::Session;
use super::machine::{NoMachine, OtherMachine, ThisMachine};
use super::surroundings::{fetch_folders, fetch_used, toolkits};
use crate::engine::Results;
use crate::fetch;
use crate::manifest::Manifest;
use crate::plan::{self, Configuration, Machine, Origin, Plan, Sources, TargetList};
use crate::support::error::{ErrorKind, Result};
use crate::support::event::Reporter;
use crate::support::text;
use crate::toolchain;

/// A plan, with all that it was made from.
pub struct PlannedPackage<'a> {
    pub machine: &'a ThisMachine,
    pub manifest: Rc<Manifest>,
    pub config: Configuration<'a>,
    pub sources: Sources,
    pub list: TargetList,
    pub plan: Plan,
    /// The optional backends that were left out for want of a compiler.
    pub missing_backends: Vec<Backend>,
}

impl<'a> PlannedPackage<'a> {
    pub fn new(
        machine: &'a ThisMachine,
        manifest: Rc<Manifest>,
        mut config: Configuration<'a>,
        reporter: &mut dyn Reporter,
    ) -> Result<Self> {
        config.fetch_folders = fetch_folders(&manifest, config.env)?;
        let mut sources = Sources::find(&manifest, &config)?;
        // A pattern may lead into a fetched source, whose files are known only once it is here.
        if fetch_used(&sources.variables, &manifest, config.env, reporter)? {
            sources = Sources::find(&manifest, &config)?;
        }
        let list = if config.platform.is_another_machine() {
            target_list(
                &manifest,
                &config,
                &sources,
                &OtherMachine::new(machine, &config.platform),
            )?
        } else {
            target_list(&manifest, &config, &sources, machine)?
        };
        config.toolkits = toolkits(&manifest, &list, machine, reporter);
        let plan = Plan::new(&manifest, &config, &sources, &list.targets)?;
        machine.report_detection(reporter);
        Ok(Self {
            machine,
            manifest,
            config,
            sources,
            list,
            plan,
            missing_backends: Vec::new(),
        })
    }

    /// Documentation must build whatever is missing, so a list that cannot be planned counts as
    /// empty.
    pub fn for_stub(
        machine: &'a ThisMachine,
        manifest: Rc<Manifest>,
        mut config: Configuration<'a>,
    ) -> Result<Self> {
        config.fetch_folders = fetch_folders(&manifest, config.env).unwrap_or_default();
        let sources = Sources::find(&manifest, &config)?;
        let with_plan = |list: TargetList| -> Result<(Plan, TargetList)> {
            Ok((
                Plan::new(&manifest, &config, &sources, &list.targets)?,
                list,
            ))
        };
        let (plan, list) = target_list(&manifest, &config, &sources, &NoMachine)
            .and_then(with_plan)
            .or_else(|_| with_plan(TargetList::default()))?;
        Ok(Self {
            machine,
            manifest,
            config,
            sources,
            list,
            plan,
            missing_backends: Vec::new(),
        })
    }

    pub fn has_work(&self) -> bool {
        !self.plan.backends_in_use().is_empty()
    }

    /// Fits the plan to this machine's compilers, announces it, and fetches what it needs.
    pub(super) fn prepare(
        &mut self,
        session: &Session<'_>,
        is_release: bool,
        reporter: &mut dyn Reporter,
    ) -> Result<()> {
        if !is_release {
            self.drop_missing_backends(reporter)?;
        }
        self.drop_unservable(session, reporter)?;
        self.announce(reporter);
        self.fetch(reporter)
    }

    pub fn fetch(&self, reporter: &mut dyn Reporter) -> Result<()> {
        fetch_used(
            &self.plan.variables,
            &self.manifest,
            self.config.env,
            reporter,
        )
        .map(drop)
    }

    /// A compiler would embed such a pointer as if it were the file.
    pub(super) fn refuse_lfs_pointers(&self, results: &Results) -> Result<()> {
        let files_read = || Ok(results.input_files()?.into_keys().collect());
        for source in &self.manifest.fetches {
            if let Some(folder) = self.plan.variables.fetched(&source.name) {
                fetch::refuse_lfs_pointers(source, folder, files_read)?;
            }
        }
        Ok(())
    }

    /// Leaves out each optional backend that is needed and has no compiler. A library may then turn
    /// to another backend, which may be missing too.
    fn drop_missing_backends(&mut self, reporter: &mut dyn Reporter) -> Result<()> {
        loop {
            let mut missing = self.backends_without_compiler().into_iter();
            let Some(backend) = missing.find(|backend| self.manifest.is_optional(*backend)) else {
                return Ok(());
            };
            let is_dropped = |target: &Target| target.backend() == backend;
            reporter.warn(format!(
                "no {} compiler was found, so `{}` is built without {}; `cargo gpu-build toolchain \
                 install` gets one",
                backend.name().to_uppercase(),
                self.plan.package,
                text::short_list(self.list.targets.iter().copied().filter(is_dropped))
            ));
            self.list.targets.retain(|target| !is_dropped(target));
            self.missing_backends.push(backend);
            self.plan_again()?;
        }
    }

    /// The backends that the plan needs and this machine has no compiler for.
    pub(super) fn backends_without_compiler(&self) -> Vec<Backend> {
        let is_missing = |backend: &Backend| {
            toolchain::candidates(*backend, &self.manifest.toolchains, self.config.env)
                .is_err_and(|error| error.kind() == ErrorKind::NoCompiler)
        };
        self.plan
            .backends_in_use()
            .into_iter()
            .filter(is_missing)
            .collect()
    }

    pub(super) fn plan_for(&self, targets: &BTreeSet<Target>) -> Result<Plan> {
        Plan::new(&self.manifest, &self.config, &self.sources, targets)
    }

    fn plan_again(&mut self) -> Result<()> {
        self.plan = self.plan_for(&self.list.targets)?;
        Ok(())
    }

    /// Leaves out each detected GPU that no compiler here can serve. It often only drives the
    /// display, and must not block the rest.
    fn drop_unservable(
        &mut self,
        session: &Session<'_>,
        reporter: &mut dyn Reporter,
    ) -> Result<()> {
        let mut unservable = Vec::new();
        for &target in self.list.detected.intersection(&self.list.targets) {
            let selected = session.toolchains.select(target.backend(), None, reporter);
            if let Err(error) =
                selected.and_then(|selected| selected.toolchain.check_target(target))
            {
                unservable.push((target, error));
            }
        }
        // If nothing would remain, the build itself gives the error.
        if unservable.is_empty() || unservable.len() == self.list.targets.len() {
            return Ok(());
        }
        for (target, error) in unservable {
            reporter.warn(format!(
                "the detected {target} is left out: {}",
                error.message()
            ));
            self.list.targets.remove(&target);
        }
        self.plan_again()
    }

    /// Says what is left out and why, and then which targets remain.
    pub fn announce(&self, reporter: &mut dyn Reporter) {
        let Self { plan, list, .. } = self;
        let package = &plan.package;
        for warning in list.warnings.iter().chain(&plan.warnings) {
            reporter.warn(warning.clone());
        }
        self.announce_narrowing(reporter);
        for (backend, feature) in &plan.switched_off {
            reporter.status(
                "Skipping",
                format!("{backend} for {package}: it takes {feature}"),
            );
        }
        for skipped in &plan.skipped {
            reporter.status("Skipping", skipped.clone());
        }
        let mut by_origin: BTreeMap<&Origin, Vec<Target>> = BTreeMap::new();
        for &target in &plan.targets {
            if let Some(origin) = list.origins.get(&target.backend()) {
                by_origin.entry(origin).or_default().push(target);
            }
        }
        for (origin, targets) in by_origin {
            reporter.status(
                "Targets",
                format!("{} for {package}, from {origin}", text::list(targets)),
            );
        }
    }

    fn announce_narrowing(&self, reporter: &mut dyn Reporter) {
        let Some(first) = self.list.narrowed.first() else {
            return;
        };
        let text = format!(
            "`{}` is not written for {}, so {} is left out",
            self.plan.package,
            first.backend(),
            text::list(&self.list.narrowed)
        );
        if self.plan.targets.is_empty() {
            let advice = r#"if its sources suit both, set `backends = ["hip", "cuda"]`"#;
            reporter.warn(format!("{text}, and its bundle is empty; {advice}"));
        } else {
            reporter.status("Narrowed", text);
        }
    }
}

fn target_list(
    manifest: &Manifest,
    config: &Configuration<'_>,
    sources: &Sources,
    machine: &dyn Machine,
) -> Result<TargetList> {
    let suited = sources.backends(manifest);
    let mut enabled = suited.clone();
    enabled.retain(|backend| config.unmet_feature(manifest, *backend).is_none());
    if enabled.is_empty() {
        return Ok(TargetList::default());
    }
    let mut list = plan::resolve(manifest, &enabled, config.env, machine)?;
    // What a feature leaves out is the user's own choice, and no cause for a warning.
    list.narrowed
        .retain(|target| !suited.contains(&target.backend()));
    Ok(list)
}
