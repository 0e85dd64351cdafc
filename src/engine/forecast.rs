//! How much time and memory a job is likely to take, so that the scheduler can plan with it.

use std::time::Duration;

use super::Engine;
use super::history::History;
use crate::job::{Job, Step, Wrapper};

/// What a job takes of this machine's memory while a server compiles it.
const SCAN_AND_CLIENT_MEMORY: u64 = 32 << 20;

pub struct Forecast<'a> {
    history: &'a History,
    engine: &'a Engine<'a>,
}

impl<'a> Forecast<'a> {
    pub fn new(history: &'a History, engine: &'a Engine<'a>) -> Self {
        Self { history, engine }
    }

    pub fn time(&self, job: &Job) -> Duration {
        match self.history.cost(job) {
            Some(cost) => cost.time,
            None if job.only_packs() => Duration::from_millis(300),
            None => {
                let source = fs_err::read_to_string(self.engine.root.join(&job.source));
                guess_time(&source.unwrap_or_default())
            }
        }
    }

    pub fn memory(&self, job: &Job) -> Option<u64> {
        if is_compiled_elsewhere(job, self.engine) {
            return Some(SCAN_AND_CLIENT_MEMORY);
        }
        Some(self.history.cost(job)?.peak_memory)
    }
}

pub fn is_compiled_elsewhere(job: &Job, engine: &Engine<'_>) -> bool {
    engine.wrapper.is_some_and(Wrapper::is_sccache)
        && job.recipe.steps.iter().any(Step::is_wrappable)
}

/// With no history, a source is judged by its length, and by its lines that only call a macro or
/// instantiate a template, since each of those tends to stamp out a kernel.
fn guess_time(source: &str) -> Duration {
    let is_macro = |name: &str| {
        name.len() > 1
            && name
                .bytes()
                .all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == b'_')
    };
    let stamps_out = |line: &&str| {
        line.starts_with("template ") && line.ends_with(';')
            || line.split_once('(').is_some_and(|(name, _)| is_macro(name))
    };
    let kernels = source.lines().filter(stamps_out).count() as u64;
    Duration::from_secs(1) + Duration::from_micros(source.len() as u64 * 100 + kernels * 50_000)
}
