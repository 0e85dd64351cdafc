//! Lists the files of a fetched folder, so that later changes to it can be found.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::support::error::{Error, Result};
use crate::support::hash::Hash;
use crate::support::stamp::Stamp;
use crate::support::{files, os, owned};

const HEADER: &str = "cargo gpu-build fetched these files\n";

/// Each file and link, by its path in the folder.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Inventory(BTreeMap<String, InventoryItem>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct InventoryItem {
    contents: FileKind,
    /// While the stamp is unchanged, the file need not be read again.
    stamp: Stamp,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
enum FileKind {
    File(Hash),
    /// What git stores in place of a file that is kept in Git LFS.
    LfsPointer(Hash),
    Link(String),
    /// A pipe or a device, which must not be read.
    Special,
}

/// How a folder differs from its inventory.
pub enum FileChange<'a> {
    Added(&'a str),
    Edited(&'a str),
    Removed(&'a str),
}

impl Inventory {
    /// Lists a folder. A file whose stamp is the one in `known` is not read again.
    pub fn take(folder: &Path, known: &Self) -> Result<Self> {
        let mut inventory = Self::default();
        inventory.add(folder, "", known)?;
        Ok(inventory)
    }

    fn add(&mut self, folder: &Path, prefix: &str, known: &Self) -> Result<()> {
        if os::interrupted() {
            return Err(Error::interrupted());
        }
        for found in files::entries(folder) {
            let name = match found.file_name().into_string() {
                Ok(name) => format!("{prefix}{name}"),
                Err(name) => format!("{prefix}{name:?}"),
            };
            let (path, metadata) = (found.path(), found.metadata()?);
            if metadata.is_dir() {
                self.add(&path, &format!("{name}/"), known)?;
                continue;
            }
            let stamp = Stamp::from_metadata(&path, &metadata);
            let contents = match known.0.get(&name) {
                Some(entry) if entry.stamp == stamp => entry.contents.clone(),
                _ => {
                    stamp.wait_until_settled();
                    FileKind::read(&path, &metadata)?
                }
            };
            self.0.insert(name, InventoryItem { contents, stamp });
        }
        Ok(())
    }

    /// Returns `None` if the folder has no readable inventory.
    pub fn load(folder: &Path) -> Option<Self> {
        let bytes = fs_err::read(path_for(folder)).ok()?;
        postcard::from_bytes(bytes.strip_prefix(HEADER.as_bytes())?).ok()
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        let body = postcard::to_stdvec(self).map_err(|error| Error::io(error.to_string()))?;
        let bytes = [HEADER.as_bytes(), &body].concat();
        owned::write(&path_for(folder), &bytes, |old| {
            owned::has_header(old, HEADER)
        })
        .map(drop)
    }

    pub fn changes_in<'a>(&'a self, found: &'a Self) -> Vec<FileChange<'a>> {
        let mut changes = Vec::new();
        for (name, entry) in &found.0 {
            match self.0.get(name) {
                None => changes.push(FileChange::Added(name)),
                Some(own) if own.contents != entry.contents => {
                    changes.push(FileChange::Edited(name))
                }
                Some(_) => {}
            }
        }
        let removed = self.0.keys().filter(|name| !found.0.contains_key(*name));
        changes.extend(removed.map(|name| FileChange::Removed(name)));
        changes
    }

    pub fn lfs_pointers(&self) -> Vec<&str> {
        let all = self.0.iter();
        let pointers = all.filter(|(_, entry)| matches!(entry.contents, FileKind::LfsPointer(_)));
        pointers.map(|(name, _)| name.as_str()).collect()
    }
}

impl FileKind {
    fn read(path: &Path, metadata: &std::fs::Metadata) -> Result<Self> {
        // Both values come from the specification of Git LFS.
        const POINTER_START: &[u8] = b"version https://git-lfs.github.com/spec/v1\n";
        const POINTER_BYTES: u64 = 1024;
        Ok(if metadata.is_symlink() {
            Self::Link(fs_err::read_link(path)?.display().to_string())
        } else if !metadata.is_file() {
            Self::Special
        } else if metadata.len() >= POINTER_BYTES {
            Self::File(Hash::of_file(path)?)
        } else {
            match fs_err::read(path)? {
                bytes if bytes.starts_with(POINTER_START) => {
                    Self::LfsPointer(Hash::of_bytes(&bytes))
                }
                bytes => Self::File(Hash::of_bytes(&bytes)),
            }
        })
    }
}

impl fmt::Display for FileChange<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, verb) = match self {
            Self::Added(name) => (name, "added"),
            Self::Edited(name) => (name, "edited"),
            Self::Removed(name) => (name, "removed"),
        };
        write!(f, "{} was {verb}", name.escape_debug())
    }
}

fn path_for(folder: &Path) -> PathBuf {
    folder.with_extension("record")
}
