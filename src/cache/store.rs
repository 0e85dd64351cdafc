//! Entries on disk. Each is written by a rename and checked when it is read. So two cache folders
//! merge by plain copying, and a crash or a damaged file costs no more than a rebuild.

use std::cmp::Reverse;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::location::{self, CacheLocation, TAG, TAG_NAME};
use super::trim;
use crate::exec::Scratch;
use crate::support::env::Env;
use crate::support::error::{Error, Result};
use crate::support::hash::Hash;
use crate::support::{files, owned};

/// How many records are kept under one key.
pub const RECORDS_PER_KEY: usize = 16;

/// A part of the store that holds one value for each key.
#[derive(Clone, Copy)]
pub enum Section {
    /// A step's outputs, keyed by the contents of its inputs.
    Steps,
    /// How long a package's jobs took, and what they were made from.
    History,
    /// Facts about this machine, such as probe results, which are checked against file stamps
    /// before use.
    Local,
}

pub struct Store {
    /// `None` if the cache is off.
    root: Option<PathBuf>,
    /// The folder below the root that holds this release's entries.
    folder: Option<PathBuf>,
    lock: Option<File>,
    size_limit: u64,
    scratch: Arc<Scratch>,
    /// A scratch folder for entries while the cache is off or cannot be written. It lasts until the
    /// build ends.
    overflow: OnceLock<PathBuf>,
    /// The bytes on disk that this build has added.
    growth: AtomicU64,
    write_error: OnceLock<String>,
}

impl Store {
    /// `fallback` is used if the default folder cannot be written.
    pub fn open(env: &Env, fallback: Option<&Path>, scratch: Arc<Scratch>) -> Result<Self> {
        let size_limit = trim::size_limit(env)?;
        let root = match CacheLocation::of(env) {
            CacheLocation::Off => None,
            // A named folder that is only readable still gives hits.
            CacheLocation::Named(root) => Some(root),
            CacheLocation::Default(root) => {
                let mut roots = root.into_iter().chain(fallback.map(Path::to_owned));
                roots.find(|root| location::open_lock(root).is_ok())
            }
        };
        let lock = root
            .as_ref()
            .and_then(|root| location::open_lock(root).ok());
        Ok(Self {
            folder: root.as_deref().map(location::own_folder),
            root,
            lock: lock.filter(|lock| lock.lock_shared().is_ok()),
            size_limit,
            scratch,
            overflow: OnceLock::new(),
            growth: AtomicU64::new(0),
            write_error: OnceLock::new(),
        })
    }

    pub fn get<T: DeserializeOwned>(&self, section: Section, key: Hash) -> Option<T> {
        self.places(&section.entry(key))
            .find_map(|path| read_entry(&path))
    }

    pub fn put(&self, section: Section, key: Hash, value: &impl Serialize) -> Result<()> {
        self.write(&section.entry(key), &with_checksum(value)?)?;
        Ok(())
    }

    /// Every record under a key, with the most recently used first.
    pub fn records<T: DeserializeOwned>(&self, key: Hash) -> impl Iterator<Item = T> {
        self.record_files(key)
            .into_iter()
            .filter_map(|path| read_entry(&path))
    }

    /// Each record is a separate file, so that copying another cache over this one merges their
    /// records.
    pub fn add_record(&self, key: Hash, record: &impl Serialize) -> Result<()> {
        for unused in self.record_files(key).iter().skip(RECORDS_PER_KEY - 1) {
            files::remove(unused).ok();
        }
        let bytes = with_checksum(record)?;
        let name = sharded("records", key).join(Hash::of_bytes(&bytes).short());
        self.write(&name, &bytes)?;
        Ok(())
    }

    /// Stores bytes under their hash. Returns that hash, and where they now lie.
    pub fn put_blob(&self, bytes: &[u8]) -> Result<(Hash, PathBuf)> {
        let hash = Hash::of_bytes(bytes);
        let path = match self.blob_path(hash, |path| Hash::of_file(path).ok()) {
            Some(path) => path,
            None => self.write(&sharded("blobs", hash), bytes)?,
        };
        Ok((hash, path))
    }

    pub fn blob(&self, hash: Hash) -> Option<Vec<u8>> {
        self.places(&sharded("blobs", hash))
            .filter_map(|path| read(&path))
            .find(|bytes| Hash::of_bytes(bytes) == hash)
    }

    /// Reads a blob that this build has made or checked, so its absence is an error.
    pub fn known_blob(&self, hash: Hash) -> Result<Vec<u8>> {
        self.blob(hash).ok_or_else(changed_during_build)
    }

    /// The path and size of a blob that this build has made or checked.
    pub fn known_blob_file(&self, hash: Hash) -> Result<(PathBuf, u64)> {
        self.places(&sharded("blobs", hash))
            .find_map(|path| Some((path.clone(), path.metadata().ok()?.len())))
            .ok_or_else(changed_during_build)
    }

