//! Folders that carry proof of who made them.
//!
//! The proof is a file, the mark. Its first line names the folder, so a user's copy under another
//! name is not ours. While the mark has no other line, all that the folder holds is ours. A folder
//! that is to stay is sealed: the mark then lists the contents, and what comes later is the user's.

#![allow(clippy::disallowed_methods, reason = "this is one of the two doors")]

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};

use super::in_the_way;
use crate::support::error::Result;
use crate::support::files;

const MARK: &str = ".made-by-cargo-gpu-build";

pub struct OwnedFolder {
    path: PathBuf,
}

impl OwnedFolder {
    /// Makes an empty folder. An earlier one of ours gives way, and anything else is an error.
    pub fn create(path: &Path) -> Result<Self> {
        if let Some(earlier) = Self::open(path) {
            earlier.remove()?;
        }
        let is_empty = path.read_dir().is_ok_and(|mut all| all.next().is_none());
        if files::is_taken(path) && !is_empty {
            return Err(in_the_way(path));
        }
        fs_err::create_dir_all(path)?;
        fs_err::write(path.join(MARK), heading(path))?;
        Ok(Self {
            path: path.to_owned(),
        })
    }

    /// Returns `None` unless the tool made this folder.
    pub fn open(path: &Path) -> Option<Self> {
        let mark = path.join(MARK);
        let is_ours = mark.is_file()
            && fs_err::read(mark)
                .ok()?
                .starts_with(heading(path).as_bytes());
        is_ours.then(|| Self {
            path: path.to_owned(),
        })
    }

    /// Marks a folder that the caller has other proof for, and seals it with the files that are ours.
    pub fn adopt(path: &Path, is_ours: impl Fn(&Metadata) -> bool) -> Result<Self> {
        let mut text = heading(path);
        for entry in contents(path) {
            if entry.metadata.is_dir() || is_ours(&entry.metadata) {
                text += &format!("{}\n", entry.line);
            }
        }
        // The last line tells a sealed folder that has no files from one that is not sealed.
        text += "end\n";
        let is_mark = |old: &[u8]| old.starts_with(heading(path).as_bytes());
        super::write(&path.join(MARK), text.as_bytes(), is_mark)?;
        Ok(Self {
            path: path.to_owned(),
        })
    }

    /// Records what the folder holds now. Files that are added or changed later will be kept.
    pub fn seal(&self) -> Result<()> {
        Self::adopt(&self.path, |_| true).map(drop)
    }

    /// Removes all that is ours, and returns the files that are not.
    pub fn remove(&self) -> io::Result<Vec<PathBuf>> {
        let mark = self.path.join(MARK);
        let text = fs_err::read_to_string(&mark)?;
        let listed: BTreeSet<&str> = text.lines().skip(1).collect();
        let mut kept = Vec::new();
        for entry in contents(&self.path) {
            let is_ours = listed.is_empty() || listed.contains(entry.line.as_str());
            match (is_ours, entry.metadata.is_dir()) {
                // This fails, as it should, for a folder that still holds something.
                (true, true) => drop(fs_err::remove_dir(&entry.path)),
                (true, false) => fs_err::remove_file(&entry.path)?,
                (false, true) => {}
                (false, false) => kept.push(entry.path),
            }
        }
        // The mark goes last, so that the next run can finish a removal that was cut short.
        super::remove(&mark, |_| true)?;
        fs_err::remove_dir(&self.path).ok();
        Ok(kept)
    }
}

fn heading(folder: &Path) -> String {
    let name = folder.file_name().unwrap_or_default().display();
    format!("cargo gpu-build made the folder {name}\n")
}

/// A file, link or folder below a marked folder.
struct Member {
    path: PathBuf,
    metadata: Metadata,
    /// How a mark lists it.
    line: String,
}

/// Each folder comes after what it holds. Links are not followed, and the mark is left out.
fn contents(top: &Path) -> Vec<Member> {
    let mut members = Vec::new();
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        for entry in files::entries(&top.join(&folder)) {
            let name = folder.join(entry.file_name());
            let Some(metadata) = entry.metadata().ok().filter(|_| name != Path::new(MARK)) else {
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
            members.push(Member {
                path: entry.path(),
                metadata,
                line,
            });
        }
    }
    members.reverse();
    members
}
