//! Builds a prelude for a group's scans and precompiled headers (PCHs) for its compilations, where
//! that saves more time than it takes.
//!
//! Nothing here can fail a build. A job that gets no help runs its plain commands, and those report
//! whatever is wrong.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::inputs::State;
use super::key::JobFiles;
use super::lookup::{Lookup, Record};
use super::run::Run;
use crate::exec::Outcome;
use crate::job::{Header, PchBuilder, Prelude, Recipe};
use crate::support::stamp::Stamp;

/// Making a prelude costs about what this many scans save by it.
const MIN_SCANS_FOR_PRELUDE: usize = 3;
/// What making a PCH costs, and what each use saves, in tenths of the time to parse its headers.
const PCH_COST: usize = 14;
const PCH_SAVING: usize = 8;

pub struct BuiltPrelude {
    pub prelude: Prelude,
    /// The files that the prelude was made from.
    pub record: Record,
    pub text: PathBuf,
    pub macros: PathBuf,
}

/// Builds the prelude or the PCHs of one group of jobs.
pub struct PchWork<'a> {
    builder: &'a dyn PchBuilder,
    lookup: &'a Lookup<'a>,
    commands: Vec<String>,
}

/// A PCH that could be used.
struct PchCandidate<'a> {
    headers: &'a [Header],
    source: PathBuf,
    recipe: Recipe,
    /// The PCH, if an earlier build left it in the cache.
    built: Option<PathBuf>,
}

/// One job's need, and the best PCH that it has been given so far.
struct Consumer<'a> {
    headers: &'a [Header],
    covered_bytes: usize,
    pch: Option<PathBuf>,
}

impl<'a> PchWork<'a> {
    pub fn new(builder: &'a dyn PchBuilder, lookup: &'a Lookup<'a>) -> Self {
        Self {
            builder,
            lookup,
            commands: Vec::new(),
        }
    }

    pub fn into_outcome(self) -> Outcome {
        Outcome {
            commands: self.commands,
            ..Outcome::default()
        }
    }

    pub fn prelude(&mut self, scans: usize) -> Option<BuiltPrelude> {
        let prelude = self.builder.prelude();
        let record = match self.lookup.find_standalone(&prelude.recipe) {
            None if scans >= MIN_SCANS_FOR_PRELUDE => self.build(&prelude.recipe, None),
            found => found,
        }?;
        Some(BuiltPrelude {
            text: self.output_path(&record, Prelude::TEXT)?,
            macros: self.output_path(&record, Prelude::MACROS)?,
            prelude,
            record,
        })
    }

    /// Takes the headers that each job starts with, and returns the PCH that each is to use.
    pub fn pchs(
        &mut self,
        wanted: &[&[Header]],
        prelude: Option<&BuiltPrelude>,
    ) -> Vec<Option<PathBuf>> {
        let mut consumers = Vec::new();
        let mut prefixes = BTreeSet::new();
        for &headers in wanted {
            consumers.push(Consumer {
                headers,
                covered_bytes: 0,
                pch: None,
            });
            prefixes.extend((1..=headers.len()).map(|count| &headers[..count]));
        }
        let mut candidates: Vec<_> = prefixes
            .into_iter()
            .filter_map(|headers| self.candidate(headers))
            .collect();
        while let Some(best) = take_best(&mut candidates, &consumers) {
            let built = best.built.clone().or_else(|| {
                // A scan of a file that has only just been written would have to be done again.
                Stamp::of(&best.source)?.wait_until_settled();
                let record = self.build(&best.recipe, prelude)?;
                self.pch_path(&record)
            });
            let Some(pch) = built else { break };
            for consumer in consumers
                .iter_mut()
                .filter(|consumer| best.extra_bytes_for(consumer) > 0)
            {
                consumer.covered_bytes = best.bytes();
                consumer.pch = Some(pch.clone());
            }
        }
        consumers.into_iter().map(|consumer| consumer.pch).collect()
    }

    fn candidate<'h>(&self, headers: &'h [Header]) -> Option<PchCandidate<'h>> {
        // The compiler looks for this file again whenever the PCH is used, so it lives in the
        // cache.
        let source = self.builder.source(headers);
        let (_, path) = self
            .lookup
            .engine
            .cache
            .store
            .put_blob(source.as_bytes())
            .ok()?;
        let recipe = self.builder.recipe(&path);
        let built = self
            .lookup
            .find_standalone(&recipe)
            .and_then(|record| self.pch_path(&record));
        Some(PchCandidate {
            headers,
            source: path,
            recipe,
            built,
        })
    }

    fn build(&mut self, recipe: &Recipe, prelude: Option<&BuiltPrelude>) -> Option<Record> {
        let mut run = Run::start(recipe, JobFiles::new(), self.lookup).ok()?;
        if let Ok(scanned) = run.scan(&recipe.scans, prelude) {
            run.run_to_end(Some(scanned.into()), None).ok();
        }
        self.commands.append(&mut run.work.commands);
        // A record is stored, and so found, only if all of its inputs are known.
        self.lookup.find_standalone(recipe)
    }

    /// A PCH that has read a file of the user's, by whatever flag, is not used: clang miscompiles
    /// some of those. The one such file that it may have is its own source.
    fn pch_path(&self, record: &Record) -> Option<PathBuf> {
        let read = record
            .user_inputs
            .values()
            .filter(|state| matches!(state, State::Contents(_)));
        if read.count() > 1 {
            return None;
        }
        self.output_path(record, record.outputs.keys().next()?)
    }

    /// Shared work that warned is not used, since the warning would be lost to the jobs.
    fn output_path(&self, record: &Record, name: &str) -> Option<PathBuf> {
        if !record.log.is_empty() {
            return None;
        }
        self.lookup
            .engine
            .cache
            .blob_path(*record.outputs.get(name)?)
    }
}

/// Takes the candidate that saves the most, if any saves more than it costs.
fn take_best<'h>(
    candidates: &mut Vec<PchCandidate<'h>>,
    consumers: &[Consumer<'_>],
) -> Option<PchCandidate<'h>> {
    let gains = candidates.iter().map(|candidate| candidate.gain(consumers));
    let (position, gain) = gains.enumerate().max_by_key(|(_, gain)| *gain)?;
    (gain > 0).then(|| candidates.swap_remove(position))
}

impl PchCandidate<'_> {
    fn bytes(&self) -> usize {
        self.headers.last().map_or(0, |header| header.total_bytes)
    }

    /// How much more of a job's headers this covers than the PCH that the job has.
    fn extra_bytes_for(&self, consumer: &Consumer<'_>) -> usize {
        if !consumer.headers.starts_with(self.headers) {
            return 0;
        }
        self.bytes().saturating_sub(consumer.covered_bytes)
    }

    fn gain(&self, consumers: &[Consumer<'_>]) -> usize {
        let saving: usize = consumers
            .iter()
            .map(|consumer| self.extra_bytes_for(consumer) * PCH_SAVING)
            .sum();
        let cost = if self.built.is_some() {
            0
        } else {
            self.bytes() * PCH_COST
        };
        saving.saturating_sub(cost)
    }
}
