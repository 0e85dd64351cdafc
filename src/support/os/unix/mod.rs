//! Unix. This file has what concerns files, such as the parts of metadata that cannot be forged.

mod process;
mod signals;
mod watchdog;

use std::ffi::CString;
use std::fs::Metadata;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;
use std::time::Duration;
use std::{io, mem};

pub use fs_err::os::unix::fs::symlink;

pub use self::process::{ProcessGroup, terminate, was_killed};
pub use self::signals::SignalGuard;

pub fn is_executable(metadata: &Metadata) -> bool {
    metadata.mode() & 0o111 != 0
}

/// The inode, and the time of its last change. No program can set that time back.
pub fn inode_and_change_time(_path: &Path, metadata: &Metadata) -> (u64, Duration) {
    let seconds = Duration::from_secs(metadata.ctime().unsigned_abs());
    let fraction = Duration::from_nanos(metadata.ctime_nsec().unsigned_abs());
    (metadata.ino(), seconds + fraction)
}

/// Lets every user run a program.
pub fn make_executable(path: &Path) -> io::Result<()> {
    fs_err::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755))
}

/// Gives `file` another's group and owner, as far as this user may. Root, as in a container, may.
pub fn copy_owner(from: &Metadata, file: &std::fs::File) {
    std::os::unix::fs::fchown(file, None, Some(from.gid())).ok();
    std::os::unix::fs::fchown(file, Some(from.uid()), None).ok();
}

pub fn user_id() -> u32 {
    // SAFETY: it takes nothing and cannot fail.
    unsafe { libc::geteuid() }
}

/// Makes a folder that only this user can enter, or accepts one that only this user can write.
pub fn private_folder(path: &Path) -> io::Result<()> {
    let is_ours = |metadata: Metadata| {
        metadata.is_dir() && metadata.uid() == user_id() && metadata.mode() & 0o022 == 0
    };
    match std::fs::DirBuilder::new().mode(0o700).create(path) {
        Err(_) if path.symlink_metadata().is_ok_and(is_ours) => Ok(()),
        result => result,
    }
}

/// Searches with the C library, because cargo compiles a build script and its crates without
/// optimisation, and a search in Rust is then many times slower.
pub fn find_bytes(haystack: &[u8], needle: &[u8]) -> Option<usize> {
    // SAFETY: both pointers come with their slices' lengths.
    let found = unsafe {
        libc::memmem(
            haystack.as_ptr().cast(),
            haystack.len(),
            needle.as_ptr().cast(),
            needle.len(),
        )
    };
    (!found.is_null()).then(|| found.addr() - haystack.as_ptr().addr())
}

/// The space that this user may still take on a folder's disk, if its file system tells.
#[allow(
    clippy::unnecessary_cast,
    reason = "the types differ from system to system"
)]
pub fn free_bytes(folder: &Path) -> Option<u64> {
    let path = CString::new(folder.as_os_str().as_encoded_bytes()).ok()?;
    // SAFETY: all zeroes is a valid statvfs.
    let mut disk: libc::statvfs = unsafe { mem::zeroed() };
    // SAFETY: both pointers outlive the call.
    let status = unsafe { libc::statvfs(path.as_ptr(), &mut disk) };
    (status == 0 && disk.f_blocks > 0)
        .then(|| (disk.f_bavail as u64).saturating_mul(disk.f_frsize as u64))
}
