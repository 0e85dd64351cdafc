//! Asks the toolchains for the jobs of a plan, and keeps track of which file will be what.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::rc::Rc;

use gpu_bundle::{Backend, Target};

use super::library::LibraryJobs;
use super::prebuilt::Fit;
use super::resolve::Resolved;
use super::{Container, Goal, Session, Shard};
use crate::engine::Batch;
use crate::job::{Artifact, JobId, Jobs, Note};
use crate::manifest::Manifest;
use crate::plan::{LibraryPlan, Plan, Platform, Row, Unit};
use crate::support::error::{Error, ErrorKind, Result};
use crate::support::event::Reporter;
use crate::support::text;
use crate::toolchain::emulation::TextFiles;
use crate::toolchain::{HostTools, Selected, functions};

pub struct PackageJobs<'a> {
    /// The engine takes these once all have been added.
    jobs: Jobs,
    /// Sorted by module, and then by target.
    pub images: Vec<ModuleImage>,
    pub emulated: Vec<EmulatedModule>,
    pub containers: Vec<Container<Artifact>>,
    pub libraries: Vec<LibraryJobs<'a>>,
    /// The file of each library source's functions, by the library's position in the plan and the
    /// source's path.
    pub functions: BTreeMap<(usize, &'a Path), Artifact>,
    /// The toolchains that the jobs use.
    pub toolchains: Vec<Rc<Selected>>,
    plan: &'a Plan,
    manifest: &'a Manifest,
    platform: &'a Platform,
    session: &'a Session<'a>,
}

pub struct ModuleImage {
    /// A position in the plan's modules.
    pub module: usize,
    pub target: Target,
    pub file: Artifact,
}

pub struct EmulatedModule {
    /// A position in the plan's modules.
    pub module: usize,
    pub target: Target,
    pub files: TextFiles,
}

impl<'a> PackageJobs<'a> {
    /// Makes the jobs that a goal needs, and returns them as a batch for the engine.
    pub fn gather(
        resolved: &'a Resolved<'_>,
        session: &'a Session<'a>,
        reporter: &mut dyn Reporter,
    ) -> Result<(Self, Batch<'a>)> {
        let Resolved { package, goal, .. } = resolved;
        let mut gathered = Self {
            jobs: Jobs::default(),
            images: Vec::new(),
            emulated: Vec::new(),
            containers: Vec::new(),
            libraries: Vec::new(),
            functions: BTreeMap::new(),
            toolchains: Vec::new(),
            plan: &package.plan,
            manifest: &package.manifest,
            platform: &package.config.platform,
            session,
        };
        match (goal, &resolved.prebuilt) {
            (Goal::Stub, _) | (_, Fit::Whole(_)) => {}
            (Goal::Emulation, _) => gathered.add_texts(&resolved.emulated, reporter)?,
            _ if package.plan.only_lists_targets => gathered.select_toolchains(reporter)?,
            (_, Fit::ModulesOnly(..)) => gathered.add_libraries(reporter)?,
            (Goal::Check, _) => gathered.add_checks(reporter)?,
            (Goal::Signatures, _) => {
                gathered.add_modules(false, reporter)?;
                gathered.add_functions(reporter)?;
            }
            (goal, _) => {
                gathered.add_modules(matches!(goal, Goal::Containers | Goal::Dist), reporter)?;
                gathered.add_libraries(reporter)?;
            }
        }
        gathered.report_notes(reporter);
        if goal.is_release() {
            for selected in &gathered.toolchains {
                selected.check_pin(&package.manifest.toolchains)?;
            }
        }
        let jobs = std::mem::take(&mut gathered.jobs);
        let batch = Batch {
            engine: session.engine(&package.plan),
            wanted: match *goal {
                Goal::Shard(shard) => jobs_of_shard(&jobs, shard),
                Goal::Emulation => {
                    let own = gathered.emulated.iter().map(|it| it.files.text.job);
                    Vec::from_iter(BTreeSet::from_iter(own))
                }
                #[cfg(feature = "cli")]
                Goal::Images => super::goals::jobs_of_selection(resolved, &jobs),
                _ => jobs.iter().map(|(id, _)| id).collect(),
            },
            jobs,
        };
        Ok((gathered, batch))
    }

    /// Selects the compilers that another build system will run.
    fn select_toolchains(&mut self, reporter: &mut dyn Reporter) -> Result<()> {
        let plan = self.plan;
        for targets in plan.targets.chunk_by(|a, b| a.backend() == b.backend()) {
            let host = HostTools::for_libraries(self.platform, self.session.toolchains.probe.env)?;
            let all = targets.iter().copied().collect();
            self.toolchain_for(targets[0].backend(), &all, &host, reporter)?;
        }
        Ok(())
    }

