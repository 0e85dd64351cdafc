//! Runs one job in a folder of its own: each step comes from the cache, or is run and stored.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Engine;
use super::key::{self, JobFiles, JobKey};
use super::lookup::{Lookup, Record};
use super::scan::Scanned;
use super::witness::Disturbance;
use crate::cache::Section;
use crate::exec::TempFolder;
use crate::exec::process::{self, Ending, Exit};
use crate::image;
use crate::job::{Action, Command, Expected, Recipe, SourceUse, Step};
use crate::support::error::{Error, Result};
use crate::support::hash::Hash;
use crate::support::stamp::Stamp;
use crate::support::{files, lock, os, text};

/// How often a job starts again because its sources changed under it.
pub const ATTEMPTS: usize = 6;

pub struct Run<'a> {
    pub engine: &'a Engine<'a>,
    pub lookup: &'a Lookup<'a>,
    pub recipe: &'a Recipe,
    /// The files that the recipe takes from other jobs.
    given: JobFiles,
    pub folder: TempFolder,
    pub work: Work,
}

/// What a run has done so far, whether or not it succeeds.
#[derive(Default)]
pub struct Work {
    pub commands: Vec<String>,
    pub peak_memory: u64,
    /// The files that steps made, as opposed to those that came from the cache.
    pub made: Vec<String>,
    /// Whether the result may rest on something unknown, so that it is for this build alone.
    pub is_untracked: bool,
}

/// A job's failure.
pub struct Fault {
    pub error: Error,
    pub cause: Cause,
    /// What the compiler printed.
    pub log: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    /// A tool said what is wrong, and exited with a status of its own.
    Rejected,
    OutOfMemory,
    /// A tool crashed, hung, or failed without a word.
    Abnormal,
    /// No tool failed.
    Other,
}

/// One step's result, as the cache keeps it.
#[derive(Serialize, Deserialize)]
struct StepResult {
    outputs: JobFiles,
    log: String,
}

enum Attempt {
    Done(Record),
    /// What was compiled may not be what was scanned.
    Disturbed(Disturbance),
}

impl<'a> Run<'a> {
    pub fn start(recipe: &'a Recipe, given: JobFiles, lookup: &'a Lookup<'a>) -> Result<Self> {
        let engine = lookup.engine;
        let folder = engine.scratch.folder()?;
        for (name, contents) in &recipe.files {
            files::write(folder.join(name), contents)?;
        }
        Ok(Self {
            engine,
            lookup,
            recipe,
            given,
            folder,
            work: Work::default(),
        })
    }

    /// `scanned` spares the first scan, and `pch` speeds up the steps that read the sources.
    pub fn finish(
        &mut self,
        mut scanned: Option<Scanned>,
        mut pch: Option<&Path>,
    ) -> Result<Record, Fault> {
        let mut changed = PathBuf::new();
        let mut ignores_folders = false;
        // A job that was scanned ahead may have waited for a long time.
        if scanned
            .as_ref()
            .is_some_and(|scanned| scanned.witness.disturbance().is_some())
        {
            scanned = None;
        }
        for _ in 0..ATTEMPTS {
            let key = JobKey::new(self.recipe, &self.given, self.engine);
            let scanned = match scanned.take() {
                Some(scanned) => scanned,
                None => {
                    pch = None;
                    self.scan(None)?
                }
            };
            self.work.is_untracked = !scanned.is_tracked;
            match self.attempt(&scanned, pch, ignores_folders)? {
                Attempt::Disturbed(Disturbance::File(path)) => changed = path,
                // A folder may never rest, and must not stop the build.
                Attempt::Disturbed(Disturbance::Folder) => ignores_folders = true,
                Attempt::Done(record) => {
                    if scanned.is_complete && !self.work.is_untracked {
                        self.engine
                            .cache
                            .store
                            .add_record(key.of_records(self.engine), &record)?;
                    }
                    return Ok(record);
                }
            }
        }
        Err(keeps_changing(&changed))
    }

    /// Whether the first step would have to run.
    pub fn must_compile(&self, scanned: &Scanned) -> bool {
        self.recipe.steps.first().is_some_and(|step| {
            let key = key::of_step(step, self.recipe, &self.given, scanned.sources, self.engine);
            self.cached(key).is_none()
        })
    }

    /// With `ignores_folders`, a change to a folder only keeps the result out of the cache.
    fn attempt(
        &mut self,
        scanned: &Scanned,
        pch: Option<&Path>,
        ignores_folders: bool,
    ) -> Result<Attempt, Fault> {
        let mut record = scanned.record.clone();
        let mut files = self.given.clone();
        for step in &self.recipe.steps {
            let key = key::of_step(step, self.recipe, &files, scanned.sources, self.engine);
            let reads_sources = step.sources != SourceUse::None;
            let gate = matches!(step.sources, SourceUse::Types(_)).then(|| self.lookup.gate(key));
            let turn = gate.as_deref().map(lock);
            let result = match self.cached(key).filter(|_| scanned.is_tracked) {
                Some(result) => result,
                None => {
                    let cache_key = scanned.is_tracked.then_some(key);
                    let pch = pch.filter(|_| reads_sources);
                    let result = self.step_with_pch(step, cache_key, &files, pch);
                    if reads_sources {
                        match scanned.witness.disturbance() {
                            Some(Disturbance::Folder) if ignores_folders => {
                                self.work.is_untracked = true
                            }
                            Some(disturbance) => return Ok(Attempt::Disturbed(disturbance)),
                            None => {}
                        }
                    }
                    let result = result?;
                    self.check_compiler_is_unchanged()?;
                    if !self.work.is_untracked {
                        self.engine.cache.store.put(Section::Steps, key, &result)?;
                    }
                    self.work.made.extend(result.outputs.keys().cloned());
                    result
                }
            };
            drop(turn);
            record.log += &result.log;
            files.extend(result.outputs.clone());
            record.outputs.extend(result.outputs);
        }
        Ok(Attempt::Done(record))
    }

