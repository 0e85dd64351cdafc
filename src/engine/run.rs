//! Runs one job in a folder of its own: each step comes from the cache, or is run and stored.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Engine;
use super::command::{Cause, Fault, keeps_changing};
use super::inputs::Caching;
use super::key::{self, JobFiles, JobKey, SourceKey};
use super::lookup::{Lookup, Record};
use super::pch::BuiltPch;
use super::scan::{Scanned, Scans};
use super::snapshot::Change;
use super::step::{Execution, Made};
use crate::cache::Section;
use crate::exec::{Outcome, TempFolder};
use crate::job::{JobId, Recipe, SourceUse, Step};
use crate::support::error::{Error, Result};
use crate::support::files;
use crate::support::hash::Hash;
use crate::support::stamp::Stamp;

/// How often a job starts again because its sources changed while it ran.
pub const ATTEMPTS: usize = 6;

pub struct Run<'a> {
    pub engine: &'a Engine<'a>,
    pub lookup: &'a Lookup<'a>,
    pub recipe: &'a Recipe,
    /// The files that the recipe takes from other jobs.
    given: JobFiles,
    pub folder: TempFolder,
    pub work: Work,
    /// Another program may keep writing to an include folder. So after the first change to a
    /// folder, the job compiles anyway and skips the cache.
    tolerates_changed_folders: bool,
}

/// What a run has done so far, whether or not it succeeds.
#[derive(Default)]
pub struct Work {
    pub commands: Vec<String>,
    pub peak_memory: u64,
    /// How long the job's shared step took, if that ran ahead of the job's own task.
    pub time_ahead: Duration,
    /// The files that steps made, as opposed to those that came from the cache.
    pub made: Vec<String>,
    pub caching: Caching,
    /// If the job followed a leader, the clause that `--explain` has for that.
    pub followed: Option<String>,
    /// The leader whose PTX was rejected for this job, and that failure.
    pub rejected_leader: Option<(JobId, Fault)>,
    /// What a worker printed as it failed a step, which then ran on this machine.
    pub worker_failure: Option<String>,
}

/// One step's result, as the cache keeps it.
#[derive(Serialize, Deserialize)]
struct StepResult {
    outputs: JobFiles,
    log: String,
}

/// Why an attempt at a job has no result.
enum NoResult {
    Failed(Fault),
    /// What was compiled may not be what was scanned, so the job starts again.
    InputChanged(Change),
}

impl<'a> Run<'a> {
    pub fn start(recipe: &'a Recipe, given: JobFiles, lookup: &'a Lookup<'a>) -> Result<Self> {
        let folder = lookup.engine.scratch.folder()?;
        for (name, contents) in &recipe.files {
            files::write(folder.join(name), contents)?;
        }
        Ok(Self::in_folder(folder, recipe, given, lookup))
    }

    /// Goes on in the folder of an earlier run of the same recipe.
    pub fn in_folder(
        folder: TempFolder,
        recipe: &'a Recipe,
        given: JobFiles,
        lookup: &'a Lookup<'a>,
    ) -> Self {
        Self {
            engine: &lookup.engine,
            lookup,
            recipe,
            given,
            folder,
            work: Work::default(),
            tolerates_changed_folders: false,
        }
    }

    /// Runs the whole job. The first attempt reuses the scans that ran `ahead` and their `pch`, if no
    /// input has changed since.
    pub fn run_to_end(
        &mut self,
        ahead: Option<Scans>,
        pch: Option<&BuiltPch>,
    ) -> Result<Record, Fault> {
        // The job may have waited for a long time since those scans.
        let mut ahead = ahead.filter(|scans| scans.change().is_none());
        let mut changed_file = PathBuf::new();
        for _ in 0..ATTEMPTS {
            let (scans, pch) = match ahead.take() {
                Some(scans) => (scans, pch),
                None => (self.scan_with_leaders()?, None),
            };
            // The key has the files that flags name. Only from here on would an edit to one be seen.
            let key = JobKey::new(self.recipe, &self.given, self.engine);
            match self.attempt(&scans, pch) {
                Ok(record) => {
                    if self.work.caching == Caching::Job {
                        let store = &self.engine.cache.store;
                        store.add_record(key.of_records(self.engine), &record)?;
                    }
                    return Ok(record);
                }
                Err(NoResult::Failed(fault)) => return Err(fault),
                Err(NoResult::InputChanged(Change::File(path))) => changed_file = path,
                Err(NoResult::InputChanged(Change::Folder)) => {
                    self.tolerates_changed_folders = true
                }
            }
        }
        Err(keeps_changing(&changed_file))
    }

