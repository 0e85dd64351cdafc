//! `coverage --against`: whether any GPU is served less well than by an earlier release.

use std::collections::{BTreeMap, BTreeSet};

use gpu_bundle::{Gpu, Version};

use super::Query;
use super::collection::Collection;
use crate::cli::output::json::Message;
use crate::cli::output::{Columns, Terminal, needs};
use crate::plan::coverage::Grade;
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;
use crate::support::text;

pub fn check(
    old: &Collection,
    new: &Collection,
    query: &Query,
    terminal: &mut Terminal,
) -> Result<()> {
    let gpus = query.gpus(&(&old.targets() | &new.targets()));
    show_changes(old, new, &gpus, terminal);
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
            notes.push(if before == now {
                format!("{gpu}: it is still `{now}`, and more of its code is missing")
            } else {
                format!("{gpu}{place}: `{before}` has become `{now}`")
            });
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
            "{runtime} is now needed for {}; the earlier release ran on an older version",
            text::short_list(gpus)
        ));
    }
    if worse.is_empty() {
        terminal.conclude("Compared", "no GPU is served less well than before");
        return Ok(());
    }
    const SHOWN_NOTES: usize = 20;
    let message = format!(
        "the earlier release served {} better",
        text::short_list(worse)
    );
    Err(Error::check(message).notes(notes.into_iter().take(SHOWN_NOTES)))
}

/// Shows each GPU whose verdict has changed, for better or for worse.
fn show_changes(old: &Collection, new: &Collection, gpus: &[Gpu], terminal: &mut Terminal) {
    let mut rows = vec![text::strings(["GPU", "before", "now"])];
    for &gpu in gpus {
        let (before, now) = (old.verdicts(gpu).grade(), new.verdicts(gpu).grade());
        if before != now {
            rows.push(vec![gpu.to_string(), before.to_string(), now.to_string()]);
        }
    }
    if rows.len() > 1 {
        if !terminal.is_markdown {
            terminal.show("");
        }
        terminal.table(rows, Columns::keys(&[0]));
    }
}

/// Each verdict that has become worse: for the whole release, and for each binary or module that
/// both releases have.
fn regressions<'a>(
    old: &'a Collection,
    new: &Collection,
    gpu: Gpu,
) -> Vec<(Option<&'a str>, Grade, Grade)> {
    let (had, has) = (old.verdicts(gpu), new.verdicts(gpu));
    let (before, now) = (had.grade(), has.grade());
    let has_shrunk = (before, now) == (Grade::Partial, Grade::Partial)
        && has.with_machine_code() < had.with_machine_code()
        && has.without_machine_code() > had.without_machine_code();
    let mut found = Vec::new();
    if now < before || has_shrunk {
        found.push((None, before, now));
        // Only a `partial` verdict needs a list of the affected parts.
        if now != Grade::Partial {
            return found;
        }
    }
    let current = parts(new, gpu);
    for (name, before) in parts(old, gpu) {
        if let Some(&now) = current.get(name)
            && now < before
        {
            found.push((Some(name), before, now));
        }
    }
    found
}

/// The verdict for each binary and module. Other tools' containers are left out, since they have
/// only numbers, which change between releases.
fn parts(collection: &Collection, gpu: Gpu) -> BTreeMap<&str, Grade> {
    let mut parts = BTreeMap::new();
    for binary in &collection.binaries {
        let (member, coverage) = (&binary.member, &binary.coverage);
        let modules = coverage
            .served(gpu)
            .into_iter()
            .filter(|served| !served.is_foreign);
        let modules = modules.filter_map(|served| Some((served.name?, served.verdict.into())));
        let whole = member.as_deref().map(|name| (name, coverage.grade(gpu)));
        for (name, verdict) in modules.chain(whole) {
            let best = parts.entry(name).or_insert(verdict);
            *best = verdict.max(*best);
        }
    }
    parts
}

fn oldest_runtime(collection: &Collection, gpu: Gpu) -> Option<Version> {
    collection
        .binaries
        .iter()
        .filter_map(|binary| binary.coverage.summary(gpu).min_runtime)
        .min()
}
