//! Runs a graph of jobs through the cache. The engine knows no plan and no vendor's flag.
//!
//! A job goes through three stages, and stops at the first one that gives its result:
//!
//! 1. **Look up** ([`lookup`]). The cache has records of earlier runs under the job's key. If all
//!    files that a record lists are unchanged, no process starts.
//! 2. **Scan** ([`scan`]). The preprocessor runs, to list the files that the source reads and to
//!    give a digest of the preprocessed text.
//! 3. **Steps** ([`run`]). Each step has a key of its own, and runs only if the cache lacks it.
//!
//! [`key`] has the table of what enters each key. [`sharing`] orders the jobs that have work in
//! common, so that the work is done once.

mod command;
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
mod sharing;
mod snapshot;
mod step;

use std::path::Path;
use std::time::Duration;

pub use self::command::Cause;
use self::graph::Graph;
pub use self::results::Results;
use crate::cache::Cache;
use crate::exec::{Scheduler, Scratch, Tasks};
use crate::job::{Environment, JobId, Jobs, Wrapper};
use crate::support::error::Result;
use crate::support::event::Reporter;
use crate::support::stamp::Stamps;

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
    /// The compilers' own files, as they were when the compilers were probed.
    pub compiler_files: Stamps,
    /// The phrases by which a compiler's driver says that a child ran out of memory.
    pub out_of_memory_signs: Vec<&'static str>,
}

/// One package's jobs.
pub struct Batch<'a> {
    pub engine: Engine<'a>,
    pub jobs: Jobs,
    /// The jobs to run, in ascending order. A shard wants only some.
    pub wanted: Vec<JobId>,
}

/// Runs the jobs of all packages in one pool. A job's failure is in its package's results.
pub fn run(
    batches: Vec<Batch<'_>>,
    scheduler: &Scheduler,
    reporter: &mut dyn Reporter,
) -> Result<Vec<Results>> {
    let graphs: Vec<Graph<'_>> = batches.into_iter().map(Graph::look_up_all).collect();
    let mut tasks = Tasks::default();
    for graph in &graphs {
        graph.announce(reporter);
        graph.add_tasks(&mut tasks);
    }
    let ran = scheduler.run(tasks, reporter);
    // An interrupted build still saves what its finished jobs cost.
    let results = graphs.into_iter().map(Graph::finish).collect();
    ran.map(|()| results)
}
