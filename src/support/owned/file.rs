//! Replaces and removes single files. The caller's `is_ours` decides from a file's contents whether
//! the tool wrote it.

#![allow(
    clippy::disallowed_methods,
    reason = "`files` and `owned` wrap these calls for the rest of the crate"
)]

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::in_the_way;
use crate::support::error::Result;
use crate::support::{files, os};

/// Puts `bytes` at `path`, unless they are there already. Returns whether it wrote.
pub fn write(path: &Path, bytes: &[u8], is_ours: impl FnOnce(&[u8]) -> bool) -> Result<bool> {
    let mut batch = WriteBatch::default();
    let changes = batch.add(path, bytes, is_ours)?;
    batch.commit()?;
    Ok(changes)
}

/// Removes a file of ours, and returns whether there was one. A link is never ours.
pub fn remove(path: &Path, is_ours: impl FnOnce(&[u8]) -> bool) -> io::Result<bool> {
    let is_file = path.symlink_metadata().is_ok_and(|found| found.is_file());
    if !is_file || !is_ours(&fs_err::read(path)?) {
        return Ok(false);
    }
    fs_err::remove_file(path)?;
    Ok(true)
}

/// Whether a text starts with `header`, after any byte-order mark that an editor has added.
pub fn has_header(contents: &[u8], header: &str) -> bool {
    contents
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(contents)
        .starts_with(header.as_bytes())
}

/// Files that are written together. None is replaced until all have been checked and staged.
#[derive(Default)]
pub struct WriteBatch<'a> {
    writes: Vec<(PathBuf, &'a [u8])>,
    programs: Vec<PathBuf>,
}

impl<'a> WriteBatch<'a> {
    /// Checks that `bytes` may be put at `path`. Returns whether they differ from what is there.
    pub fn add(
        &mut self,
        path: &Path,
        bytes: &'a [u8],
        is_ours: impl FnOnce(&[u8]) -> bool,
    ) -> Result<bool> {
        let destination = behind_links(path)?;
        if destination.is_file() {
            let old = fs_err::read(&destination)?;
            if old == bytes {
                return Ok(false);
            }
            if !is_ours(&old) {
                return Err(in_the_way(path));
            }
        } else if let Some(nearest) = destination.ancestors().find(|each| files::is_taken(each))
            && (nearest == destination || !nearest.is_dir())
        {
            return Err(in_the_way(nearest));
        }
        self.writes.push((destination, bytes));
        Ok(true)
    }

    /// Makes a file of this batch executable, unless it replaces one and so keeps that one's mode.
    #[cfg(feature = "cli")]
    pub fn mark_as_program(&mut self, path: &Path) {
        if !files::is_taken(path) {
            self.programs.push(path.to_owned());
        }
    }

    pub fn commit(self) -> io::Result<()> {
        let staged: Vec<Staged> = self
            .writes
            .iter()
            .map(|(destination, bytes)| Staged::new(destination, bytes))
            .collect::<io::Result<_>>()?;
        for (file, (destination, _)) in staged.iter().zip(&self.writes) {
            if self.programs.contains(destination) {
                os::make_executable(&file.0)?;
            }
            fs_err::rename(&file.0, destination)?;
        }
        Ok(())
    }
}

/// The path that a chain of links ends at, whether or not a file is there.
fn behind_links(path: &Path) -> Result<PathBuf> {
    const MOST_LINKS: usize = 40;
    let mut end = path.to_owned();
    for _ in 0..MOST_LINKS {
        match end.read_link() {
            Ok(target) => end = end.with_file_name("").join(target),
            Err(_) => return Ok(end),
        }
    }
    Err(in_the_way(path))
}

/// A temporary file with the new contents, beside its destination. It is removed on drop, unless it
/// was renamed.
struct Staged(PathBuf);

impl Staged {
    fn new(destination: &Path, bytes: &[u8]) -> io::Result<Self> {
        fs_err::create_dir_all(destination.with_file_name(""))?;
        let path = files::temporary_beside(destination);
        let mut file = fs_err::File::create_new(&path)?;
        let staged = Self(path);
        if let Ok(old) = destination.metadata() {
            os::copy_owner(&old, file.file());
            // Some file systems have no modes, and refuse this.
            file.set_permissions(old.permissions()).ok();
        }
        file.write_all(bytes)?;
        Ok(staged)
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        fs_err::remove_file(&self.0).ok();
    }
}
