//! One package's jobs during a run. Each job that the cache lacks becomes a task for the scheduler.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::Instant;

use super::Batch;
use super::command::{Cause, Fault};
use super::forecast::{Forecast, is_compiled_elsewhere};
use super::history::{Cost, History};
use super::inputs::Caching;
use super::key::{JobFiles, JobKey};
use super::lookup::{Lookup, Miss, Record};
use super::results::{Done, Results};
use super::run::Work;
use super::sharing::{self, Preparation};
use crate::exec::{Outcome, Task, TaskId, Tasks};
use crate::job::{Job, JobId, Jobs, Part};
use crate::support::event::Reporter;
use crate::support::{lock, text};

pub struct Graph<'a> {
    pub jobs: Jobs,
    pub lookup: Lookup<'a>,
    /// The wanted jobs that the first lookup did not find, in ascending order.
    pub missed: Vec<JobId>,
    history: History,
    slots: BTreeMap<JobId, Slot>,
}

/// All that is known of one job. Its tasks fill this in from their threads.
#[derive(Default)]
struct Slot {
    preparation: Preparation,
    done: OnceLock<Done>,
    fault: Mutex<Option<Fault>>,
    /// The scheduler runs such a job once more, so the first time is no fault.
    has_run_out_of_memory: AtomicBool,
    /// See [`Work::rejected_leader`].
    rejected_leader: Mutex<Option<(JobId, Fault)>>,
    for_history: OnceLock<(JobKey, Option<Cost>)>,
}

impl<'a> Graph<'a> {
    pub fn look_up_all(batch: Batch<'a>) -> Self {
        let mut graph = Self {
            slots: (batch.jobs.iter().map(|(id, _)| (id, Slot::default()))).collect(),
            jobs: batch.jobs,
            lookup: Lookup::new(batch.engine),
            missed: Vec::new(),
            history: History::default(),
        };
        let is_cached = |id: JobId| {
            let given = graph.given_files(id);
            given.is_some_and(|given| graph.look_up(id, &graph.key(id, &given)).is_ok())
        };
        graph.missed = (batch.wanted.into_iter().filter(|id| !is_cached(*id))).collect();
        if !graph.missed.is_empty() {
            graph.history = History::load(&graph.lookup.engine);
        }
        graph
    }

    pub fn announce(&self, reporter: &mut dyn Reporter) {
        if !self.missed.is_empty() {
            let all = text::count(self.jobs.len(), "kernel job");
            let package = self.lookup.engine.package;
            let text = format!("{} of {all} for {package}", self.missed.len());
            reporter.status("Building", text);
        }
    }

