//! The hashes of files. A file is read again unless its stamp proves that nothing wrote to it.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use crate::support::hash::Hash;
use crate::support::stamp::Stamp;
use crate::support::{self, lock};

pub struct FileHashes {
    table: Mutex<HashMap<OsString, Entry>>,
}

#[derive(Clone, Copy)]
struct Entry {
    stamp: Stamp,
    hash: Hash,
    /// From this time, any write shows in the stamp.
    settles_at: Duration,
    /// Whether the hash was taken after that, so that the stamp vouches for it.
    is_proven: bool,
    origin: Origin,
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// An earlier build saved it, and this one has not asked for it.
    Saved,
    Reused,
    Computed,
}

/// What one build hands to the next.
pub type SavedHashes = Vec<(OsString, Stamp, Hash)>;

impl FileHashes {
    pub fn new(saved: SavedHashes) -> Self {
        let mut table = HashMap::new();
        for (path, stamp, hash) in saved {
            table.insert(
                path,
                Entry {
                    stamp,
                    hash,
                    settles_at: Duration::ZERO,
                    is_proven: true,
                    origin: Origin::Saved,
                },
            );
        }
        Self {
            table: Mutex::new(table),
        }
    }

    /// The proven hashes that this build used, if any of them is new.
    pub fn to_save(&self) -> Option<SavedHashes> {
        let table = lock(&self.table);
        let proven = || {
            table
                .iter()
                .filter(|(_, entry)| entry.is_proven && entry.stamp.has_change_time())
        };
        if proven().all(|(_, entry)| entry.origin != Origin::Computed) {
            return None;
        }
        let used = proven().filter(|(_, entry)| entry.origin != Origin::Saved);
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
                Some(entry) if entry.is_proven => return Some(entry.hash),
                Some(entry) => entry.settles_at,
                None => stamp.settles_at(now),
            };
            // A device such as /dev/zero has no size, and no end either.
            let hash = match stamp.size {
                0 => Hash::of_bytes(&[]),
                _ => Hash::of_file(path).ok()?,
            };
            if Stamp::of(path) == Some(stamp) {
                let entry = Entry {
                    stamp,
                    hash,
                    settles_at,
                    is_proven: settles_at < now,
                    origin: Origin::Computed,
                };
                lock(&self.table).insert(path.into(), entry);
                return Some(hash);
            }
        }
    }

    /// The entry for `path`, if it was made for this stamp.
    fn reuse(&self, path: &Path, stamp: Stamp) -> Option<Entry> {
        let mut table = lock(&self.table);
        let entry = table
            .get_mut(path.as_os_str())
            .filter(|entry| entry.stamp == stamp)?;
        if entry.origin == Origin::Saved {
            entry.origin = Origin::Reused;
        }
        Some(*entry)
    }
}
