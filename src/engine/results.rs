//! What a run of the engine leaves: each job's files or its fault, and all the files that they rest
//! on.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::inputs::{InputList, State, pairs};
use super::lookup::{Lookup, Record};
use super::run::Fault;
use crate::job::{Artifact, Job, JobId, Jobs, PortablePath, Roots};
use crate::support::error::{Error, Result};
use crate::support::hash::Hash;

#[derive(Default)]
pub struct Results {
    pub jobs: Jobs,
    endings: BTreeMap<JobId, Ending>,
    /// The lists of inputs that records share. A lost one matters only to whoever asks for it.
    shared_lists: BTreeMap<Hash, Result<InputList>>,
    package: PathBuf,
}

pub type Ending = Result<Done, Fault>;

pub struct Done {
    pub record: Record,
    /// The files that did not come from the cache.
    pub made: Vec<String>,
    /// Whether it was kept out of the cache, since its inputs are not all known.
    pub is_untracked: bool,
}

/// A file that a job read or looked for.
#[derive(Clone, Copy)]
pub struct InputFile {
    pub state: State,
    pub is_toolchain: bool,
}

impl Results {
    pub(super) fn new(jobs: Jobs, endings: BTreeMap<JobId, Ending>, lookup: &Lookup<'_>) -> Self {
        let mut shared_lists = BTreeMap::new();
        for list in endings
            .values()
            .flatten()
            .filter_map(|done| done.record.shared)
        {
            shared_lists
                .entry(list)
                .or_insert_with(|| lookup.shared_list(list));
        }
        Self {
            jobs,
            endings,
            shared_lists,
            package: lookup.engine.root.to_owned(),
        }
    }

    pub fn hash(&self, file: &Artifact) -> Result<Hash> {
        let hash = self
            .done(file.job)
            .and_then(|done| done.record.outputs.get(&file.name));
        hash.copied()
            .ok_or_else(|| Error::compiler("a job did not run"))
    }

    /// Whether a file was made in this run, and did not come from the cache.
    pub fn was_made(&self, file: &Artifact) -> bool {
        self.done(file.job)
            .is_some_and(|done| done.made.contains(&file.name))
    }

    /// Whether the next build must run some job again, whatever has changed by then.
    pub fn has_untracked(&self) -> bool {
        self.endings
            .values()
            .flatten()
            .any(|done| done.is_untracked)
    }

    /// Each job that succeeded, with what its compiler printed.
    pub fn successes(&self) -> impl Iterator<Item = (&Job, &str)> {
        self.records()
            .filter(|(job, _)| !job.only_advises())
            .map(|(job, record)| (job, record.log.as_str()))
    }

    pub fn faults(&self) -> impl Iterator<Item = (&Job, &Fault)> {
        self.endings
            .iter()
            .filter_map(|(id, ending)| Some((&self.jobs[*id], ending.as_ref().err()?)))
    }

    /// Every file that the jobs read or looked for. Most builds never ask, so this is not kept.
    pub fn input_files(&self) -> Result<BTreeMap<PathBuf, InputFile>> {
        let mut files = BTreeMap::new();
        let mut unseen_lists = self.shared_lists.clone();
        let mut previous = None;
        let mut named_files = BTreeSet::new();
        for (job, record) in self.records() {
            let roots = &job.recipe.roots;
            // A source's jobs stand together, and most of them read the same files.
            if previous != Some(&record.own) {
                add_inputs(&record.own, roots, &self.package, &mut files);
                previous = Some(&record.own);
            }
            if let Some(shared) = record.shared.and_then(|list| unseen_lists.remove(&list)) {
                add_inputs(pairs(&shared?), roots, &self.package, &mut files);
            }
            named_files.extend(&job.recipe.named_files);
        }
        for name in named_files {
            let path = self.package.join(name);
            if let Ok(hash) = Hash::of_file(&path) {
                files.insert(
                    path,
                    InputFile {
                        state: State::Contents(hash),
                        is_toolchain: false,
                    },
                );
            }
        }
        Ok(files)
    }

    fn done(&self, job: JobId) -> Option<&Done> {
        self.endings.get(&job)?.as_ref().ok()
    }

    fn records(&self) -> impl Iterator<Item = (&Job, &Record)> {
        self.endings
            .iter()
            .filter_map(|(id, ending)| Some((&self.jobs[*id], &ending.as_ref().ok()?.record)))
    }
}

fn add_inputs<'i>(
    inputs: impl IntoIterator<Item = (&'i PortablePath, &'i State)>,
    roots: &Roots,
    package: &Path,
    files: &mut BTreeMap<PathBuf, InputFile>,
) {
    for (portable, &state) in inputs {
        let Some(path) = roots.resolve(portable, package) else {
            continue;
        };
        let file = InputFile {
            state,
            is_toolchain: roots.is_toolchain(portable),
        };
        // One job may have read a file that another only saw.
        if matches!(state, State::Present | State::LeadsTo(_)) {
            files.entry(path).or_insert(file);
        } else {
            files.insert(path, file);
        }
    }
}
