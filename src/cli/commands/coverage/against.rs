//! `coverage --against`: whether any GPU is served less well than by an earlier release.

use std::collections::{BTreeMap, BTreeSet};

use gpu_bundle::{Gpu, Verdict, Version};

use super::Question;
use super::files::{Binary, best_verdict};
use crate::cli::output::json::Message;
use crate::cli::output::{Terminal, needs};
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;
use crate::support::text;

pub fn check(
    old: &[Binary],
    new: &[Binary],
    question: &Question,
    terminal: &mut Terminal,
) -> Result<()> {
    let both = old.iter().chain(new);
    let gpus: BTreeSet<Gpu> = both
        .flat_map(|binary| question.gpus(&binary.coverage))
        .collect();
    let mut worse = BTreeSet::new();
    let mut notes = Vec::new();
    let mut newer_runtimes: BTreeMap<String, Vec<Gpu>> = BTreeMap::new();
    for gpu in gpus {
        for (part, before, now) in regressions(old, new, gpu) {
            terminal.json(Message::Regression {
                gpu,
                part,
                before,
                now,
            });
            let place = part
                .map(|name| format!(" in `{}`", name.escape_debug()))
                .unwrap_or_default();
            notes.push(format!("{gpu}{place}: `{before}` has become `{now}`"));
            worse.insert(gpu);
        }
        if let (Some(before), Some(now)) = (oldest_runtime(old, gpu), oldest_runtime(new, gpu))
            && now > before
        {
            newer_runtimes
                .entry(needs(gpu.backend(), Some(now)))
                .or_default()
                .push(gpu);
        }
    }
    for (runtime, gpus) in newer_runtimes {
        terminal.warn(format!(
            "{runtime} is now needed for {}, where an older one would do",
            text::short_list(gpus)
        ));
    }
    if worse.is_empty() {
        terminal.status(
            "Compared",
            "no GPU is served less well than before".to_owned(),
        );
        return Ok(());
    }
    const SHOWN_NOTES: usize = 20;
    let message = format!(
        "the earlier release served {} better",
        text::short_list(worse)
    );
    Err(Error::check(message).notes(notes.into_iter().take(SHOWN_NOTES)))
}

/// A worse verdict for the whole, or else for each binary and module that both releases have.
fn regressions<'a>(
    old: &'a [Binary],
    new: &[Binary],
    gpu: Gpu,
) -> Vec<(Option<&'a str>, Verdict, Verdict)> {
    let before = best_verdict(old, gpu);
    let now = best_verdict(new, gpu);
    if now < before {
        return vec![(None, before, now)];
    }
    let current = parts(new, gpu);
    let mut found = Vec::new();
    for (name, before) in parts(old, gpu) {
        if let Some(&now) = current.get(name)
            && now < before
        {
            found.push((Some(name), before, now));
        }
    }
    found
}

/// Containers of other tools are left out, since their numbers shift from release to release.
fn parts(binaries: &[Binary], gpu: Gpu) -> BTreeMap<&str, Verdict> {
    let mut parts = BTreeMap::new();
    for Binary { member, coverage } in binaries {
        let modules = coverage
            .served(gpu)
            .into_iter()
            .filter(|served| !served.is_foreign);
        let modules = modules.filter_map(|served| Some((served.name?, served.verdict)));
        let whole = member.as_deref().map(|name| (name, coverage.verdict(gpu)));
        for (name, verdict) in modules.chain(whole) {
            let best = parts.entry(name).or_insert(verdict);
            *best = verdict.max(*best);
        }
    }
    parts
}

fn oldest_runtime(binaries: &[Binary], gpu: Gpu) -> Option<Version> {
    binaries
        .iter()
        .filter_map(|binary| binary.coverage.summary(gpu).min_runtime)
        .min()
}
