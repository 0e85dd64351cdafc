//! Runs a graph of jobs through the cache. It names no vendor, and knows nothing of plans.
//!
//! Each job is looked up first, which starts no process. A job that misses is scanned, and then
//! each of its steps comes from the cache or is run.

mod forecast;
mod graph;
mod history;
mod inputs;
mod key;
mod lookup;
mod pch;
mod results;
mod run;
mod scan;
mod search;
mod witness;

use std::path::Path;
use std::time::Duration;

use self::graph::Graph;
use self::history::History;
use self::lookup::Lookup;
pub use self::results::Results;
pub use self::run::Cause;
use crate::cache::Cache;
use crate::exec::{Scheduler, Scratch, Tasks};
use crate::job::{Environment, JobId, Jobs, Wrapper};
use crate::support::error::Result;
use crate::support::event::Reporter;
use crate::support::stamp::Stamps;
use crate::support::text;

/// What one package's jobs run with.
pub struct Engine<'a> {
    pub package: &'a str,
    /// The package's folder, in which every command runs.
    pub root: &'a Path,
    pub cache: &'a Cache,
    pub scratch: &'a Scratch,
    pub environment: &'a Environment,
    pub wrapper: Option<&'a Wrapper>,
    pub time_limit: Duration,
    /// The files that the compilers were made of when they were probed.
    pub compiler_files: Stamps,
    /// The phrases by which a compiler's driver says that a child ran out of memory.
    pub out_of_memory_signs: Vec<&'static str>,
}

/// One package's jobs, of which the `wanted` ones are in order.
pub struct Batch<'a> {
    pub engine: Engine<'a>,
    pub jobs: Jobs,
    pub wanted: Vec<JobId>,
}

/// Runs the jobs of all packages in one pool. A job's failure is in its package's results.
pub fn run(
    batches: Vec<Batch<'_>>,
    scheduler: &Scheduler,
    reporter: &mut dyn Reporter,
) -> Result<Vec<Results>> {
    let (engines, work): (Vec<Engine<'_>>, Vec<(Jobs, Vec<JobId>)>) = batches
        .into_iter()
        .map(|batch| (batch.engine, (batch.jobs, batch.wanted)))
        .unzip();
    let lookups: Vec<Lookup<'_>> = engines.iter().map(Lookup::new).collect();
    let graphs: Vec<Graph<'_>> = work
        .iter()
        .zip(&lookups)
        .map(|((jobs, _), lookup)| Graph::new(jobs, lookup))
        .collect();

    let mut unfinished = Vec::new();
    for ((graph, engine), (jobs, wanted)) in graphs.iter().zip(&engines).zip(&work) {
        let mut missed = wanted.clone();
        missed.retain(|job| !graph.take_from_cache(*job));
        if !missed.is_empty() {
            let all = text::count(jobs.len(), "kernel job");
            reporter.status(
                "Building",
                format!("{} of {all} for {}", missed.len(), engine.package),
            );
            let store = &engine.cache.store;
            unfinished.push((graph, missed, History::load(store, engine.package), store));
        }
    }
    let mut tasks = Tasks::default();
    for (graph, missed, history, _) in &unfinished {
        graph.add_tasks(missed, history, &mut tasks);
    }
    let ran = scheduler.run(tasks, reporter);
    for (graph, _, mut history, store) in unfinished {
        graph.add_costs_to(&mut history);
        history.save(store);
    }
    ran?;

    let endings = Vec::from_iter(graphs.into_iter().map(Graph::into_endings));
    let all = work.into_iter().zip(endings).zip(&lookups);
    Ok(all
        .map(|(((jobs, _), endings), lookup)| Results::new(jobs, endings, lookup))
        .collect())
}
