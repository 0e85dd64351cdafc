//! Folders that the tool has made, and may therefore remove.
//!
//! Each has a marker file, whose first line names the folder. So a user's copy under another name
//! does not count as ours. While the marker has only that line, everything in the folder is ours.
//! Sealing the folder adds a list of its contents to the marker. Any file that is added or changed
//! after that is the user's.

#![allow(
    clippy::disallowed_methods,
    reason = "`files` and `owned` wrap these calls for the rest of the crate"
)]

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};

use super::in_the_way;
use crate::support::error::Result;
use crate::support::files;

const MARKER: &str = ".made-by-cargo-gpu-build";

pub struct OwnedFolder {
    path: PathBuf,
}

impl OwnedFolder {
    /// Creates an empty folder. An earlier folder of ours is replaced, and anything else at that
    /// path is an error.
    pub fn create(path: &Path) -> Result<Self> {
        if let Some(earlier) = Self::open(path) {
            earlier.remove()?;
        }
        let is_empty = path.read_dir().is_ok_and(|mut all| all.next().is_none());
        if files::is_taken(path) && !is_empty {
            return Err(in_the_way(path));
        }
        fs_err::create_dir_all(path)?;
        fs_err::write(path.join(MARKER), heading(path))?;
        Ok(Self {
            path: path.to_owned(),
        })
    }

    /// Returns `None` unless the tool made this folder.
    pub fn open(path: &Path) -> Option<Self> {
        let marker = path.join(MARKER);
        let is_ours = marker.is_file()
            && fs_err::read(marker)
                .ok()?
                .starts_with(heading(path).as_bytes());
        is_ours.then(|| Self {
            path: path.to_owned(),
        })
    }

    /// Adds a marker to a folder that the caller knows to be ours, and lists the files that pass
    /// `is_ours` in it.
    #[cfg(feature = "cli")]
    pub fn adopt(path: &Path, is_ours: impl Fn(&Metadata) -> bool) -> Result<Self> {
        let mut text = heading(path);
        for entry in contents(path) {
            if entry.metadata.is_dir() || is_ours(&entry.metadata) {
                text += &format!("{}\n", entry.line);
            }
        }
        // Without this line, a sealed folder with no files would look like an unsealed one.
        text += "end\n";
        let is_marker = |old: &[u8]| old.starts_with(heading(path).as_bytes());
        super::write(&path.join(MARKER), text.as_bytes(), is_marker)?;
        Ok(Self {
            path: path.to_owned(),
        })
    }

    /// Records what the folder holds now. Files that are added or changed later will be kept.
    #[cfg(feature = "cli")]
    pub fn seal(&self) -> Result<()> {
        Self::adopt(&self.path, |_| true).map(drop)
    }

    /// The files and folders that were there when the folder was sealed, and are gone now.
    #[cfg(feature = "cli")]
    pub fn missing(&self) -> Result<Vec<String>> {
        let text = fs_err::read_to_string(self.path.join(MARKER))?;
        let present = contents(&self.path);
        let present = BTreeSet::from_iter(present.iter().filter_map(|it| name_in(&it.line)));
        let listed = text.lines().skip(1).filter_map(name_in);
        Ok((listed
            .filter(|name| !present.contains(name))
            .map(str::to_owned))
        .collect())
    }

    /// Removes our files, and returns the user's.
    pub fn remove(&self) -> io::Result<Vec<PathBuf>> {
        let marker = self.path.join(MARKER);
        let text = fs_err::read_to_string(&marker)?;
        let listed: BTreeSet<&str> = text.lines().skip(1).collect();
        let mut kept = Vec::new();
        for entry in contents(&self.path) {
            let is_ours = listed.is_empty() || listed.contains(entry.line.as_str());
            match (is_ours, entry.metadata.is_dir()) {
                // A folder that still holds a user's file cannot be removed, and stays.
                (true, true) => drop(fs_err::remove_dir(&entry.path)),
                (true, false) => fs_err::remove_file(&entry.path)?,
                (false, true) => {}
                (false, false) => kept.push(entry.path),
            }
        }
        // Remove the marker last, so that the next run can finish an interrupted removal.
        super::remove(&marker, |_| true)?;
        fs_err::remove_dir(&self.path).ok();
        Ok(kept)
    }
}

fn heading(folder: &Path) -> String {
    let name = folder.file_name().unwrap_or_default().display();
    format!("cargo gpu-build made the folder {name}\n")
}

/// The path in a line of the marker.
#[cfg(feature = "cli")]
fn name_in(line: &str) -> Option<&str> {
    match line.split_once(' ')? {
        ("folder", name) => Some(name),
        (_, size_and_name) => Some(size_and_name.split_once(' ')?.1),
    }
}

/// A file, link or folder below a marked folder.
struct FolderItem {
    path: PathBuf,
    metadata: Metadata,
    /// The line that lists this item in the marker.
    line: String,
}

/// Everything below `top` but the marker, with each folder after its contents. Links are not
/// followed.
fn contents(top: &Path) -> Vec<FolderItem> {
    let mut members = Vec::new();
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        for entry in files::entries(&top.join(&folder)) {
            let name = folder.join(entry.file_name());
            let Some(metadata) = entry.metadata().ok().filter(|_| name != Path::new(MARKER)) else {
                continue;
            };
            let shown = name.to_string_lossy().replace('\n', "\\n");
            let line = if metadata.is_dir() {
                folders.push(name);
                format!("folder {shown}")
            } else if metadata.is_symlink() {
                format!("link {} {shown}", metadata.len())
            } else {
                format!("file {} {shown}", metadata.len())
            };
            members.push(FolderItem {
                path: entry.path(),
                metadata,
                line,
            });
        }
    }
    members.reverse();
    members
}