    fn cached(&self, key: Hash) -> Option<StepResult> {
        let result: StepResult = self.engine.cache.store.get(Section::Steps, key)?;
        self.lookup.has_all(&result.outputs).then_some(result)
    }

    fn step_with_pch(
        &mut self,
        step: &Step,
        cache_key: Option<Hash>,
        files: &JobFiles,
        pch: Option<&Path>,
    ) -> Result<StepResult, Fault> {
        if let (Some(builder), Some(pch)) = (&self.recipe.pch, pch) {
            match self.step(
                step,
                cache_key,
                files,
                &[builder.flag(), &pch.to_string_lossy()],
            ) {
                // A shortcut must not cause an error, so the plain command has the last word.
                Err(fault) if !fault.log.is_empty() && fault.cause != Cause::OutOfMemory => {}
                result => return result,
            }
        }
        self.step(step, cache_key, files, &[])
    }

    fn step(
        &mut self,
        step: &Step,
        cache_key: Option<Hash>,
        files: &JobFiles,
        extra_args: &[&str],
    ) -> Result<StepResult, Fault> {
        let store = &self.engine.cache.store;
        for (name, hash) in files.iter().filter(|(name, _)| step.reads.contains(name)) {
            files::write(self.folder.join(name), store.known_blob(*hash)?)?;
        }
        for output in &step.writes {
            files::remove(self.folder.join(&output.name)).ok();
        }
        let mut log = String::new();
        let mut last_command = &Command::default();
        for action in &step.actions {
            match action {
                Action::Run(command) => {
                    log += &self.command(command, cache_key, extra_args)?;
                    last_command = command;
                }
                Action::Call { work, .. } => work(&self.folder)?,
            }
        }
        let mut outputs = JobFiles::new();
        for output in &step.writes {
            let bytes = fs_err::read(self.folder.join(&output.name)).unwrap_or_default();
            if bytes.is_empty() {
                return Err(wrote_nothing(last_command, "output"));
            }
            match &output.expected {
                Expected::Anything => {}
                Expected::Image(target) => {
                    image::read_for(*target, &bytes)?;
                }
                Expected::Archive(expected) => expected.check(&bytes)?,
            }
            let (hash, _) = store.put_blob(&bytes)?;
            outputs.insert(output.name.clone(), hash);
        }
        Ok(StepResult { outputs, log })
    }

    /// Runs a command, and returns what it printed. With no `cache_key` the result must not be
    /// cached, so the command gets no wrapper.
    pub fn command(
        &mut self,
        command: &Command,
        cache_key: Option<Hash>,
        extra_args: &[&str],
    ) -> Result<String, Fault> {
        let Engine {
            environment,
            wrapper,
            root,
            time_limit,
            ..
        } = *self.engine;
        let mut process = match wrapper.zip(cache_key) {
            // A wrapper may start a server, which must not be given a folder that is about to go.
            Some((wrapper, key)) if command.is_wrappable => {
                environment.wrapped_process(&wrapper.program, &command.program, key)
            }
            _ => {
                let mut process = environment.process(&command.program);
                process.envs(self.folder.variables());
                process
            }
        };
        let mut folder = self.folder.to_string_lossy();
        process.current_dir(root);
        if command.is_in_job_folder {
            folder = ".".into();
            process.current_dir(&*self.folder);
        }
        process
            .args(command.words(&folder))
            .args(extra_args)
            .envs(command.env.iter().cloned());
        self.work.commands.push(process::display(&process));

        let exit = process::run(&mut process, &self.folder.join("log"), time_limit)?;
        self.work.peak_memory = self.work.peak_memory.max(exit.peak_memory);
        let log = exit
            .output
            .replace(&format!("{}/", self.folder.display()), "");
        if exit.succeeded() {
            return Ok(log);
        }
        let cause = self.cause_of(&exit);
        let mut error = Error::compiler(format!("{} {}", tool_name(command), exit.ending));
        if let Ending::TimedOut(_) = exit.ending {
            error = error.help("GPU_BUILD_TIMEOUT sets the limit in seconds, and 0 lifts it");
        } else if cause == Cause::OutOfMemory {
            error =
                error.note("it was killed even when it ran alone, most likely for lack of memory");
        }
        Err(Fault { error, cause, log })
    }

    fn cause_of(&self, exit: &Exit) -> Cause {
        let Ending::Status(status) = exit.ending else {
            return Cause::Abnormal;
        };
        if os::was_killed(status)
            || text::contains_any(&exit.output, &self.engine.out_of_memory_signs)
        {
            Cause::OutOfMemory
        } else if status.code().is_some() && !exit.output.is_empty() {
            Cause::Rejected
        } else {
            Cause::Abnormal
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

fn tool_name(command: &Command) -> String {
    command
        .program
        .file_name()
        .unwrap_or_default()
        .display()
        .to_string()
}

pub fn wrote_nothing(command: &Command, what: &str) -> Fault {
    Error::compiler(format!(
        "{} reported success but wrote no {what}",
        tool_name(command)
    ))
    .into()
}

pub fn keeps_changing(file: &Path) -> Fault {
    Error::input(format!(
        "{} keeps changing while it is being compiled",
        file.display()
    ))
    .into()
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self {
            error,
            cause: Cause::Other,
            log: String::new(),
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Error::from(error).into()
    }
}