    /// Puts the result of the job's shared step into the cache. If the step fails here, it fails
    /// again in [`Self::run_to_end`], which reports it.
    pub fn run_shared_step(&mut self, scans: &Scans, pch: Option<&BuiltPch>) {
        if scans.change().is_none()
            && let Some(step) = scans.shared_step(self.recipe)
            && self.prepare_steps(scans).is_ok()
        {
            self.step(step, &self.given.clone(), scans, pch).ok();
        }
    }

    /// Whether the first step would have to run.
    pub fn must_compile(&self, scanned: &Scanned) -> bool {
        self.recipe.steps.first().is_some_and(|step| {
            let key = key::of_step(step, self.recipe, &self.given, scanned.sources, self.engine);
            self.cached(key).is_none()
        })
    }

    fn attempt(&mut self, scans: &Scans, pch: Option<&BuiltPch>) -> Result<Record, NoResult> {
        self.prepare_steps(scans)?;
        let mut result = self.run_steps(scans.steps(self.recipe), scans, pch);
        // The source may use an instruction that only the leader's target lacks. So if the leader's
        // PTX is rejected, the job tries its own, and the error names only targets that really fail.
        if let Some(leader) = scans.leader(self.recipe) {
            result = match result {
                Err(NoResult::Failed(fault)) if fault.cause == Cause::Rejected => {
                    self.work.followed = None;
                    self.work.rejected_leader = Some((leader.job, fault));
                    self.work.caching = self.work.caching.min(Caching::StepsOnly);
                    self.run_steps(&self.recipe.steps, scans, pch)
                }
                result => result,
            };
        }
        // A step that came from the cache has not checked that its key is still the job's.
        if result.is_ok() && !self.recipe.named_files.is_empty() {
            self.check_inputs_are_unchanged(scans)?;
        }
        result
    }

    fn run_steps(
        &mut self,
        steps: &[Step],
        scans: &Scans,
        pch: Option<&BuiltPch>,
    ) -> Result<Record, NoResult> {
        let mut record = scans.record(self.lookup)?;
        let mut files = self.given.clone();
        for step in steps {
            let result = self.step(step, &files, scans, pch)?;
            record.log += &result.log;
            files.extend(result.outputs.clone());
            record.outputs.extend(result.outputs);
        }
        Ok(record)
    }

    fn prepare_steps(&mut self, scans: &Scans) -> Result<(), NoResult> {
        self.work.caching = scans.caching();
        self.work.rejected_leader = None;
        // The texts are comparable only if no file was edited between their scans.
        if !scans.of_leaders.is_empty() {
            self.check_inputs_are_unchanged(scans)?;
        }
        let leader = scans.leader(self.recipe);
        self.work.followed = leader.map(|leader| leader.explanation.clone());
        // A leader's step expects the preprocessed text under the name that the leader gives it.
        if let Some((leader, own)) = leader.zip(self.recipe.scans.first())
            && leader.scan.output != own.output
        {
            let text = fs_err::read(self.folder.join(&own.output))?;
            files::write(self.folder.join(&leader.scan.output), text)?;
        }
        Ok(())
    }