    pub fn add_tasks<'t>(&'t self, tasks: &mut Tasks<'t>) {
        let mut sharing = sharing::Stages::new(self, tasks);
        let mut task_of: BTreeMap<JobId, TaskId> = BTreeMap::new();
        for &id in &self.missed {
            let job = &self.jobs[id];
            let inputs = job.recipe.inputs.iter();
            let input_tasks = inputs.filter_map(|(_, input)| task_of.get(&input.job));
            let needs: BTreeSet<TaskId> = sharing.add_tasks_before(id, input_tasks.copied(), tasks);
            let task = tasks.add(Task {
                label: job.label(),
                is_counted: true,
                needs: needs.into_iter().collect(),
                family: Some(&job.source),
                expected_time: self.forecast().time(job),
                expected_memory: self.forecast().memory(job),
                run: Box::new(move || self.run_job(id)),
            });
            task_of.insert(id, task);
        }
    }

    /// Saves the history, and returns how each job that was looked up or run has ended.
    pub fn finish(mut self) -> Results {
        let mut endings = BTreeMap::new();
        for (id, slot) in self.slots {
            if let Some((key, cost)) = slot.for_history.into_inner() {
                self.history.add(&self.jobs[id], key, cost);
            }
            // A follower's own PTX only shows that the fault is its leader's. If the leader has
            // none, that PTX must not take the place of the shared one.
            let has_failed = |job: &JobId| endings.get(job).is_some_and(Result::is_err);
            let rejection = lock(&slot.rejected_leader).take_if(|(leader, _)| !has_failed(leader));
            let fault = (lock(&slot.fault).take()).or(rejection.map(|(_, fault)| fault));
            if let Some(ending) = fault.map(Err).or(slot.done.into_inner().map(Ok)) {
                endings.insert(id, ending);
            }
        }
        if !self.missed.is_empty() {
            self.history.save(&self.lookup.engine);
        }
        Results::new(self.jobs, endings, &self.lookup)
    }

    pub fn forecast(&self) -> Forecast<'_> {
        Forecast::new(&self.history, &self.lookup.engine)
    }

    pub fn preparation(&self, id: JobId) -> &Preparation {
        &self.slots[&id].preparation
    }

    /// The files that a job takes from other jobs, or `None` until all of those are done.
    pub fn given_files(&self, id: JobId) -> Option<JobFiles> {
        let mut files = JobFiles::new();
        for (name, input) in &self.jobs[id].recipe.inputs {
            let outputs = &self.slots[&input.job].done.get()?.record.outputs;
            files.insert(name.clone(), *outputs.get(&input.name)?);
        }
        Some(files)
    }

    fn key(&self, id: JobId, given: &JobFiles) -> JobKey {
        JobKey::new(&self.jobs[id].recipe, given, &self.lookup.engine)
    }

    /// Marks the job as done if the cache has its result.
    fn look_up(&self, id: JobId, key: &JobKey) -> Result<(), Miss> {
        let record = self.lookup.find(key, &self.jobs[id].recipe.roots)?;
        self.slots[&id].done.get_or_init(|| Done {
            record,
            made: Vec::new(),
            caching: Caching::Job,
            worker_failure: None,
        });
        Ok(())
    }

    fn run_job(&self, id: JobId) -> Outcome {
        let job = &self.jobs[id];
        let slot = &self.slots[&id];
        let given = self.given_files(id).unwrap_or_default();
        let key = self.key(id, &given);
        // Look up again: the job's input jobs have now run, and may have made unchanged files.
        let miss = match self.look_up(id, &key) {
            Ok(()) => return Outcome::default(),
            Err(Miss::NoRecord) => self.history.explain(job, &key),
            Err(miss) => miss,
        };

        let start = Instant::now();
        let (result, mut work) = self.resume_and_run(id, given);
        let mut outcome = work.take_outcome();
        match result {
            Ok(record) => {
                let mut cost = None;
                if work.made.is_empty() && !matches!(job.parts[..], [Part::Check(_)]) {
                    let reason = format!("{miss}, but what the compiler would read is the same");
                    let clauses = Vec::from_iter([reason].into_iter().chain(work.followed));
                    outcome.reason = Some(clauses.join("; "));
                } else {
                    outcome.reason = Some(explain(&miss, job, &work, &slot.preparation));
                    outcome.verb = job.verb();
                    cost = (!is_compiled_elsewhere(job, &self.lookup.engine)).then(|| Cost {
                        time: work.time_ahead + start.elapsed(),
                        peak_memory: work.peak_memory,
                    });
                }
                *lock(&slot.rejected_leader) = work.rejected_leader;
                slot.for_history.get_or_init(|| (key, cost));
                slot.done.get_or_init(|| Done {
                    record,
                    made: work.made,
                    caching: work.caching,
                    worker_failure: work.worker_failure,
                });
            }
            Err(fault) if job.may_fail() && fault.cause == Cause::Rejected => {}
            Err(fault) => {
                outcome.reason = Some(format!("{miss}, and it failed"));
                outcome.failed = true;
                outcome.out_of_memory = fault.cause == Cause::OutOfMemory;
                let is_retried = outcome.out_of_memory
                    && !slot.has_run_out_of_memory.swap(true, Ordering::Relaxed);
                *lock(&slot.fault) = Some(fault).filter(|_| !is_retried);
            }
        }
        outcome
    }

    fn resume_and_run(&self, id: JobId, given: JobFiles) -> (Result<Record, Fault>, Work) {
        let pch = self.preparation(id).pch.get();
        match sharing::resume(self, id, given) {
            Ok((mut run, scans)) => (run.run_to_end(scans, pch), run.work),
            Err(error) => (Err(error.into()), Work::default()),
        }
    }
}

/// What `--explain` says of a job that was compiled: why, and what was unusual about it.
fn explain(miss: &Miss, job: &Job, work: &Work, preparation: &Preparation) -> String {
    let mut clauses = vec![miss.to_string()];
    clauses.extend(job.recipe.obstacle.clone());
    clauses.extend(preparation.objection.get().cloned());
    clauses.extend(work.followed.clone());
    if work.caching == Caching::Nothing {
        clauses.push("it is not cached, since what it reads cannot all be tracked".to_owned());
    }
    clauses.join("; ")
}