    fn add_modules(&mut self, with_containers: bool, reporter: &mut dyn Reporter) -> Result<()> {
        let host = HostTools::for_modules(self.platform, self.session.toolchains.probe.env)?;
        let context = self.session.job_context(self.plan, &host);
        for &backend in Backend::ALL {
            let is_of_backend = |unit: &&Unit| unit.target.backend() == backend;
            let targets: BTreeSet<Target> = self
                .plan
                .module_units()
                .filter(is_of_backend)
                .map(|unit| unit.target)
                .collect();
            if targets.is_empty() {
                continue;
            }
            let selected = self.toolchain_for(backend, &targets, &host, reporter)?;
            for (position, module) in self.plan.modules.iter().enumerate() {
                let units: Vec<&Unit> = module.row.units.iter().filter(is_of_backend).collect();
                let mut files = selected
                    .toolchain
                    .module(&units, &context, &mut self.jobs)?;
                files.sort_by_key(|(target, _)| *target);
                if with_containers && !files.is_empty() {
                    let toolchain = &selected.toolchain;
                    self.containers.push(Container {
                        contents: toolchain.container(&module.name, files.clone(), &mut self.jobs),
                        module: module.name.clone(),
                        backend,
                    });
                }
                for (target, file) in files {
                    self.images.push(ModuleImage {
                        module: position,
                        target,
                        file,
                    });
                }
            }
        }
        self.images
            .sort_by_key(|image| (image.module, image.target));
        Ok(())
    }

    fn add_texts(
        &mut self,
        images: &BTreeSet<(usize, Target)>,
        reporter: &mut dyn Reporter,
    ) -> Result<()> {
        let host = HostTools::for_modules(self.platform, self.session.toolchains.probe.env)?;
        let context = self.session.job_context(self.plan, &host);
        let mut wanted: BTreeMap<(Backend, usize), Vec<Target>> = BTreeMap::new();
        for &(module, target) in images {
            wanted
                .entry((target.backend(), module))
                .or_default()
                .push(target);
        }
        for ((backend, module), targets) in wanted {
            let all = targets.iter().copied().collect();
            let selected = self.toolchain_for(backend, &all, &host, reporter)?;
            let units = self.plan.modules[module].row.units.iter();
            let units = Vec::from_iter(units.filter(|unit| unit.target.backend() == backend));
            let toolchain = &selected.toolchain;
            for (target, job) in
                toolchain.emulated_module(&units, &targets, &context, &mut self.jobs)?
            {
                let files = TextFiles::of(job);
                self.emulated.push(EmulatedModule {
                    module,
                    target,
                    files,
                });
            }
        }
        Ok(())
    }

    fn add_libraries(&mut self, reporter: &mut dyn Reporter) -> Result<()> {
        if self.plan.libraries.is_empty() {
            return Ok(());
        }
        let host = HostTools::for_libraries(self.platform, self.session.toolchains.probe.env)?;
        let context = self.session.job_context(self.plan, &host);
        for library in &self.plan.libraries {
            let selected = self.toolchain_for_library(library, &host, reporter)?;
            self.libraries.push(LibraryJobs::add(
                library,
                selected,
                &context,
                &mut self.jobs,
            )?);
        }
        self.add_functions(reporter)
    }

    /// Adds the jobs that describe the libraries' functions, if the package has bindings.
    fn add_functions(&mut self, reporter: &mut dyn Reporter) -> Result<()> {
        let plan = self.plan;
        if plan.bindings.is_none() || plan.libraries.is_empty() {
            return Ok(());
        }
        let host = HostTools::for_libraries(self.platform, self.session.toolchains.probe.env)?;
        if !host.makes_elf() {
            return Ok(());
        }
        let context = self.session.job_context(plan, &host);
        for (position, library) in plan.libraries.iter().enumerate() {
            let selected = self.toolchain_for_library(library, &host, reporter)?;
            let fallbacks = library.unused_fallbacks.iter().flat_map(|it| &it.files);
            for source in library.all_built_sources().chain(fallbacks) {
                if let Entry::Vacant(entry) = self.functions.entry((position, &source.path)) {
                    let toolchain = selected.as_ref().map(|it| &*it.toolchain);
                    let jobs = &mut self.jobs;
                    entry.insert(functions::add_job(
                        library, source, toolchain, &context, jobs,
                    )?);
                }
            }
        }
        Ok(())
    }

