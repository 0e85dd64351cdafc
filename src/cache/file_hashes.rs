//! Remembers the hashes of files. A file is read again unless its stamp shows that nothing has
//! written to it.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use crate::support::hash::Hash;
use crate::support::stamp::Stamp;
use crate::support::{self, lock};

pub struct FileHashes {
    table: Mutex<HashMap<OsString, HashedFile>>,
}

#[derive(Clone, Copy)]
struct HashedFile {
    stamp: Stamp,
    hash: Hash,
    /// The time after which any write is sure to change the stamp.
    settles_at: Duration,
    /// Whether the hash was computed after `settles_at`. Only then does an equal stamp mean equal
    /// contents.
    is_reliable: bool,
    origin: HashOrigin,
}

#[derive(Clone, Copy, PartialEq)]
enum HashOrigin {
    /// An earlier build saved the hash, and this build has not used it.
    Saved,
    Reused,
    Computed,
}

/// The hashes that one build saves for the next.
pub type SavedHashes = Vec<(OsString, Stamp, Hash)>;

impl FileHashes {
    pub fn new(saved: SavedHashes) -> Self {
        let mut table = HashMap::new();
        for (path, stamp, hash) in saved {
            table.insert(
                path,
                HashedFile {
                    stamp,
                    hash,
                    settles_at: Duration::ZERO,
                    is_reliable: true,
                    origin: HashOrigin::Saved,
                },
            );
        }
        Self {
            table: Mutex::new(table),
        }
    }

    /// The reliable hashes that this build used, or `None` if none of them is new.
    pub fn to_save(&self) -> Option<SavedHashes> {
        let table = lock(&self.table);
        let reliable = || {
            table
                .iter()
                .filter(|(_, entry)| entry.is_reliable && entry.stamp.has_change_time())
        };
        if reliable().all(|(_, entry)| entry.origin != HashOrigin::Computed) {
            return None;
        }
        let used = reliable().filter(|(_, entry)| entry.origin != HashOrigin::Saved);
        Some(
            used.map(|(path, entry)| (path.clone(), entry.stamp, entry.hash))
                .collect(),
        )
    }

    /// Returns `None` if the file cannot be read.
    pub fn get(&self, path: &Path) -> Option<Hash> {
        loop {
            let stamp = Stamp::of(path).filter(|stamp| !stamp.is_folder)?;
            let now = support::now();
            let settles_at = match self.reuse(path, stamp) {
                Some(entry) if entry.is_reliable => return Some(entry.hash),
                Some(entry) => entry.settles_at,
                None => stamp.settles_at(now),
            };
            // Do not read a file of size 0. It may be a device such as /dev/zero, which never ends.
            let hash = match stamp.size {
                0 => Hash::of_bytes(&[]),
                _ => Hash::of_file(path).ok()?,
            };
            if Stamp::of(path) == Some(stamp) {
                let entry = HashedFile {
                    stamp,
                    hash,
                    settles_at,
                    is_reliable: settles_at < now,
                    origin: HashOrigin::Computed,
                };
                lock(&self.table).insert(path.into(), entry);
                return Some(hash);
            }
        }
    }

    /// The entry for `path`, if it was made for this stamp.
    fn reuse(&self, path: &Path, stamp: Stamp) -> Option<HashedFile> {
        let mut table = lock(&self.table);
        let entry = table
            .get_mut(path.as_os_str())
            .filter(|entry| entry.stamp == stamp)?;
        if entry.origin == HashOrigin::Saved {
            entry.origin = HashOrigin::Reused;
        }
        Some(*entry)
    }
}
