//! What a job depends on: the files that it read, and the places where a new file would change what
//! it reads.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::search::HeaderSearch;
use crate::cache::FileHashes;
use crate::job::depfile::SearchPath;
use crate::job::includes::{self, Include};
use crate::job::{PortablePath, Roots};
use crate::support::hash::Hash;
use crate::support::lock;
use crate::support::os;

pub type Inputs = BTreeMap<PortablePath, State>;
/// The same as a list, which has the same encoding as the map and is quicker to decode.
pub type InputList = Arc<[(PortablePath, State)]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    Absent,
    /// The path was looked for and found, but not read: a folder, or a file of the toolchain's.
    Present,
    Contents(Hash),
    /// The path is a link, and this is the hash of the real path that the compiler listed.
    LeadsTo(Hash),
}

/// How much of a job's result may be kept for later builds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Caching {
    /// A step may read a file that nothing lists, so the result is for this build alone.
    Nothing,
    /// The list of inputs is incomplete, so every build must scan. The preprocessed text still shows
    /// all that the steps read.
    StepsOnly,
    /// The steps are cached, and so is a record by which the next build can skip the scan.
    #[default]
    Job,
}

/// The inputs of a job's scans.
#[derive(Default)]
pub struct Observed {
    /// The user's files, and what they ask for.
    pub user_inputs: Inputs,
    /// The toolchain's headers, and what could shadow any header. Many jobs have the same.
    pub toolchain_inputs: Inputs,
    /// The user's folders in which a header was looked for.
    searched: BTreeSet<PortablePath>,
    /// Whether the preprocessor looked for files that neither list has: the source has a
    /// `__has_include` of a macro, or the compiler did not print its search path.
    pub has_unlisted_probes: bool,
    /// Whether inline assembly reads files, so that the preprocessed text does not tell all.
    pub has_assembly_files: bool,
    /// Whether inline assembly reads a file that could not be found, and so might be any.
    has_unknown_assembly_file: bool,
    /// A file that the preprocessor lists and that cannot be read.
    pub unreadable: Option<String>,
}

/// What one run of a preprocessor says of its inputs.
pub struct Listing<'a> {
    pub read: &'a [String],
    pub search_path: Option<&'a SearchPath>,
    pub forced_includes: &'a [String],
}

pub struct Observer<'a> {
    package: &'a Path,
    hashes: &'a FileHashes,
    /// The headers that files ask for, by the hash of their contents.
    requests: Mutex<HashMap<Hash, Arc<Vec<Include>>>>,
}

impl State {
    /// Whether a path is still in this state.
    pub fn holds(self, path: &Path, hashes: &FileHashes) -> bool {
        match self {
            Self::Contents(hash) => hashes.get(path) == Some(hash),
            Self::LeadsTo(_) => Self::leading_from(path) == Some(self),
            Self::Present => path.exists(),
            Self::Absent => !path.exists(),
        }
    }

    fn leading_from(path: &Path) -> Option<Self> {
        let real = os::real_path(path).ok()?;
        Some(Self::LeadsTo(Hash::of_bytes(
            real.as_os_str().as_encoded_bytes(),
        )))
    }
}

impl Observed {
    pub fn caching(&self) -> Caching {
        if self.has_unknown_assembly_file {
            Caching::Nothing
        } else if self.has_unlisted_probes {
            Caching::StepsOnly
        } else {
            Caching::Job
        }
    }

    /// The folders in which a new file of any name could change the preprocessed text.
    pub fn folders_of_unlisted_probes(&self) -> BTreeSet<PortablePath> {
        let searched = self.has_unlisted_probes.then(|| self.searched.clone());
        searched.unwrap_or_default()
    }

    fn note_searched(&mut self, folder: &str, roots: &Roots) {
        let folder = roots.portable(folder);
        if !roots.is_toolchain(&folder) {
            self.searched.insert(folder);
        }
    }

    fn list(&mut self, is_toolchain: bool) -> &mut Inputs {
        if is_toolchain {
            &mut self.toolchain_inputs
        } else {
            &mut self.user_inputs
        }
    }
}

impl<'a> Observer<'a> {
    pub fn new(package: &'a Path, hashes: &'a FileHashes) -> Self {
        Self {
            package,
            hashes,
            requests: Mutex::default(),
        }
    }

