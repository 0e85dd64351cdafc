//! Tells from a file's metadata whether it has changed, without reading it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::os;

/// A file's metadata. Any write changes it, even one that keeps the size and sets the time back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    pub size: u64,
    pub is_folder: bool,
    inode: u64,
    modified: Duration,
    changed: Duration,
}

impl Stamp {
    /// Returns `None` if nothing is there.
    pub fn of(path: &Path) -> Option<Self> {
        Some(Self::from_metadata(path, &path.metadata().ok()?))
    }

    pub fn from_metadata(path: &Path, metadata: &Metadata) -> Self {
        let (inode, changed) = os::inode_and_change_time(path, metadata);
        let modified = metadata.modified().unwrap_or(UNIX_EPOCH);
        Self {
            size: metadata.len(),
            is_folder: metadata.is_dir(),
            inode,
            modified: modified.duration_since(UNIX_EPOCH).unwrap_or_default(),
            changed,
        }
    }

    /// Whether a folder's last change was to its entries, as opposed to a rename of the folder
    /// itself.
    pub fn was_last_written_to(self) -> bool {
        self.changed == self.modified
    }

    /// Whether the stamp has a real change time, which reveals an edit even if the modification
    /// time is set back. FAT and similar file systems report their coarse modification time in its
    /// place.
    pub fn has_change_time(self) -> bool {
        let is_coarse = self.changed.subsec_nanos().is_multiple_of(10_000_000);
        !(is_coarse && self.changed == self.modified)
    }

    pub fn is_same_file_as(self, other: Self) -> bool {
        self.inode == other.inode
    }

    /// The time after which any write is sure to change this stamp, which was first read at `seen`.
    ///
    /// File times advance in ticks, so a second write within the same tick may leave the stamp
    /// unchanged.
    pub fn settles_at(self, seen: Duration) -> Duration {
        let has_whole_seconds = self.changed.subsec_nanos() == 0;
        let tick = Duration::from_millis(if has_whole_seconds { 2000 } else { 15 });
        self.changed.min(seen) + tick
    }

    pub fn wait_until_settled(self) {
        let now = super::now();
        std::thread::sleep(self.settles_at(now).saturating_sub(now));
    }
}

/// Paths and the stamps that they had. The keys are `OsString`s since serde refuses a `PathBuf`
/// that is not UTF-8.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stamps(BTreeMap<OsString, Option<Stamp>>);

impl Stamps {
    pub fn take(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        let mut stamps = Self::default();
        for path in paths {
            stamps.add(path);
        }
        stamps
    }

    /// Adds a path with the stamp that it has now.
    pub fn add(&mut self, path: PathBuf) {
        let stamp = Stamp::of(&path);
        self.insert(path, stamp);
    }

    /// A path that is present already keeps its earlier stamp, so that a change between the two
    /// calls is still detected.
    pub fn insert(&mut self, path: PathBuf, stamp: Option<Stamp>) {
        self.0.entry(path.into_os_string()).or_insert(stamp);
    }

    pub fn merge(&mut self, other: Self) {
        for (path, stamp) in other.0 {
            self.insert(path.into(), stamp);
        }
    }

    pub fn retain(&mut self, keep: impl Fn(&Path) -> bool) {
        self.0.retain(|path, _| keep(Path::new(path)));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Path, Option<Stamp>)> {
        self.0.iter().map(|(path, stamp)| (Path::new(path), *stamp))
    }

    pub fn first_changed(&self) -> Option<&Path> {
        self.iter()
            .find(|(path, stamp)| Stamp::of(path) != *stamp)
            .map(|(path, _)| path)
    }

    /// Whether none of the files can have been written since `start`.
    pub fn settled_before(&self, start: Duration) -> bool {
        self.0
            .values()
            .flatten()
            .all(|stamp| stamp.settles_at(start) < start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_coarse_change_time_that_equals_the_modification_time_proves_nothing() {
        let stamp = |modified, changed| Stamp {
            size: 1,
            is_folder: false,
            inode: 1,
            modified: Duration::from_micros(modified),
            changed: Duration::from_micros(changed),
        };
        assert!(!stamp(2_000_000, 2_000_000).has_change_time());
        assert!(stamp(2_000_001, 2_000_001).has_change_time());
        assert!(stamp(2_000_000, 4_000_000).has_change_time());
    }
}
