//! Tells whether anything that a job reads was touched while it ran, even if it was put back.
//!
//! Equal contents before and after prove nothing: `git stash` and `git stash pop` during a compile
//! leave them equal. But every write, and every move of a link or a folder, leaves a change time
//! that no program can set back.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use crate::support::hash::Hash;
use crate::support::stamp::Stamp;
use crate::support::{self, lock, os};

/// The stamps of a job's inputs, and of every link and folder on the way to them.
pub struct Snapshot {
    own: StampedPaths,
    shared: Arc<StampedPaths>,
}

/// Thousands of scanned jobs can be waiting for their turn, and most have seen the same of the
/// toolchain's headers. This keeps one copy for them.
#[derive(Default)]
pub struct SharedStamps(Mutex<HashMap<Hash, Weak<StampedPaths>>>);

#[derive(Default, PartialEq)]
struct StampedPaths(HashMap<OsString, Option<StampedPath>>);

#[derive(Clone, Copy, PartialEq)]
struct StampedPath {
    stamp: Stamp,
    /// Whether the path is a folder in which a new file would be read.
    is_searched: bool,
}

/// The more serious kind comes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    /// An input or a link to one has changed.
    File(PathBuf),
    /// A header may have come and gone in a folder, though more likely it was an editor's file.
    Folder,
}

/// When each stamp that seemed too new was first seen. A file server's clock can be ahead of ours,
/// so that its files would never be old enough by their own times.
#[derive(Default)]
pub struct FirstSeen(Mutex<HashMap<Stamp, Duration>>);

impl Snapshot {
    pub fn new(
        own: impl IntoIterator<Item = PathBuf>,
        shared: impl IntoIterator<Item = PathBuf>,
        copies: &SharedStamps,
    ) -> Self {
        Self {
            own: StampedPaths::take(own),
            shared: copies.take(shared),
        }
    }

    /// Finds an input whose stamp is so recent that it may have been written after `start`. Also
    /// returns the time after which a new scan can trust that stamp.
    pub fn too_new(&self, start: Duration, first_seen: &FirstSeen) -> Option<(Change, Duration)> {
        let now = support::now();
        let mut latest = start;
        let mut paths = Vec::new();
        for (path, entry) in self.entries() {
            if entry.stamp.settles_at(now) < start || entry.has_only_unrelated_changes(entry.stamp)
            {
                continue;
            }
            let seen_at = *lock(&first_seen.0).entry(entry.stamp).or_insert(now);
            let settles_at = entry.stamp.settles_at(seen_at);
            if settles_at >= start {
                latest = latest.max(settles_at);
                paths.push((path, entry));
            }
        }
        Some((most_serious(paths)?, latest))
    }

    /// What has changed since the stamps were taken.
    pub fn change(&self) -> Option<Change> {
        let mut changed = Vec::new();
        for (path, entry) in self.entries() {
            let stamp = path
                .symlink_metadata()
                .map(|metadata| Stamp::from_metadata(path, &metadata));
            if !stamp
                .is_ok_and(|stamp| stamp == entry.stamp || entry.has_only_unrelated_changes(stamp))
            {
                changed.push((path, entry));
            }
        }
        most_serious(changed)
    }

    fn entries(&self) -> impl Iterator<Item = (&Path, StampedPath)> {
        self.own
            .0
            .iter()
            .chain(&self.shared.0)
            .filter_map(|(path, entry)| Some((Path::new(path), (*entry)?)))
    }
}

impl SharedStamps {
    fn take(&self, paths: impl IntoIterator<Item = PathBuf>) -> Arc<StampedPaths> {
        let paths: Vec<OsString> = paths.into_iter().map(OsString::from).collect();
        let key = Hash::of(&paths);
        let entries = StampedPaths::take(paths);
        let mut copies = lock(&self.0);
        match copies.get(&key).and_then(Weak::upgrade) {
            Some(copy) if *copy == entries => copy,
            _ => {
                let entries = Arc::new(entries);
                copies.insert(key, Arc::downgrade(&entries));
                entries
            }
        }
    }
}

impl StampedPaths {
    fn take(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let mut entries = Self::default();
        for path in paths {
            entries.add(path.as_ref());
        }
        entries
    }