    /// Adds a check of each source with each of its settings, for the last target that has them.
    fn add_checks(&mut self, reporter: &mut dyn Reporter) -> Result<()> {
        let plan = self.plan;
        let env = self.session.toolchains.probe.env;
        let mut rows: Vec<(&Row, Option<&LibraryPlan>)> = plan
            .modules
            .iter()
            .map(|module| (&module.row, None))
            .collect();
        let mut host = HostTools::for_modules(self.platform, env)?;
        for library in &plan.libraries {
            host = HostTools::for_libraries(self.platform, env)?;
            rows.extend(
                library
                    .sources
                    .iter()
                    .map(|source| (&source.row, Some(library))),
            );
        }
        for (row, library) in rows {
            let context = self.session.job_context(plan, &host);
            let mut checked: Vec<&Unit> = Vec::new();
            for unit in row.units.iter().rev() {
                let backend = unit.target.backend();
                if checked.iter().any(|other| {
                    other.target.backend() == backend && other.settings == unit.settings
                }) {
                    continue;
                }
                let selected =
                    self.toolchain_for(backend, &[unit.target].into(), &host, reporter)?;
                selected
                    .toolchain
                    .check(unit, library, &context, &mut self.jobs)?;
                checked.push(unit);
            }
        }
        Ok(())
    }

    /// Says how the commands were chosen, with each note once.
    fn report_notes(&self, reporter: &mut dyn Reporter) {
        let notes: BTreeSet<&Note> = self
            .jobs
            .iter()
            .flat_map(|(_, job)| &job.recipe.notes)
            .collect();
        for note in notes {
            match note {
                Note::Warning(text) => reporter.warn(text.clone()),
                Note::Verbose(text) => reporter.verbose("Note", text.clone()),
            }
        }
    }

    fn explain_need(&self, error: Error, backend: Backend, targets: &BTreeSet<Target>) -> Error {
        let package = &self.plan.package;
        let error = error.note(format!(
            "`{package}` needs it for {}",
            text::short_list(targets)
        ));
        let mut backends = self.plan.targets.iter().map(|target| target.backend());
        match backends.find(|other| *other != backend) {
            _ if error.kind() != ErrorKind::NoCompiler => error,
            _ if self.manifest.is_optional(backend) => error.note(format!(
                "{backend} is optional, but not in a release or a shard"
            )),
            Some(other) => error.help(format!(
                "to build without it, pass `--backend {other}`, set GPU_BUILD_BACKEND={other}, or \
                 set `optional = true` under [package.metadata.gpu.{backend}]"
            )),
            None => error,
        }
    }

    /// Returns `None` for a library of plain C and C++.
    fn toolchain_for_library(
        &mut self,
        library: &LibraryPlan,
        host: &HostTools,
        reporter: &mut dyn Reporter,
    ) -> Result<Option<Rc<Selected>>> {
        let targets = library.units().map(|unit| unit.target).collect();
        let select = |backend| self.toolchain_for(backend, &targets, host, reporter);
        library.backend.map(select).transpose()
    }

    /// Selects a backend's toolchain, and makes sure that it has all of `targets`.
    fn toolchain_for(
        &mut self,
        backend: Backend,
        targets: &BTreeSet<Target>,
        host: &HostTools,
        reporter: &mut dyn Reporter,
    ) -> Result<Rc<Selected>> {
        let package = &self.plan.package;
        let selected = self
            .session
            .toolchains
            .select(backend, host.compiler.as_deref(), reporter)
            .map_err(|error| self.explain_need(error, backend, targets))?;
        let explain = |error: Error| {
            error
                .note(format!("the package `{package}` asks for it"))
                .help("`--arch` and GPU_ARCHS replace a package's list, a dependency's too")
        };
        for &target in targets {
            selected.check_target(target).map_err(explain)?;
        }
        if !self
            .toolchains
            .iter()
            .any(|known| Rc::ptr_eq(known, &selected))
        {
            self.toolchains.push(selected.clone());
        }
        Ok(selected)
    }
}

/// The independent groups of jobs go to the shards in turn.
fn jobs_of_shard(jobs: &Jobs, Shard { index, count }: Shard) -> Vec<JobId> {
    let groups = jobs.independent_groups().into_iter();
    let mut own: Vec<JobId> = groups.skip(index - 1).step_by(count).flatten().collect();
    own.sort();
    own
}
