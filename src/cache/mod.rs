//! The cache: checksummed entries on disk, and the hashes of unchanged files. It knows nothing of
//! compilers.

mod file_hashes;
mod location;
mod store;
#[cfg(test)]
mod tests;
pub mod trim;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use self::file_hashes::FileHashes;
#[cfg(feature = "cli")]
pub use self::location::{CacheLocation, open_lock};
pub use self::store::{Section, Store};
use crate::exec::Scratch;
use crate::support::env::Env;
use crate::support::error::Result;
use crate::support::event::Reporter;
use crate::support::hash::Hash;
use crate::support::os;

/// The cache as one package's build sees it.
pub struct Cache {
    pub store: Store,
    pub hashes: FileHashes,
    hashes_key: Hash,
}

impl Cache {
    /// `fallback` is used if the default folder cannot be written.
    pub fn open(
        env: &Env,
        package: &Path,
        fallback: Option<&Path>,
        scratch: Arc<Scratch>,
    ) -> Result<Self> {
        let store = Store::open(env, fallback, scratch)?;
        let hashes_key = Hash::of(&("file hashes", package.as_os_str()));
        let hashes = FileHashes::new(store.get(Section::Local, hashes_key).unwrap_or_default());
        Ok(Self {
            store,
            hashes,
            hashes_key,
        })
    }

    /// Where a blob lies, if it is there and intact.
    pub fn blob_path(&self, hash: Hash) -> Option<PathBuf> {
        self.store.blob_path(hash, |path| self.hashes.get(path))
    }

    /// The hash of a large file that many packages use, such as a compiler. The hash is remembered
    /// for all of them.
    pub fn hash_of_shared_file(&self, path: &Path) -> Option<Hash> {
        let path = os::real_path(path).ok()?;
        let key = Hash::of(&("file hash", path.as_os_str()));
        let hashes = FileHashes::new(self.store.get(Section::Local, key).unwrap_or_default());
        let hash = hashes.get(&path);
        if let Some(saved) = hashes.to_save() {
            self.store.put(Section::Local, key, &saved).ok();
        }
        hash
    }

    /// Saves the files' hashes, whether or not the build succeeded, and trims the cache.
    pub fn close(&self, reporter: &mut dyn Reporter) {
        if let Some(hashes) = self.hashes.to_save() {
            self.store
                .put(Section::Local, self.hashes_key, &hashes)
                .ok();
        }
        self.store.trim();
        if let Some(why) = self.store.write_error() {
            reporter.warn(format!(
                "the cache cannot be written, so this build's results are not kept: {why}"
            ));
        }
    }
}