    /// Adds what a preprocessor read, and what it would have found first if that were there.
    pub fn observe(&self, listing: &Listing<'_>, roots: &Roots, observed: &mut Observed) {
        let unknown = SearchPath::default();
        let search_path = listing.search_path.unwrap_or(&unknown);
        observed.has_unlisted_probes |= listing.search_path.is_none();
        for folder in &search_path.folders {
            observed.note_searched(folder, roots);
        }
        for folder in &search_path.missing {
            observed
                .toolchain_inputs
                .insert(roots.portable(folder), State::Absent);
        }
        let mut search = HeaderSearch::new(self.package, roots, &search_path.folders, listing.read);
        for name in listing.forced_includes {
            search.follow(Some("."), name, &mut observed.user_inputs);
        }
        for file in listing.read {
            self.observe_file(file, &mut search, observed);
        }
        self.observe_unlisted(&search.found, listing.read, roots, observed);
    }

    /// Records the user's files that were found and that the depfile does not list.
    fn observe_unlisted(
        &self,
        found: &BTreeSet<String>,
        listed: &[String],
        roots: &Roots,
        observed: &mut Observed,
    ) {
        for file in found {
            let portable = roots.portable(file);
            if roots.is_toolchain(&portable) || listed.contains(file) {
                continue;
            }
            let path = self.package.join(file);
            let real = os::real_path(&path).unwrap_or_default();
            // For a link, record where it leads, since gcc lists the real path. Hash any other file,
            // since gcc leaves out a `#pragma once` header that equals one it has read.
            let state = if path.is_dir() || listed.iter().any(|listed| Path::new(listed) == real) {
                State::leading_from(&path)
            } else {
                self.hashes.get(&path).map(State::Contents)
            };
            observed
                .user_inputs
                .insert(portable, state.unwrap_or(State::Present));
        }
    }

    fn observe_file(&self, file: &str, search: &mut HeaderSearch<'_>, observed: &mut Observed) {
        let path = self.package.join(file);
        let Some(hash) = self.hashes.get(&path) else {
            observed.unreadable = Some(file.to_owned());
            return;
        };
        let portable = search.roots.portable(file);
        let is_toolchain = search.roots.is_toolchain(&portable);
        observed
            .list(is_toolchain)
            .insert(portable, State::Contents(hash));

        let own_folder = Path::new(file)
            .parent()
            .and_then(Path::to_str)
            .unwrap_or_default();
        if !is_toolchain {
            observed.note_searched(own_folder, search.roots);
        }
        for request in self.requests_of(&path, hash, is_toolchain).iter() {
            let inputs = observed.list(is_toolchain);
            match request {
                Include::Quoted(name) => {
                    search.follow(Some(own_folder), name, inputs);
                }
                Include::Angled(name) => {
                    search.follow(None, name, inputs);
                }
                Include::Computed => search.note_shadows_in(own_folder, inputs),
                Include::ComputedProbe => observed.has_unlisted_probes |= !is_toolchain,
                Include::Assembly(name) => self.observe_assembly_file(name, search, observed),
            }
        }
        search.note_shadows(file, &mut observed.toolchain_inputs);
    }

    /// An assembler looks in the folder that it runs in, and then along the search path.
    fn observe_assembly_file(
        &self,
        name: &str,
        search: &mut HeaderSearch<'_>,
        observed: &mut Observed,
    ) {
        observed.has_assembly_files = true;
        let Some(file) = search.follow(Some("."), name, &mut observed.user_inputs) else {
            observed.has_unknown_assembly_file = true;
            return;
        };
        // The file may include others, or itself.
        if observed.user_inputs.get(&search.roots.portable(&file)) == Some(&State::Present) {
            self.observe_file(&file, search, observed);
        }
    }

    fn requests_of(&self, path: &Path, hash: Hash, is_toolchain: bool) -> Arc<Vec<Include>> {
        if let Some(known) = lock(&self.requests).get(&hash) {
            return known.clone();
        }
        // A source may include a device such as /dev/zero, which has no end.
        let text = if path.is_file() {
            fs_err::read(path).unwrap_or_default()
        } else {
            Vec::new()
        };
        let found = Arc::new(if is_toolchain {
            includes::probes(&text)
        } else {
            includes::requests(&text)
        });
        lock(&self.requests).insert(hash, found.clone());
        found
    }
}

/// Adds another scan's inputs. One scan may have read a file that the other only found.
pub fn add_inputs<'i>(
    inputs: &mut Inputs,
    more: impl IntoIterator<Item = (&'i PortablePath, &'i State)>,
) {
    for (path, &state) in more {
        let known = inputs.entry(path.clone()).or_insert(state);
        if *known == State::Present {
            *known = state;
        }
    }
}

/// Iterates over a list in the same way as over [`Inputs`].
pub fn pairs(list: &InputList) -> impl Iterator<Item = (&PortablePath, &State)> {
    list.iter().map(|(path, state)| (path, state))
}