    /// Adds a path, whether or not anything is there.
    fn add(&mut self, path: &Path) {
        if path.as_os_str().is_empty() || self.0.contains_key(path.as_os_str()) {
            return;
        }
        let metadata = path.symlink_metadata().ok();
        let entry = metadata.as_ref().map(|metadata| StampedPath {
            stamp: Stamp::from_metadata(path, metadata),
            is_searched: false,
        });
        self.0.insert(path.into(), entry);
        let Some(parent) = path.parent() else { return };
        self.add(parent);
        match metadata {
            None => self.mark_as_searched(parent),
            Some(metadata) if metadata.is_symlink() => {
                if let Ok(target) = path.read_link() {
                    self.add(&parent.join(target));
                }
            }
            Some(_) => {}
        }
    }

    fn mark_as_searched(&mut self, folder: &Path) {
        match self.0.get_mut(folder.as_os_str()) {
            Some(Some(entry)) if entry.stamp.is_folder => entry.is_searched = true,
            // The folder is a link, so the new file would appear where the link leads.
            Some(Some(_)) => {
                if let Ok(real) = os::real_path(folder)
                    && real != folder
                {
                    self.add(&real);
                    self.mark_as_searched(&real);
                }
            }
            _ => {}
        }
    }
}

impl StampedPath {
    /// Whether the path is a folder on the way to an input, and `stamp` shows only that other files
    /// were added to it or removed.
    fn has_only_unrelated_changes(self, stamp: Stamp) -> bool {
        stamp.is_folder
            && !self.is_searched
            && stamp.is_same_file_as(self.stamp)
            && stamp.was_last_written_to()
    }
}

fn most_serious(changed: Vec<(&Path, StampedPath)>) -> Option<Change> {
    match changed.iter().find(|(_, entry)| !entry.stamp.is_folder) {
        Some((path, _)) => Some(Change::File(path.to_path_buf())),
        None if changed.is_empty() => None,
        None => Some(Change::Folder),
    }
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    /// What a snapshot of `current/v.h` and of the absent `first/v.h` says after a change.
    fn after(change: &str) -> &'static str {
        let root = tempfile::tempdir().unwrap();
        let path = |name: &str| root.path().join(name);
        for folder in ["first", "lib-1", "lib-2"] {
            fs::create_dir(path(folder)).unwrap();
        }
        fs::write(path("lib-1/v.h"), "1").unwrap();
        symlink("lib-1", path("current")).unwrap();
        let snapshot = Snapshot::new(
            [path("current/v.h")],
            [path("first/v.h")],
            &SharedStamps::default(),
        );
        let first_seen = FirstSeen::default();
        while snapshot.too_new(support::now(), &first_seen).is_some() {
            std::thread::sleep(Duration::from_millis(5));
        }
        let mut shell = std::process::Command::new("sh");
        assert!(
            shell
                .args(["-c", change])
                .current_dir(&root)
                .status()
                .unwrap()
                .success()
        );
        match snapshot.change() {
            None => "nothing",
            Some(Change::File(_)) => "file",
            Some(Change::Folder) => "folder",
        }
    }

    #[test]
    fn a_change_that_is_put_back_is_still_seen() {
        assert_eq!(
            after("cp -p lib-1/v.h lib-2; echo 2 >lib-1/v.h; cp -p lib-2/v.h lib-1"),
            "file"
        );
        assert_eq!(
            after("ln -sfn lib-2 current; ln -sfn lib-1 current"),
            "file"
        );
        assert_eq!(after("touch first/v.h; rm first/v.h"), "folder");
        assert_eq!(after("mv lib-1 aside; mv aside lib-1"), "folder");
    }

    #[test]
    fn snapshots_share_their_stamps_only_while_those_are_equal() {
        let root = tempfile::tempdir().unwrap();
        let header = root.path().join("v.h");
        let copies = SharedStamps::default();
        let snapshot = || Snapshot::new([], [header.clone()], &copies);
        let before = snapshot();
        fs::write(&header, "1").unwrap();
        assert!(!Arc::ptr_eq(&before.shared, &snapshot().shared));
        // Other tests make and remove folders above that header.
        let quiet = || Snapshot::new([], ["/usr/include/stdio.h".into()], &copies);
        assert!(Arc::ptr_eq(&quiet().shared, &quiet().shared));
    }

    #[test]
    fn files_beside_the_inputs_are_no_change() {
        assert_eq!(after("touch other lib-1/other.h lib-2/v.h"), "nothing");
    }
}