    /// Stores a value as a blob, so that all the entries which hold the same one share it.
    pub fn put_shared(&self, value: &impl Serialize) -> Result<Hash> {
        Ok(self.put_blob(&encode(value)?)?.0)
    }

    pub fn shared<T: DeserializeOwned>(&self, hash: Hash) -> Result<T> {
        postcard::from_bytes(&self.known_blob(hash)?).map_err(|_| changed_during_build())
    }

    /// The path of a blob whose contents still have its hash, according to `hash_file`.
    pub(super) fn blob_path(
        &self,
        hash: Hash,
        hash_file: impl Fn(&Path) -> Option<Hash>,
    ) -> Option<PathBuf> {
        self.places(&sharded("blobs", hash))
            .find(|path| open_and_mark_used(path).is_some() && hash_file(path) == Some(hash))
    }

    /// Lets other builds trim the cache.
    pub fn release(&self) {
        if let Some(lock) = &self.lock {
            lock.unlock().ok();
        }
    }

    /// Trims the cache if this build has added to it. That needs the exclusive lock, so among
    /// concurrent builds only the last one trims.
    pub(super) fn trim(&self) {
        let (Some(root), Some(lock)) = (&self.root, &self.lock) else {
            return;
        };
        let growth = self.growth.load(Ordering::Relaxed);
        if growth > 0 {
            trim::note_growth(root, growth);
        }
        self.release();
        if growth > 0 && !trim::is_known_to_fit(root, self.size_limit) && lock.try_lock().is_ok() {
            trim::to_size(root, self.size_limit);
            lock.unlock().ok();
        }
    }

    pub(super) fn write_error(&self) -> Option<&String> {
        self.write_error.get()
    }

    /// The paths at which an entry may lie.
    fn places(&self, name: &Path) -> impl Iterator<Item = PathBuf> {
        let folders = self.overflow.get().into_iter().chain(&self.folder);
        folders.map(move |folder| folder.join(name))
    }

    fn record_files(&self, key: Hash) -> Vec<PathBuf> {
        let name = sharded("records", key);
        let mut paths: Vec<PathBuf> = self
            .places(&name)
            .flat_map(|folder| files::entries(&folder))
            .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
            .filter(|entry| location::is_entry(&name.join(entry.file_name())))
            .map(|entry| entry.path())
            .collect();
        paths.sort_by_cached_key(|path| {
            Reverse(path.metadata().and_then(|file| file.modified()).ok())
        });
        paths
    }

    fn write(&self, name: &Path, bytes: &[u8]) -> Result<PathBuf> {
        if let Some(folder) = &self.folder {
            let footprint = trim::footprint(name, bytes.len() as u64).max(1);
            let is_first_write = self.growth.fetch_add(footprint, Ordering::Relaxed) == 0;
            if is_first_write {
                owned::write(&folder.join(TAG_NAME), TAG.as_bytes(), |_| false).ok();
            }
            let path = folder.join(name);
            match files::write_atomically(&path, bytes) {
                Ok(()) => return Ok(path),
                Err(error) => self.write_error.get_or_init(|| error.to_string()),
            };
        }
        let scratch = self.scratch.root()?;
        let path = self
            .overflow
            .get_or_init(|| scratch.join("cache"))
            .join(name);
        files::write_atomically(&path, bytes)?;
        Ok(path)
    }
}

impl Section {
    fn entry(self, key: Hash) -> PathBuf {
        let folder = match self {
            Self::Steps => "steps",
            Self::History => "history",
            Self::Local => "local",
        };
        sharded(folder, key)
    }
}

fn sharded(folder: &str, hash: Hash) -> PathBuf {
    let hex = hash.to_string();
    [folder, &hex[..2], &hex[2..]].iter().collect()
}

fn changed_during_build() -> Error {
    Error::io("the cache was changed during the build").help("build again")
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(value)
        .map_err(|error| Error::io(format!("cannot encode a cache entry: {error}")))
}

fn with_checksum(value: &impl Serialize) -> Result<Vec<u8>> {
    let body = encode(value)?;
    Ok([&Hash::of_bytes(&body).0[..], &body].concat())
}

fn read_entry<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let bytes = read(path)?;
    let (checksum, body) = bytes.split_first_chunk()?;
    if Hash::of_bytes(body) != Hash(*checksum) {
        return None;
    }
    postcard::from_bytes(body).ok()
}

fn read(path: &Path) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    open_and_mark_used(path)?.read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// Opens a file, and sets its modification time to record the use. The time is updated at most
/// every ten minutes, so that most reads write nothing.
fn open_and_mark_used(path: &Path) -> Option<File> {
    const PRECISION: Duration = Duration::from_secs(600);
    let file = File::open(path).ok()?;
    let modified = file.metadata().and_then(|metadata| metadata.modified());
    if modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > PRECISION)) {
        file.set_modified(SystemTime::now()).ok();
    }
    Some(file)
}
