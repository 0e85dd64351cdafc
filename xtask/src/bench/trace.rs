//! What a build's `--timings` say: where its time went, and how long it would take on more cores.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

/// The tasks of a module build, in the order in which they started.
pub struct Trace(Vec<Task>);

struct Task {
    stage: Stage,
    source: String,
    target: String,
    time: Duration,
    /// The target whose PTX the task has assembled, if that is not its own.
    leader: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Prelude,
    Scan,
    Headers,
    SharedStep,
    Compile,
    Compress,
}

impl Trace {
    pub fn read(path: &Path) -> Result<Self> {
        let trace: Value = serde_json::from_slice(&fs_err::read(path)?)?;
        let events = trace["traceEvents"].as_array().context("no events")?;
        let tasks: Option<Vec<Task>> = events.iter().map(Task::of).collect();
        Ok(Self(tasks.context("an event is not as expected")?))
    }

    pub fn print_profile(&self) {
        let mut times: BTreeMap<Stage, Duration> = BTreeMap::new();
        for task in &self.0 {
            *times.entry(task.stage).or_default() += task.time;
        }
        println!("  time in each stage: {times:.1?}");
    }

    pub fn leader_of(&self, source: &str, target: &str) -> Option<&str> {
        let mut tasks = self
            .0
            .iter()
            .filter(|it| it.source == source && it.target == target);
        tasks.find_map(|task| task.leader.as_deref())
    }

    /// Gives each free core the first task that is ready. Returns when the last one ends, and the
    /// longest chain or the total over all cores, whichever is more.
    pub fn simulate(&self, cores: u32) -> (Duration, Duration) {
        let total: Duration = self.0.iter().map(|task| task.time).sum();
        let longest_chain = self.schedule(self.0.len());
        (
            self.schedule(cores as usize),
            longest_chain.max(total / cores),
        )
    }

    fn schedule(&self, cores: usize) -> Duration {
        let mut now = Duration::ZERO;
        let mut waiting: Vec<&Task> = self.0.iter().collect();
        let mut running: Vec<(Duration, &Task)> = Vec::new();
        loop {
            let mut unfinished = waiting.clone();
            unfinished.extend(running.iter().map(|(_, task)| task));
            waiting.retain(|task| {
                let may_start =
                    running.len() < cores && !unfinished.iter().any(|other| task.needs(other));
                if may_start {
                    running.push((now + task.time, task));
                }
                !may_start
            });
            let Some(next_end) = running.iter().map(|(end, _)| *end).min() else {
                return now;
            };
            now = next_end;
            running.retain(|(end, _)| *end > now);
        }
    }
}

impl Task {
    /// Reads a name such as `scan kernels/fill.hip [gfx90a]`.
    fn of(event: &Value) -> Option<Self> {
        let (what, target) = event["name"].as_str()?.split_once(" [")?;
        let stage = match what.split(' ').next()? {
            "prelude" => Stage::Prelude,
            "scan" => Stage::Scan,
            "headers" => Stage::Headers,
            "shared" => Stage::SharedStep,
            "compress" => Stage::Compress,
            _ => Stage::Compile,
        };
        let reason = event["args"]["reason"].as_str().unwrap_or_default();
        let leader = reason.split_once("it shares the PTX of ");
        Some(Self {
            stage,
            source: what.rsplit(' ').next()?.to_owned(),
            target: target.trim_end_matches(']').to_owned(),
            time: Duration::from_micros(event["dur"].as_u64()?),
            leader: leader.map(|(_, target)| target.to_owned()),
        })
    }

    fn needs(&self, other: &Self) -> bool {
        match (self.stage, other.stage) {
            (Stage::Compress, earlier) => earlier < Stage::Compress,
            (Stage::SharedStep, Stage::Scan) | (Stage::Compile, Stage::SharedStep) => {
                other.source == self.source
            }
            (Stage::Compile, Stage::Scan) => false,
            (later, earlier) => earlier < later && other.target == self.target,
        }
    }
}
