//! Lists folders, and changes files without checking who owns them. Change files this way only in
//! `target/`, in a scratch folder, or in a folder that [`super::owned`] has made. Anywhere else,
//! use that module.

#![allow(
    clippy::disallowed_methods,
    reason = "`files` and `owned` wrap these calls for the rest of the crate"
)]

use std::fs::DirEntry;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

pub use gpu_prebuilt::internal::climbs_out;

pub fn create(path: impl AsRef<Path>) -> io::Result<fs_err::File> {
    fs_err::File::create(path.as_ref())
}

pub fn write(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> io::Result<()> {
    fs_err::write(path, contents)
}

pub fn rename(from: impl AsRef<Path>, to: impl AsRef<Path>) -> io::Result<()> {
    fs_err::rename(from, to)
}

pub fn remove(file: impl AsRef<Path>) -> io::Result<()> {
    fs_err::remove_file(file)
}

pub fn remove_all(folder: impl AsRef<Path>) -> io::Result<()> {
    fs_err::remove_dir_all(folder)
}

/// Puts `bytes` at `path` by a rename, so that a reader sees the old file or the new one.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    fs_err::create_dir_all(path.parent().unwrap_or(path))?;
    let temporary = temporary_beside(path);
    let result = fs_err::write(&temporary, bytes).and_then(|()| fs_err::rename(&temporary, path));
    if result.is_err() {
        fs_err::remove_file(&temporary).ok();
    }
    result
}

/// A path in the same folder, from which a rename to `path` is atomic.
pub fn temporary_beside(path: &Path) -> PathBuf {
    path.with_file_name(format!(".{}.tmp", unique_name()))
}

/// Whether [`temporary_beside`] could have given this name.
pub fn is_temporary(name: &str) -> bool {
    let unique = name
        .strip_prefix('.')
        .and_then(|rest| rest.strip_suffix(".tmp"));
    let is_number = |part: &str| u64::from_str_radix(part, 16).is_ok();
    unique.is_some_and(|unique| unique.split('-').map(is_number).eq([true; 3]))
}

/// Writes the file only if its contents differ, since a new modification time would trigger a
/// rebuild. Returns whether it wrote.
pub fn write_if_changed(path: &Path, bytes: &[u8]) -> io::Result<bool> {
    if has_contents(path, bytes).unwrap_or(false) {
        return Ok(false);
    }
    write_atomically(path, bytes)?;
    Ok(true)
}

/// Compares one chunk at a time, since allocating room for a whole bundle takes longer than reading
/// it.
fn has_contents(path: &Path, bytes: &[u8]) -> io::Result<bool> {
    const CHUNK_BYTES: usize = 64 << 10;
    if path.metadata()?.len() != bytes.len() as u64 {
        return Ok(false);
    }
    let mut file = fs_err::File::open(path)?;
    let mut buffer = vec![0; CHUNK_BYTES.min(bytes.len())];
    for expected in bytes.chunks(CHUNK_BYTES) {
        let found = &mut buffer[..expected.len()];
        file.read_exact(found)?;
        if found != expected {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Refuses a folder, a pipe or a device, which could block its reader for ever.
pub fn require_file(path: &Path) -> io::Result<()> {
    let problem = match path.metadata() {
        Ok(metadata) if metadata.is_file() => return Ok(()),
        Ok(_) => "it is not a regular file".to_owned(),
        Err(error) if path.is_symlink() => format!("it is a link that leads nowhere: {error}"),
        Err(error) => error.to_string(),
    };
    Err(io::Error::other(format!(
        "cannot read {}: {problem}",
        path.display()
    )))
}

/// Whether anything exists at this path, even a dangling link.
pub fn is_taken(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// A folder's readable entries. A missing folder has none.
pub fn entries(folder: &Path) -> Vec<DirEntry> {
    folder.read_dir().into_iter().flatten().flatten().collect()
}

/// The bytes in a folder and below it. Links are not followed.
pub fn size_of(folder: &Path) -> u64 {
    let size = |entry: &DirEntry| match entry.metadata() {
        Ok(metadata) if metadata.is_dir() => size_of(&entry.path()),
        Ok(metadata) => metadata.len(),
        Err(_) => 0,
    };
    entries(folder).iter().map(size).sum()
}

/// What a glob pattern matches below `folder`, with the highest version number first.
pub fn newest_first(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let pattern = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(pattern);
    let matches = glob::glob(&pattern.to_string_lossy());
    let mut paths: Vec<PathBuf> = matches.into_iter().flatten().flatten().collect();
    paths.sort_by_cached_key(|path| std::cmp::Reverse(numbers_in(&path.to_string_lossy())));
    paths
}

fn numbers_in(text: &str) -> Vec<u64> {
    text.split(|c: char| !c.is_ascii_digit())
        .filter_map(|digits| digits.parse().ok())
        .collect()
}

/// Removes the folders between a removed file and `top` that are now empty.
pub fn remove_empty_parents(file: &Path, top: &Path) {
    for parent in file.ancestors().skip(1) {
        if parent == top || fs_err::remove_dir(parent).is_err() {
            break;
        }
    }
}

/// A name that no other call returns, in any process. It includes the time, because containers that
/// share a folder may have the same process IDs.
pub fn unique_name() -> String {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    let count = COUNT.fetch_add(1, Ordering::Relaxed);
    format!(
        "{}-{:x}-{count}",
        std::process::id(),
        super::now().subsec_nanos()
    )
}
