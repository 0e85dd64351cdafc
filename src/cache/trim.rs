//! Keeps the cache within its size limit by removing the least recently used entries.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::location::{all_folders, is_entry, own_folder};
use crate::support::env::Env;
use crate::support::error::{Error, Result};
use crate::support::{self, files, owned, text};

const DEFAULT_SIZE_LIMIT: u64 = 5 << 30;
/// A file that spares most builds from measuring the cache. Its first line is the time of the last
/// measurement, and its second is the size then. Each later line is the number of bytes that one
/// build added.
const LEDGER: &str = "ledger";
/// A ledger expires, since it does not count files that were copied into the cache.
const LEDGER_LIFE: Duration = Duration::from_secs(24 * 3600);

pub struct CacheFile {
    path: PathBuf,
    pub size: u64,
    last_used: Option<SystemTime>,
}

pub fn size_limit(env: &Env) -> Result<u64> {
    let Some(size) = env.get_unwatched("GPU_BUILD_CACHE_SIZE") else {
        return Ok(DEFAULT_SIZE_LIMIT);
    };
    text::parse_bytes(size).ok_or_else(|| {
        Error::input(format!(
            "GPU_BUILD_CACHE_SIZE is `{size}`, which is not a size such as 5GiB"
        ))
    })
}

/// Every cache entry, of any release. Files that the user has put there are not included.
pub fn entries(root: &Path) -> Vec<CacheFile> {
    let mut entries = Vec::new();
    for top in all_folders(root) {
        let mut folders = vec![PathBuf::new()];
        while let Some(folder) = folders.pop() {
            for entry in files::entries(&top.join(&folder)) {
                let name = folder.join(entry.file_name());
                match entry.metadata() {
                    Ok(metadata) if metadata.is_dir() => folders.push(name),
                    Ok(metadata) if metadata.is_file() && is_entry(&name) => {
                        entries.push(CacheFile {
                            path: entry.path(),
                            size: metadata.len(),
                            last_used: metadata.modified().ok(),
                        })
                    }
                    _ => {}
                }
            }
        }
    }
    entries
}

/// Removes everything that any release has put into the cache. The caller must hold the exclusive
/// lock.
#[cfg(feature = "cli")]
pub fn clean(root: &Path) -> io::Result<()> {
    use super::location::{TAG, TAG_NAME};

    for entry in entries(root) {
        entry.remove(root)?;
    }
    for folder in all_folders(root) {
        owned::remove(&folder.join(LEDGER), is_ledger)?;
        let tag = folder.join(TAG_NAME);
        if owned::remove(&tag, |contents| contents == TAG.as_bytes())? {
            files::remove_empty_parents(&tag, root);
        }
    }
    Ok(())
}

impl CacheFile {
    fn remove(&self, root: &Path) -> io::Result<()> {
        files::remove(&self.path)?;
        files::remove_empty_parents(&self.path, root);
        Ok(())
    }
}

/// The time of measuring and the sizes, if `contents` is a ledger.
fn parse_ledger(contents: &[u8]) -> Option<(u64, Vec<u64>)> {
    let lines = str::from_utf8(contents).ok()?.lines();
    let numbers: Vec<u64> = lines.map(|line| line.parse().ok()).collect::<Option<_>>()?;
    let (measured, sizes) = numbers.split_first()?;
    (!sizes.is_empty()).then(|| (*measured, sizes.to_vec()))
}

fn is_ledger(contents: &[u8]) -> bool {
    parse_ledger(contents).is_some()
}

/// The disk space that an entry takes. For a record, that includes its folder.
pub fn footprint(path: &Path, size: u64) -> u64 {
    const BLOCK: u64 = 4096;
    let is_record = path
        .ancestors()
        .nth(3)
        .is_some_and(|section| section.ends_with("records"));
    size.next_multiple_of(BLOCK) + if is_record { BLOCK } else { 0 }
}

pub fn note_growth(root: &Path, bytes: u64) {
    let path = own_folder(root).join(LEDGER);
    if fs_err::read(&path).is_ok_and(|contents| is_ledger(&contents))
        && let Ok(mut ledger) = fs_err::OpenOptions::new().append(true).open(path)
    {
        ledger.write_all(format!("{bytes}\n").as_bytes()).ok();
    }
}

pub fn is_known_to_fit(root: &Path, limit: u64) -> bool {
    let ledger = fs_err::read(own_folder(root).join(LEDGER)).unwrap_or_default();
    let Some((measured, bytes)) = parse_ledger(&ledger) else {
        return false;
    };
    let age = support::now().saturating_sub(Duration::from_secs(measured));
    age < LEDGER_LIFE && bytes.iter().copied().fold(0, u64::saturating_add) <= limit
}

/// Trims the cache to `limit`. The caller must hold the exclusive lock.
pub fn to_size(root: &Path, limit: u64) {
    let mut entries = entries(root);
    entries.sort_by_key(|entry| entry.last_used);
    let mut size: u64 = entries
        .iter()
        .map(|entry| footprint(&entry.path, entry.size))
        .sum();
    // Going a little below the limit spares the next builds the work.
    let goal = if size > limit { limit / 10 * 9 } else { limit };
    for entry in entries {
        let was_left_by_a_crash = entry
            .path
            .extension()
            .is_some_and(|extension| extension == "tmp");
        if (size > goal || was_left_by_a_crash) && entry.remove(root).is_ok() {
            size -= footprint(&entry.path, entry.size);
        }
    }
    let ledger = format!("{}\n{size}\n", support::now().as_secs());
    owned::write(&own_folder(root).join(LEDGER), ledger.as_bytes(), is_ledger).ok();
}