    /// Takes a step's result from the cache, or else runs the step and stores its result.
    fn step(
        &mut self,
        step: &Step,
        files: &JobFiles,
        scans: &Scans,
        pch: Option<&BuiltPch>,
    ) -> Result<StepResult, NoResult> {
        let key = key::of_step(step, self.recipe, files, scans.own.sources, self.engine);
        let cache_key = (scans.caching() != Caching::Nothing).then_some(key);
        if let Some(result) = cache_key.and_then(|key| self.cached(key)) {
            return Ok(result);
        }
        let reads_sources = step.sources != SourceUse::None;
        let execution = Execution {
            step,
            cache_key,
            is_text_enough: matches!(scans.own.sources.whole, SourceKey::Digest(_)),
            extra_args: &[],
        };
        let result = self.execute(execution, files, pch.filter(|_| reads_sources));
        // Check for edits before reporting a failure, which an edit may have caused.
        if reads_sources {
            self.check_inputs_are_unchanged(scans)?;
        }
        let result = result?;
        self.check_compiler_is_unchanged()?;
        if self.work.caching != Caching::Nothing {
            self.engine.cache.store.put(Section::Steps, key, &result)?;
        }
        self.work.made.extend(result.outputs.keys().cloned());
        Ok(result)
    }

    fn cached(&self, key: Hash) -> Option<StepResult> {
        let result: StepResult = self.engine.cache.store.get(Section::Steps, key)?;
        self.lookup.has_all(&result.outputs).then_some(result)
    }

    fn execute(
        &mut self,
        execution: Execution<'_>,
        files: &JobFiles,
        pch: Option<&BuiltPch>,
    ) -> Result<StepResult, Fault> {
        let store = &self.engine.cache.store;
        let reads = &execution.step.reads;
        for (name, hash) in files.iter().filter(|(name, _)| reads.contains(name)) {
            files::write(self.folder.join(name), store.known_blob(*hash)?)?;
        }
        let made = match pch.filter(|_| self.recipe.pch.is_some()) {
            Some(pch) => self.make_with_pch(execution, pch)?,
            None => self.make(execution)?,
        };
        let mut outputs = JobFiles::new();
        for (name, bytes) in made.files {
            outputs.insert(name, store.put_blob(&bytes)?.0);
        }
        Ok(StepResult {
            outputs,
            log: made.log,
        })
    }

    /// Runs the step again without the PCH, if that may be why it fails or may have changed its output.
    fn make_with_pch(&mut self, execution: Execution<'_>, pch: &BuiltPch) -> Result<Made, Fault> {
        let pch_args = Vec::from_iter(pch.args.iter().map(String::as_str));
        let with_pch = Execution {
            extra_args: &pch_args,
            ..execution
        };
        let is_doubtful = |made: &Made| made.files.iter().any(|(_, it)| pch.may_have_renamed(it));
        match self.make(with_pch) {
            Ok(mut made) if !is_doubtful(&made) => {
                made.log.insert_str(0, &pch.warnings);
                Ok(made)
            }
            Err(fault) if fault.log.is_empty() || fault.cause == Cause::OutOfMemory => Err(fault),
            _ => self.make(execution),
        }
    }

    fn check_inputs_are_unchanged(&mut self, scans: &Scans) -> Result<(), NoResult> {
        match scans.change() {
            Some(Change::Folder) if self.tolerates_changed_folders => {
                self.work.caching = Caching::Nothing;
                Ok(())
            }
            Some(change) => Err(NoResult::InputChanged(change)),
            None => Ok(()),
        }
    }

    fn check_compiler_is_unchanged(&self) -> Result<()> {
        for (path, stamp) in self.engine.compiler_files.iter() {
            if stamp.is_some_and(|stamp| !stamp.is_folder) && Stamp::of(path) != stamp {
                let message = format!("{} was replaced during the build", path.display());
                return Err(Error::input(message).help("build again"));
            }
        }
        Ok(())
    }
}

impl Work {
    /// What the scheduler is told of a task. Each command is reported once, by the task that ran it.
    pub fn take_outcome(&mut self) -> Outcome {
        Outcome {
            commands: std::mem::take(&mut self.commands),
            peak_memory: self.peak_memory,
            time_ahead: self.time_ahead,
            ..Outcome::default()
        }
    }
}

impl<E: Into<Fault>> From<E> for NoResult {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}
