//! Turns the jobs that the cache lacks into tasks for the scheduler, and keeps what those find.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::forecast::{Forecast, is_compiled_elsewhere};
use super::history::{Cost, History};
use super::key::{JobFiles, JobKey};
use super::lookup::{Lookup, Miss, Record};
use super::pch::{BuiltPrelude, SharedWork};
use super::results::{Done, Ending};
use super::run::{Cause, Fault, Run, Work};
use super::scan::Scanned;
use crate::exec::{Outcome, Task, TaskId, Tasks};
use crate::job::{Job, JobId, Jobs, Part, PchBuilder};
use crate::support::hash::Hash;
use crate::support::{lock, text};

pub struct Graph<'a> {
    jobs: &'a Jobs,
    lookup: &'a Lookup<'a>,
    slots: BTreeMap<JobId, Slot>,
}

/// All that is known of one job, as its tasks fill it in.
#[derive(Default)]
struct Slot {
    scanned: Mutex<Option<Scanned>>,
    pch: OnceLock<PathBuf>,
    done: OnceLock<Done>,
    /// A job that ran out of memory runs again, so its fault is not final.
    fault: Mutex<Option<Fault>>,
    for_history: OnceLock<(JobKey, Option<Cost>)>,
}

/// The jobs that can share a prelude and precompiled headers.
struct PchGroup<'a> {
    builder: &'a dyn PchBuilder,
    members: Vec<JobId>,
    prelude: OnceLock<Option<BuiltPrelude>>,
}

impl<'a> Graph<'a> {
    pub fn new(jobs: &'a Jobs, lookup: &'a Lookup<'a>) -> Self {
        Self {
            jobs,
            lookup,
            slots: jobs.iter().map(|(id, _)| (id, Slot::default())).collect(),
        }
    }

    /// Returns whether the cache has the job's result.
    pub fn take_from_cache(&self, id: JobId) -> bool {
        let Some(given) = self.given(id) else {
            return false;
        };
        self.look_up(id, &self.key(id, &given)).is_ok()
    }

