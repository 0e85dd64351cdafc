//! `--timings`: the jobs as a trace that Perfetto and `chrome://tracing` open.

use std::io;
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Terminal, shortened};
use crate::support::event::{FinishedTask, Reporter};
use crate::support::files;

pub fn write(path: &Path, terminal: &mut Terminal) -> io::Result<()> {
    terminal.finished.sort_by_key(|task| task.started);
    let trace = json!({ "traceEvents": events(&terminal.finished) });
    files::write_atomically(path, &serde_json::to_vec(&trace)?)?;
    terminal.status("Timings", shortened(path));
    Ok(())
}

/// Puts each task into the first lane that is free when it starts.
fn events(tasks: &[FinishedTask]) -> Vec<Value> {
    let origin = tasks.first().map(|task| task.started).unwrap_or_default();
    let mut lane_ends: Vec<Duration> = Vec::new();
    let mut events = Vec::new();
    for task in tasks {
        let lane = lane_ends
            .iter()
            .position(|end| *end <= task.started)
            .unwrap_or_else(|| {
                lane_ends.push(Duration::ZERO);
                lane_ends.len() - 1
            });
        lane_ends[lane] = task.started + task.elapsed;
        // `X` is the format's "complete event", whose times are in microseconds.
        events.push(json!({
            "name": task.label,
            "ph": "X",
            "pid": 1,
            "tid": lane + 1,
            "ts": (task.started - origin).as_micros() as u64,
            "dur": task.elapsed.as_micros() as u64,
            "args": {
                "reason": task.reason,
                "peak_bytes": task.peak_memory,
                "commands": task.commands,
            },
        }));
    }
    events
}
