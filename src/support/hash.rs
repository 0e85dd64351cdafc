//! BLAKE3 hashes, which name everything in the cache.

use std::path::Path;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Hash(pub [u8; 32]);

impl Hash {
    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }

    /// Hashes a value's postcard encoding. That encoding includes every length, so `("ab", "c")`
    /// and `("a", "bc")` differ. The frozen hashes of `docs/bundle-format.md` depend on it.
    pub fn of(value: &impl Serialize) -> Self {
        match postcard::to_stdvec(value) {
            Ok(bytes) => Self::of_bytes(&bytes),
            // A path that is not UTF-8 cannot be encoded. Return a unique hash, which always misses
            // the cache.
            Err(_) => Self::of_bytes(super::files::unique_name().as_bytes()),
        }
    }

    pub fn of_file(path: &Path) -> io::Result<Self> {
        let mut hasher = blake3::Hasher::new();
        hasher.update_reader(fs_err::File::open(path)?)?;
        Ok(Self(hasher.finalize().into()))
    }

    /// The first 16 digits, which are enough to tell a package's files apart.
    pub fn short(self) -> String {
        self.to_string()[..16].to_owned()
    }
}

/// The SHA-256 of a file, which is how manifests and package indexes pin a download.
#[cfg(feature = "http")]
pub fn sha256_of(path: &Path) -> io::Result<String> {
    gpu_prebuilt::internal::sha256_of(fs_err::File::open(path)?)
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&blake3::Hash::from(self.0).to_hex())
    }
}
