//! The last key of each of a package's jobs, for `--explain`, and what the job cost, for the
//! scheduler.

use std::collections::HashMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Engine;
use super::key::JobKey;
use super::lookup::Miss;
use crate::cache::Section;
use crate::job::Job;
use crate::support::hash::Hash;

#[derive(Default)]
pub struct History {
    by_label: HashMap<String, LastRun>,
}

#[derive(Default, Serialize, Deserialize)]
struct LastRun {
    key: JobKey,
    cost: Option<Cost>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Cost {
    pub time: Duration,
    pub peak_memory: u64,
}

impl History {
    pub fn load(engine: &Engine<'_>) -> Self {
        let saved = (engine.cache.store).get(Section::History, Hash::of(&engine.package));
        Self {
            by_label: saved.unwrap_or_default(),
        }
    }

    pub fn save(&self, engine: &Engine<'_>) {
        let key = Hash::of(&engine.package);
        (engine
            .cache
            .store
            .put(Section::History, key, &self.by_label))
        .ok();
    }

    /// A run in which every step came from the cache has no cost, and leaves the earlier one.
    pub fn add(&mut self, job: &Job, key: JobKey, cost: Option<Cost>) {
        let last = self.by_label.entry(job.label()).or_default();
        last.key = key;
        last.cost = cost.or(last.cost);
    }

    pub fn cost(&self, job: &Job) -> Option<Cost> {
        self.by_label.get(&job.label())?.cost
    }

    /// Why a job has no record at all under today's key.
    pub fn explain(&self, job: &Job, key: &JobKey) -> Miss {
        let Some(last) = self.by_label.get(&job.label()) else {
            return Miss::NeverBuilt;
        };
        match key.first_difference(&last.key) {
            Some(part) => Miss::KeyChanged(part.clone()),
            None => Miss::NoRecord,
        }
    }
}