    pub fn add_tasks<'t>(&'t self, missed: &[JobId], history: &'t History, tasks: &mut Tasks<'t>) {
        let mut pch_task_of = BTreeMap::new();
        for group in self.pch_groups(missed) {
            let group = Arc::new(group);
            let task = self.add_pch_tasks(&group, tasks);
            pch_task_of.extend(group.members.iter().map(|member| (*member, task)));
        }
        let forecast = Forecast::new(history, self.lookup.engine);
        let mut task_of: BTreeMap<JobId, TaskId> = BTreeMap::new();
        for &id in missed {
            let job = &self.jobs[id];
            let inputs = job
                .recipe
                .inputs
                .iter()
                .filter_map(|(_, input)| task_of.get(&input.job));
            let needs: BTreeSet<TaskId> = inputs.chain(pch_task_of.get(&id)).copied().collect();
            let task = tasks.add(Task {
                label: job.label(),
                is_counted: true,
                needs: needs.into_iter().collect(),
                family: Some(&job.source),
                expected_time: forecast.time(job),
                expected_memory: forecast.memory(job),
                run: Box::new(move || self.compile(id, history)),
            });
            task_of.insert(id, task);
        }
    }

    pub fn add_costs_to(&self, history: &mut History) {
        for (id, slot) in &self.slots {
            if let Some((key, cost)) = slot.for_history.get() {
                history.add(&self.jobs[*id], key.clone(), *cost);
            }
        }
    }

    /// How each job that was looked up or run has ended.
    pub fn into_endings(self) -> BTreeMap<JobId, Ending> {
        let mut endings = BTreeMap::new();
        for (id, slot) in self.slots {
            let fault = lock(&slot.fault).take().map(Err);
            if let Some(ending) = slot.done.into_inner().map(Ok).or(fault) {
                endings.insert(id, ending);
            }
        }
        endings
    }

    /// The files that a job takes from others, once they are all there.
    fn given(&self, id: JobId) -> Option<JobFiles> {
        let mut files = JobFiles::new();
        for (name, input) in &self.jobs[id].recipe.inputs {
            let outputs = &self.slots[&input.job].done.get()?.record.outputs;
            files.insert(name.clone(), *outputs.get(&input.name)?);
        }
        Some(files)
    }

    fn key(&self, id: JobId, given: &JobFiles) -> JobKey {
        JobKey::new(&self.jobs[id].recipe, given, self.lookup.engine)
    }

    fn look_up(&self, id: JobId, key: &JobKey) -> Result<(), Miss> {
        let record = self.lookup.find(key, &self.jobs[id].recipe.roots)?;
        self.slots[&id].done.get_or_init(|| Done {
            record,
            made: Vec::new(),
            is_untracked: false,
        });
        Ok(())
    }

    fn pch_groups(&self, missed: &[JobId]) -> Vec<PchGroup<'a>> {
        let mut groups: BTreeMap<Hash, PchGroup<'a>> = BTreeMap::new();
        for &id in missed {
            if let Some(builder) = self.jobs[id].recipe.pch.as_deref() {
                let empty = PchGroup {
                    builder,
                    members: Vec::new(),
                    prelude: OnceLock::new(),
                };
                groups
                    .entry(builder.group())
                    .or_insert(empty)
                    .members
                    .push(id);
            }
        }
        groups.into_values().collect()
    }

    /// Adds the prelude, then every member's scan, and then the task that chooses their PCHs.
    fn add_pch_tasks<'t>(&'t self, group: &Arc<PchGroup<'t>>, tasks: &mut Tasks<'t>) -> TaskId {
        let parts = text::list(&self.jobs[group.members[0]].parts);
        let shared = group.clone();
        let prelude = tasks.add(preparation(
            format!("prelude [{parts}]"),
            Vec::new(),
            move || self.make_prelude(&shared),
        ));
        let mut scans = Vec::new();
        for &id in &group.members {
            let label = format!("scan {}", self.jobs[id].label());
            let shared = group.clone();
            scans.push(tasks.add(preparation(label, vec![prelude], move || {
                self.scan(id, &shared)
            })));
        }
        let shared = group.clone();
        tasks.add(preparation(
            format!("headers [{parts}]"),
            scans,
            move || self.make_pchs(&shared),
        ))
    }

    fn make_prelude(&self, group: &PchGroup<'_>) -> Outcome {
        let mut work = SharedWork::new(group.builder, self.lookup);
        group
            .prelude
            .get_or_init(|| work.prelude(group.members.len()));
        Outcome {
            commands: work.commands,
            ..Outcome::default()
        }
    }

    /// A failure here is left for the job's own task, which meets it again and reports it.
    fn scan(&self, id: JobId, group: &PchGroup<'_>) -> Outcome {
        let Ok(mut run) = Run::start(&self.jobs[id].recipe, JobFiles::new(), self.lookup) else {
            return Outcome::default();
        };
        if let Ok(mut scanned) = run.scan(group.prelude()) {
            if !run.must_compile(&scanned) {
                scanned.headers.clear();
            }
            *lock(&self.slots[&id].scanned) = Some(scanned);
        }
        Outcome {
            commands: run.work.commands,
            peak_memory: run.work.peak_memory,
            ..Outcome::default()
        }
    }

    fn make_pchs(&self, group: &PchGroup<'_>) -> Outcome {
        let mut wanted = Vec::new();
        for id in &group.members {
            let scanned = lock(&self.slots[id].scanned);
            wanted.push(
                scanned
                    .as_ref()
                    .map(|scanned| scanned.headers.clone())
                    .unwrap_or_default(),
            );
        }
        let mut work = SharedWork::new(group.builder, self.lookup);
        for (id, pch) in group
            .members
            .iter()
            .zip(work.pchs(&wanted, group.prelude()))
        {
            if let Some(pch) = pch {
                self.slots[id].pch.get_or_init(|| pch);
            }
        }
        Outcome {
            commands: work.commands,
            ..Outcome::default()
        }
    }

    fn compile(&self, id: JobId, history: &History) -> Outcome {
        let job = &self.jobs[id];
        let slot = &self.slots[&id];
        let given = self.given(id).unwrap_or_default();
        let key = self.key(id, &given);
        // The jobs before it may have made the same files as ever.
        let miss = match self.look_up(id, &key) {
            Ok(()) => return Outcome::default(),
            Err(Miss::NoRecord) => history.explain(job, &key),
            Err(miss) => miss,
        };

        let start = Instant::now();
        let (result, work) = self.run(id, given);
        let Work {
            commands,
            peak_memory,
            made,
            is_untracked,
        } = work;
        let mut outcome = Outcome {
            commands,
            peak_memory,
            ..Outcome::default()
        };
        match result {
            Ok(record) => {
                let mut cost = None;
                if made.is_empty() && !matches!(job.parts[..], [Part::Check(_)]) {
                    outcome.reason = Some(format!(
                        "{miss}, but what the compiler would read is the same"
                    ));
                } else {
                    outcome.reason = Some(explain(&miss, job, is_untracked));
                    outcome.verb = job.verb();
                    cost = (!is_compiled_elsewhere(job, self.lookup.engine)).then(|| Cost {
                        time: start.elapsed(),
                        peak_memory,
                    });
                }
                slot.for_history.get_or_init(|| (key, cost));
                slot.done.get_or_init(|| Done {
                    record,
                    made,
                    is_untracked,
                });
            }
            Err(_) if job.may_fail() => {}
            Err(fault) => {
                outcome.reason = Some(format!("{miss}, and it failed"));
                outcome.failed = true;
                outcome.out_of_memory = fault.cause == Cause::OutOfMemory;
                *lock(&slot.fault) = Some(fault);
            }
        }
        outcome
    }

    fn run(&self, id: JobId, given: JobFiles) -> (Result<Record, Fault>, Work) {
        let slot = &self.slots[&id];
        let mut run = match Run::start(&self.jobs[id].recipe, given, self.lookup) {
            Ok(run) => run,
            Err(error) => return (Err(error.into()), Work::default()),
        };
        let scanned = lock(&slot.scanned).take();
        let result = run.finish(scanned, slot.pch.get().map(PathBuf::as_path));
        (result, run.work)
    }
}

impl PchGroup<'_> {
    fn prelude(&self) -> Option<&BuiltPrelude> {
        self.prelude.get()?.as_ref()
    }
}

/// Why a job was compiled, and why it was compiled the slow way.
fn explain(miss: &Miss, job: &Job, is_untracked: bool) -> String {
    let mut clauses = vec![miss.to_string()];
    clauses.extend(job.recipe.obstacle.clone());
    if is_untracked {
        clauses.push("it is not cached, since what it reads cannot all be tracked".to_owned());
    }
    clauses.join("; ")
}

/// A short task that only prepares others.
fn preparation<'t>(
    label: String,
    needs: Vec<TaskId>,
    run: impl Fn() -> Outcome + Send + Sync + 't,
) -> Task<'t> {
    Task {
        label,
        is_counted: false,
        needs,
        family: None,
        expected_time: Duration::from_secs(1),
        expected_memory: Some(256 << 20),
        run: Box::new(run),
    }
}
