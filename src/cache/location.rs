//! Where the cache lies, and how its folders are named.

use std::io;
use std::path::{Path, PathBuf};

use crate::support::env::{Env, means_off};
use crate::support::{files, owned};

/// Raise this when an entry's encoding changes, or when a step of our own writes other bytes.
/// Entries of another format or release lie in another folder, so they are misses.
const FORMAT: u32 = 14;
const FOLDER_PREFIX: &str = "gpu-build-";

/// The file that marks a folder as a cache, for backup tools and for us.
pub const TAG_NAME: &str = "CACHEDIR.TAG";
pub const TAG: &str =
    "Signature: 8a477f597d28d172789f06886806bc55\n# cargo-gpu-build can make all of this again.\n";

/// Where the user wants the cache.
pub enum CacheLocation {
    Off,
    Named(PathBuf),
    /// The default folder, or `None` for a user who has no home folder.
    Default(Option<PathBuf>),
}

impl CacheLocation {
    pub fn of(env: &Env) -> Self {
        match env.get_unwatched("GPU_BUILD_CACHE") {
            Some(value) if means_off(value) => Self::Off,
            Some(folder) => Self::Named(env.absolute(folder)),
            None => Self::Default(user_caches(env).map(|caches| caches.join("cargo-gpu-build"))),
        }
    }
}

fn user_caches(env: &Env) -> Option<PathBuf> {
    let places = [
        ("XDG_CACHE_HOME", ""),
        ("LOCALAPPDATA", ""),
        ("HOME", ".cache"),
    ];
    env.user_folder(&places)
}

/// The folder below `root` that holds this release's entries.
pub fn own_folder(root: &Path) -> PathBuf {
    let release = env!("CARGO_PKG_VERSION");
    root.join(format!("{FOLDER_PREFIX}{release}-format{FORMAT}"))
}

/// The folder of each release that has used the cache at `root`.
pub fn all_folders(root: &Path) -> Vec<PathBuf> {
    let is_ours = |name: &str| {
        let release = name.strip_prefix(FOLDER_PREFIX).unwrap_or_default();
        release.starts_with(|c: char| c.is_ascii_digit())
    };
    files::entries(root)
        .into_iter()
        .filter(|entry| entry.file_name().to_str().is_some_and(is_ours))
        .map(|entry| entry.path())
        .filter(|folder| folder.join(TAG_NAME).exists())
        .collect()
}

/// Whether a path below a release's folder is a cache entry's: a section, then a hash in two parts,
/// and for a record a short hash too. After a crash, the last part may be a temporary name.
pub fn is_entry(name: &Path) -> bool {
    let is_hash = |part: &str, length: usize| {
        part.len() == length && part.bytes().all(|digit| digit.is_ascii_hexdigit())
    };
    let is_last = |part: &str, length: usize| is_hash(part, length) || files::is_temporary(part);
    let parts: Option<Vec<&str>> = name.iter().map(|part| part.to_str()).collect();
    match parts.unwrap_or_default()[..] {
        [_, shard, rest] => is_hash(shard, 2) && is_last(rest, 62),
        [_, shard, rest, record] => is_hash(shard, 2) && is_hash(rest, 62) && is_last(record, 16),
        _ => false,
    }
}

/// Opens the cache's lock file. Builds hold a shared lock, and trimming and cleaning need an
/// exclusive one.
pub fn open_lock(root: &Path) -> io::Result<std::fs::File> {
    owned::open_lock(&root.join("gpu-build.lock"))
}
