//! Builds a prelude for a group's scans and precompiled headers (PCHs) for its compilations, where
//! that saves more time than it takes.
//!
//! Nothing here can fail a build. A job that gets no help runs its plain commands, and those report
//! whatever is wrong.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::inputs::State;
use super::key::{JobFiles, JobKey};
use super::lookup::{Lookup, Record};
use super::run::Run;
use crate::exec::Outcome;
use crate::job::{Header, PCH, PchBuilder, Prelude, ProjectHeader, Recipe};
use crate::support::hash::Hash;
use crate::support::lock;
use crate::support::stamp::Stamp;

/// Making a prelude costs about what this many scans save by it.
const MIN_SCANS_FOR_PRELUDE: usize = 3;
/// What making a PCH costs, and what each use saves, in tenths of the time to parse its headers.
const PCH_COST: usize = 14;
const PCH_SAVING: usize = 8;
/// A project's header is also compiled without its PCH.
const PROBE_COST: usize = 10;

pub struct BuiltPrelude {
    pub prelude: Prelude,
    /// The files that the prelude was made from.
    pub record: Record,
    pub text: PathBuf,
    pub macros: PathBuf,
}

#[derive(Clone)]
pub struct BuiltPch {
    /// What a compile is given to use it.
    pub args: Vec<String>,
    /// What the compiler has said of the headers, and will not say again.
    pub warnings: String,
    pub has_project_header: bool,
}

impl BuiltPch {
    /// Whether an output might have other symbols without the PCH.
    ///
    /// Clang calls unnamed types `$_0`, `$_1` and so on, in the order in which it first needs their
    /// names. A variable in a project's header is seen earlier from a PCH, so its type can take the
    /// number of another. The host's code would then launch the wrong instance of a template.
    pub fn may_have_renamed(&self, output: &[u8]) -> bool {
        let is_numbered = |name: &[u8]| matches!(name, [b'3'..=b'9', b'$', b'_', b'0'..=b'9']);
        self.has_project_header && output.windows(4).any(is_numbered)
    }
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
    is_cached: bool,
}

/// One job's need, and the best PCH that it has been given so far.
pub struct Consumer<'a> {
    headers: &'a [Header],
    covered_bytes: usize,
    pub pch: Option<BuiltPch>,
    /// Why that PCH lacks the project's header, as a clause for `--explain`.
    pub objection: Option<String>,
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
        };
        // A warning would be lost to the scans.
        let record = record.filter(|record| record.log.is_empty())?;
        Some(BuiltPrelude {
            text: self.output_path(&record, Prelude::TEXT)?,
            macros: self.output_path(&record, Prelude::MACROS)?,
            prelude,
            record,
        })
    }

    /// Takes the headers that each job starts with, and returns the PCH that each is to use.
    pub fn pchs<'h>(
        &mut self,
        wanted: &[&'h [Header]],
        prelude: Option<&BuiltPrelude>,
    ) -> Vec<Consumer<'h>> {
        let mut consumers = Vec::new();
        let mut prefixes = BTreeSet::new();
        for &headers in wanted {
            consumers.push(Consumer {
                headers,
                covered_bytes: 0,
                pch: None,
                objection: None,
            });
            prefixes.extend((1..=headers.len()).map(|count| &headers[..count]));
        }
        let mut candidates: Vec<_> = prefixes
            .into_iter()
            .filter_map(|headers| self.candidate(headers))
            .collect();
        while let Some(best) = take_best(&mut candidates, &consumers) {
            let result = self.obtain(&best, prelude);
            let served = consumers
                .iter_mut()
                .filter(|it| best.extra_bytes_for(it) > 0);
            match (result, ProjectHeader::among(best.headers)) {
                (Ok(pch), _) => served.for_each(|consumer| {
                    consumer.covered_bytes = best.bytes();
                    consumer.pch = Some(pch.clone());
                }),
                (Err(why), Some(ProjectHeader { path, .. })) => served.for_each(|consumer| {
                    consumer.objection = Some(format!("{path} is not precompiled, since {why}"));
                }),
                (Err(_), None) => break,
            }
        }
        for consumer in &mut consumers {
            if let [.., last] = consumer.headers
                && let Some(ProjectHeader { path, .. }) = ProjectHeader::among(consumer.headers)
                && consumer.covered_bytes < last.total_bytes
            {
                consumer.objection.get_or_insert_with(|| {
                    format!(
                        "{path} is not precompiled, since too few sources share it for its size"
                    )
                });
            }
        }
        consumers
    }

    /// Takes a PCH from the cache or builds it, and checks it. The error is a clause.
    fn obtain(
        &mut self,
        candidate: &PchCandidate<'_>,
        prelude: Option<&BuiltPrelude>,
    ) -> Result<BuiltPch, &'static str> {
        const FAILS: &str = "it does not compile by itself";
        let PchCandidate {
            headers,
            source,
            recipe,
            ..
        } = candidate;
        let record = self.find_or_build(recipe, source, prelude).ok_or(FAILS)?;
        for condition in self.builder.conditions(source, headers) {
            // The recipe may be another group's, which this group's prelude does not suit.
            let record = self.find_or_build(&condition.recipe, source, None);
            let expected = Hash::of_bytes(condition.contents.as_bytes());
            if record.ok_or(FAILS)?.outputs.get(condition.file) != Some(&expected) {
                return Err(condition.objection);
            }
        }
        // Clang miscompiles some of the user's files from a PCH, so none may get in by a flag. The one
        // such file that every PCH has is its own source.
        let read = record
            .user_inputs
            .values()
            .filter(|it| matches!(it, State::Contents(_)));
        if read.count() > 1 && ProjectHeader::among(headers).is_none() {
            return Err(FAILS);
        }
        let source = source.to_string_lossy();
        let warnings = record
            .log
            .split_inclusive('\n')
            .filter(|line| !line.contains(&*source));
        let path = self.output_path(&record, PCH).ok_or(FAILS)?;
        Ok(BuiltPch {
            args: self.builder.args(&path, headers),
            warnings: warnings.collect(),
            has_project_header: ProjectHeader::among(headers).is_some(),
        })
    }

    fn find_or_build(
        &mut self,
        recipe: &Recipe,
        source: &Path,
        prelude: Option<&BuiltPrelude>,
    ) -> Option<Record> {
        let key = Hash::of(&JobKey::new(recipe, &JobFiles::new(), &self.lookup.engine));
        let of_recipe = lock(&self.lookup.pch_locks).entry(key).or_default().clone();
        let _building = lock(&of_recipe);
        self.lookup.find_standalone(recipe).or_else(|| {
            // A scan of a file that has only just been written would have to be done again.
            Stamp::of(source)?.wait_until_settled();
            self.build(recipe, prelude)
        })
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
        let recipe = self.builder.recipe(&path, headers);
        Some(PchCandidate {
            is_cached: self.lookup.find_standalone(&recipe).is_some(),
            headers,
            source: path,
            recipe,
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

    fn output_path(&self, record: &Record, name: &str) -> Option<PathBuf> {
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
        let cost = match (self.is_cached, ProjectHeader::among(self.headers)) {
            (true, _) => 0,
            (false, None) => self.bytes() * PCH_COST,
            (false, Some(_)) => self.bytes() * (PCH_COST + PROBE_COST),
        };
        saving.saturating_sub(cost)
    }
}
