//! Changes files in places that the tool shares with the user: a package, a release's folder, the
//! home folder, the cache and `TMPDIR`.
//!
//! A file's name does not prove that the tool wrote it, since the user may have chosen the same
//! name. So a file is replaced or removed only if its contents show that the tool wrote it, and a
//! folder only if it holds the tool's marker file. Writes follow symbolic links, and keep a file's
//! permissions.

mod file;
mod folder;
#[cfg(all(test, unix))]
mod tests;

use std::io;
use std::path::Path;

pub use self::file::*;
pub use self::folder::OwnedFolder;
use super::error::Error;

/// Opens a lock file. Its contents are never changed, so a user's file of that name comes to no
/// harm.
pub fn open_lock(path: &Path) -> io::Result<std::fs::File> {
    fs_err::create_dir_all(path.parent().unwrap_or(path))?;
    let lock = fs_err::OpenOptions::new()
        .create(true)
        .append(true)
        // Windows locks only a file that is open for reading or overwriting.
        .read(true)
        .open(path)?;
    Ok(lock.into_file())
}

/// The error for something of the user's at a path that the tool needs.
pub fn in_the_way(path: &Path) -> Error {
    Error::input(format!("{} is in the way", path.display()))
        .note("cargo gpu-build did not make it, or it has been changed since")
        .help("move it or remove it, and run the command again")
}
