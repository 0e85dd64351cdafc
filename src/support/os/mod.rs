//! What differs between operating systems: processes, signals and the metadata of files.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Whether the user wants the build to stop.
pub fn interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

/// Has the effect of Ctrl-C.
pub fn interrupt() {
    INTERRUPTED.store(true, Ordering::Relaxed);
}

/// The absolute path with no link in it.
#[allow(
    clippy::disallowed_methods,
    reason = "all other code calls this wrapper"
)]
pub fn real_path(path: impl AsRef<Path>) -> io::Result<PathBuf> {
    let path = fs_err::canonicalize(path)?;
    // Compilers name their files without the `\\?\` that Windows puts in front.
    #[cfg(windows)]
    let path = dunce::simplified(&path).to_owned();
    Ok(path)
}

/// The jobserver of the cargo or make that started this process.
pub fn inherited_jobserver() -> Option<jobserver::Client> {
    // SAFETY: the descriptors are checked to be pipes, and are duplicated rather than taken over.
    unsafe { jobserver::Client::from_env_ext(true) }.client.ok()
}

/// Makes glibc return large freed buffers to the system. By default each thread keeps them, which
/// can double the peak memory.
#[cfg(feature = "cli")]
pub fn give_large_buffers_back() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it only sets a parameter of the allocator, under the allocator's own lock.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
    }
}

/// Maps a file into memory, since vendors' libraries are too large to copy.
#[cfg(feature = "cli")]
pub fn map_file(path: &Path) -> io::Result<memmap2::Mmap> {
    let file = fs_err::File::open(path)?;
    // SAFETY: the map is only read, by parsers that check every bound.
    unsafe { memmap2::Mmap::map(file.file()) }
}
