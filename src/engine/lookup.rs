//! Finds a job's result without running anything, or says why there is none.
//!
//! Under a job's key lie records. Each lists the state of every input for which it holds.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::Engine;
use super::inputs::{InputList, Inputs, Observer, State, pairs};
use super::key::{JobFiles, JobKey, KeyPart};
use super::witness::{SharedStamps, Sightings};
use crate::job::{PortablePath, Recipe, Roots};
use crate::support::error::Result;
use crate::support::hash::Hash;
use crate::support::lock;

/// One run of a job, as the cache keeps it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Record {
    pub own: Inputs,
    /// The user's folders in which a new file of any name could matter. A record that has some is
    /// never stored.
    #[serde(skip)]
    pub searched: BTreeSet<PortablePath>,
    /// The blob that lists the inputs which many jobs share.
    pub shared: Option<Hash>,
    pub outputs: JobFiles,
    /// The compiler's warnings.
    pub log: String,
}

/// Why a job must run. It displays as `--explain` says it.
#[derive(Clone)]
pub enum Miss {
    NeverBuilt,
    KeyChanged(KeyPart),
    NoRecord,
    Evicted,
    RootChanged,
    Appeared(PathBuf),
    Changed(PathBuf),
    Gone(PathBuf),
}

pub struct Lookup<'a> {
    pub engine: &'a Engine<'a>,
    pub observer: Observer<'a>,
    pub sightings: Sightings,
    pub shared_stamps: SharedStamps,
    shared_lists: Mutex<HashMap<Hash, InputList>>,
    /// What has been found to hold, so that thousands of jobs ask about a header once. A `PathBuf`
    /// would be hashed a component at a time, which takes longer than asking the disk.
    confirmed: Mutex<HashMap<OsString, State>>,
    shared_verdicts: Mutex<HashMap<Hash, Result<(), Miss>>>,
    gates: Mutex<HashMap<Hash, Arc<Mutex<()>>>>,
}

impl<'a> Lookup<'a> {
    pub fn new(engine: &'a Engine<'a>) -> Self {
        Self {
            engine,
            observer: Observer::new(engine.root, &engine.cache.hashes),
            sightings: Sightings::default(),
            shared_stamps: SharedStamps::default(),
            shared_lists: Mutex::default(),
            confirmed: Mutex::default(),
            shared_verdicts: Mutex::default(),
            gates: Mutex::default(),
        }
    }

    /// The error tells how the most recently used record fails.
    pub fn find(&self, key: &JobKey, roots: &Roots) -> Result<Record, Miss> {
        let mut first_miss = None;
        for record in self
            .engine
            .cache
            .store
            .records::<Record>(key.of_records(self.engine))
        {
            match self.check_record(&record, roots) {
                Ok(()) => return Ok(record),
                Err(miss) => first_miss = first_miss.or(Some(miss)),
            }
        }
        Err(first_miss.unwrap_or(Miss::NoRecord))
    }

    /// The result of a recipe that takes no file from another, if it holds at this very moment.
    pub fn find_standalone(&self, recipe: &Recipe) -> Option<Record> {
        let key = JobKey::new(recipe, &JobFiles::new(), self.engine);
        let record = self.find(&key, &recipe.roots).ok()?;
        self.still_holds(&record, &recipe.roots).then_some(record)
    }

    /// The jobs that share a step take turns by this, so that all but one find its result.
    pub fn gate(&self, step: Hash) -> Arc<Mutex<()>> {
        lock(&self.gates).entry(step).or_default().clone()
    }

    pub fn has_all(&self, files: &JobFiles) -> bool {
        files
            .values()
            .all(|hash| self.engine.cache.blob_path(*hash).is_some())
    }

    pub fn shared_list(&self, hash: Hash) -> Result<InputList> {
        if let Some(list) = lock(&self.shared_lists).get(&hash) {
            return Ok(list.clone());
        }
        let list: Vec<_> = self.engine.cache.store.shared(hash)?;
        let list = InputList::from(list);
        lock(&self.shared_lists).insert(hash, list.clone());
        Ok(list)
    }

    /// Unlike a lookup, this trusts nothing that was found earlier.
    pub fn still_holds(&self, record: &Record, roots: &Roots) -> bool {
        let shared = record
            .shared
            .and_then(|hash| self.shared_list(hash).ok())
            .unwrap_or_default();
        record
            .own
            .iter()
            .chain(pairs(&shared))
            .all(|(path, state)| {
                let path = roots.resolve(path, self.engine.root);
                path.is_some_and(|path| state.holds(&path, &self.engine.cache.hashes))
            })
    }

    fn check_record(&self, record: &Record, roots: &Roots) -> Result<(), Miss> {
        self.check_inputs(&record.own, roots)?;
        if let Some(list) = record.shared {
            self.check_shared(list, roots)?;
        }
        if self.has_all(&record.outputs) {
            Ok(())
        } else {
            Err(Miss::Evicted)
        }
    }

    fn check_shared(&self, list: Hash, roots: &Roots) -> Result<(), Miss> {
        if let Some(verdict) = lock(&self.shared_verdicts).get(&list) {
            return verdict.clone();
        }
        let verdict = match self.shared_list(list) {
            Ok(inputs) => self.check_inputs(pairs(&inputs), roots),
            Err(_) => Err(Miss::Evicted),
        };
        lock(&self.shared_verdicts).insert(list, verdict.clone());
        verdict
    }

    fn check_inputs<'i>(
        &self,
        inputs: impl IntoIterator<Item = (&'i PortablePath, &'i State)>,
        roots: &Roots,
    ) -> Result<(), Miss> {
        let mut confirmed = lock(&self.confirmed);
        for (path, &state) in inputs {
            let path = roots
                .resolve(path, self.engine.root)
                .ok_or(Miss::RootChanged)?;
            if confirmed.get(path.as_os_str()) == Some(&state) {
                continue;
            }
            if !state.holds(&path, &self.engine.cache.hashes) {
                return Err(Miss::of_file(&path, state, self.engine.root));
            }
            confirmed.insert(path.into(), state);
        }
        Ok(())
    }
}

impl Miss {
    fn of_file(path: &Path, recorded: State, package: &Path) -> Self {
        let shown = path.strip_prefix(package).unwrap_or(path).to_owned();
        match recorded {
            State::Absent => Self::Appeared(shown),
            _ if path.exists() => Self::Changed(shown),
            _ => Self::Gone(shown),
        }
    }
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NeverBuilt => f.write_str("it has not been built before"),
            Self::KeyChanged(part) => write!(f, "{part} changed"),
            Self::NoRecord => f.write_str("the cache has no record of its inputs"),
            Self::Evicted => f.write_str("its cache entry was damaged or evicted"),
            Self::RootChanged => f.write_str("an include folder changed"),
            Self::Appeared(path) => write!(f, "{} appeared", path.display()),
            Self::Changed(path) => write!(f, "{} changed", path.display()),
            Self::Gone(path) => write!(f, "{} is gone", path.display()),
        }
    }
}
