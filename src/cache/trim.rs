//! Keeps the cache within its size by dropping what has gone unused the longest.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::location::{TAG_NAME, all_folders, own_folder};
use crate::support::env::Env;
use crate::support::error::{Error, Result};
use crate::support::{self, files, text};

const DEFAULT_SIZE_LIMIT: u64 = 5 << 30;
/// Its first line is when the cache was last measured. The others are bytes, which add up to at least
/// its size, so that most builds need not measure it.
const LEDGER: &str = "ledger";
/// The ledger knows nothing of what was copied into the cache.
const LEDGER_LIFE: Duration = Duration::from_secs(24 * 3600);

pub struct Entry {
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

/// Every entry of every release. Files of the user's in the same folder are not among them.
pub fn entries(root: &Path) -> Vec<Entry> {
    let mut folders = all_folders(root);
    let mut entries = Vec::new();
    while let Some(folder) = folders.pop() {
        for entry in files::entries(&folder) {
            let Ok(metadata) = entry.metadata() else {
                continue;
            };
            if metadata.is_dir() {
                folders.push(entry.path());
            } else if entry.file_name() != TAG_NAME && entry.file_name() != LEDGER {
                entries.push(Entry {
                    path: entry.path(),
                    size: metadata.len(),
                    last_used: metadata.modified().ok(),
                });
            }
        }
    }
    entries
}

/// What a file takes on a disk. A record has a folder of its own too.
pub fn footprint(path: &Path, size: u64) -> u64 {
    const BLOCK: u64 = 4096;
    let is_record = path
        .ancestors()
        .nth(3)
        .is_some_and(|section| section.ends_with("records"));
    size.next_multiple_of(BLOCK) + if is_record { BLOCK } else { 0 }
}

pub fn note_growth(root: &Path, bytes: u64) {
    if let Ok(mut ledger) = fs_err::OpenOptions::new()
        .append(true)
        .open(own_folder(root).join(LEDGER))
    {
        ledger.write_all(format!("{bytes}\n").as_bytes()).ok();
    }
}

pub fn is_known_to_fit(root: &Path, limit: u64) -> bool {
    let ledger = fs_err::read_to_string(own_folder(root).join(LEDGER)).unwrap_or_default();
    let numbers: Option<Vec<u64>> = ledger.lines().map(|line| line.parse().ok()).collect();
    let Some([measured, bytes @ ..]) = numbers.as_deref() else {
        return false;
    };
    let age = support::now().saturating_sub(Duration::from_secs(*measured));
    age < LEDGER_LIFE && bytes.iter().copied().fold(0, u64::saturating_add) <= limit
}

/// The caller must hold the cache's lock alone.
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
        if (size > goal || was_left_by_a_crash) && fs_err::remove_file(&entry.path).is_ok() {
            size -= footprint(&entry.path, entry.size);
            files::remove_empty_parents(&entry.path, root);
        }
    }
    let ledger = format!("{}\n{size}\n", support::now().as_secs());
    files::write_atomically(&own_folder(root).join(LEDGER), ledger.as_bytes()).ok();
}
