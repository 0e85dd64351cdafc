//! What a run of the engine leaves: each job's files or its fault, and all the files that the jobs
//! depend on.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::command::Fault;
use super::inputs::{Caching, InputList, State, pairs};
use super::lookup::{Lookup, Record};
use crate::job::{Artifact, Job, JobId, Jobs, PortablePath, Roots};
use crate::support::error::{Error, Result};
use crate::support::hash::Hash;

#[derive(Default)]
pub struct Results {
    pub jobs: Jobs,
    endings: BTreeMap<JobId, JobEnding>,
    /// The lists of the toolchain's headers. A list that the cache has lost is an error only for
    /// [`Self::input_files`].
    shared_lists: BTreeMap<Hash, Result<InputList>>,
    package: PathBuf,
}

pub type JobEnding = Result<Done, Fault>;

pub struct Done {
    pub record: Record,
    /// The files that did not come from the cache.
    pub made: Vec<String>,
    pub caching: Caching,
    pub worker_failure: Option<String>,
}

/// A file that a job read or looked for.
#[derive(Clone, Copy)]
pub struct InputFile {
    pub state: State,
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    pub is_toolchain: bool,
    /// Whether some job knows it by an absolute path, such as one that a `${NAME}` gives.
    pub is_absolute: bool,
}

impl InputFile {
    /// Whether a preprocessor's depfile would list the file.
    #[cfg(feature = "cmake")]
    pub fn was_read(&self) -> bool {
        matches!(self.state, State::Contents(_))
    }
}

impl Results {
    pub(super) fn new(
        jobs: Jobs,
        endings: BTreeMap<JobId, JobEnding>,
        lookup: &Lookup<'_>,
    ) -> Self {
        let mut shared_lists = BTreeMap::new();
        for list in endings
            .values()
            .flatten()
            .filter_map(|done| done.record.toolchain_inputs)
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

    /// The jobs that the next build must run again, whatever has changed by then.
    pub fn untracked(&self) -> impl Iterator<Item = &Job> {
        let endings = self.endings.iter();
        let untracked = endings.filter(|(_, ending)| {
            ending
                .as_ref()
                .is_ok_and(|done| done.caching == Caching::Nothing)
        });
        untracked.map(|(id, _)| &self.jobs[*id])
    }

    /// Each job that failed on a worker and then succeeded here, with what the worker printed.
    pub fn worker_failures(&self) -> impl Iterator<Item = (&Job, &str)> {
        self.endings.iter().filter_map(|(id, ending)| {
            Some((
                &self.jobs[*id],
                ending.as_ref().ok()?.worker_failure.as_deref()?,
            ))
        })
    }

    /// Each job that succeeded, with what its compiler printed.
    pub fn successes(&self) -> impl Iterator<Item = (&Job, &str)> {
        self.records()
            .filter(|(job, _)| !job.may_fail())
            .map(|(job, record)| (job, record.log.as_str()))
    }

    /// What the compiler printed for a job that succeeded.
    #[cfg(feature = "cli")]
    pub fn log(&self, job: JobId) -> &str {
        self.done(job).map_or("", |done| &done.record.log)
    }

    pub fn faults(&self) -> impl Iterator<Item = (&Job, &Fault)> {
        self.endings
            .iter()
            .filter_map(|(id, ending)| Some((&self.jobs[*id], ending.as_ref().err()?)))
    }

    /// Every file that the jobs read or looked for. Most builds never ask, so this is not kept.
    pub fn input_files(&self) -> Result<BTreeMap<PathBuf, InputFile>> {
        self.input_files_of(|_| true)
    }

    /// The same for some of the jobs.
    pub fn input_files_of(
        &self,
        is_wanted: impl Fn(&Job) -> bool,
    ) -> Result<BTreeMap<PathBuf, InputFile>> {
        let mut files = BTreeMap::new();
        let mut unseen_lists = self.shared_lists.clone();
        let mut previous = None;
        let mut named_files = BTreeSet::new();
        for (job, record) in self.records().filter(|(job, _)| is_wanted(job)) {
            let roots = &job.recipe.roots;
            // A source's jobs stand together, and most of them read the same files.
            if previous != Some(&record.user_inputs) {
                add_files(&record.user_inputs, roots, &self.package, &mut files);
                previous = Some(&record.user_inputs);
            }
            if let Some(shared) = record
                .toolchain_inputs
                .and_then(|list| unseen_lists.remove(&list))
            {
                add_files(pairs(&shared?), roots, &self.package, &mut files);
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
                        is_absolute: name.is_absolute(),
                    },
                );
            }
        }
        Ok(files)
    }

    /// The user's folders in which a new file of any name could change a result, each with whether
    /// a job knows it by an absolute path.
    pub fn searched_folders(&self) -> BTreeSet<(PathBuf, bool)> {
        let mut folders = BTreeSet::new();
        for (job, record) in self.records() {
            for folder in &record.searched {
                let path = job.recipe.roots.resolve(folder, &self.package);
                folders.extend(path.map(|path| (path, folder.is_absolute())));
            }
        }
        folders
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

fn add_files<'i>(
    inputs: impl IntoIterator<Item = (&'i PortablePath, &'i State)>,
    roots: &Roots,
    package: &Path,
    files: &mut BTreeMap<PathBuf, InputFile>,
) {
    for (portable, &state) in inputs {
        let Some(path) = roots.resolve(portable, package) else {
            continue;
        };
        let file = files.entry(path).or_insert(InputFile {
            state,
            is_toolchain: roots.is_toolchain(portable),
            is_absolute: false,
        });
        file.is_absolute |= portable.is_absolute();
        // One job may have read a file that another only saw.
        if !matches!(state, State::Present | State::LeadsTo(_)) {
            file.state = state;
        }
    }
}
