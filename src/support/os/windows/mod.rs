//! Windows.
//!
//! A console sends Ctrl-C to all of its processes, so compilers stop by themselves. The next build
//! removes their temporary files.

mod process;

use std::fs::{Metadata, OpenOptions};
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::process::ExitStatus;
use std::time::{Duration, UNIX_EPOCH};

use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_BASIC_INFO, FILE_FLAG_BACKUP_SEMANTICS,
    FILE_FLAG_OPEN_REPARSE_POINT, FILE_READ_ATTRIBUTES, FileBasicInfo, GetFileInformationByHandle,
    GetFileInformationByHandleEx,
};

pub use self::process::ProcessGroup;

pub fn is_executable(_metadata: &Metadata) -> bool {
    true
}

pub fn make_executable(_path: &Path) -> io::Result<()> {
    Ok(())
}

/// The file's index and its change time, which programs do not set back. NTFS has both, but the
/// standard library does not expose them. If the file cannot be opened, the modification time is
/// used.
pub fn inode_and_change_time(path: &Path, metadata: &Metadata) -> (u64, Duration) {
    let modified = metadata.modified().unwrap_or(UNIX_EPOCH);
    ask_file_system(path, metadata)
        .unwrap_or((0, modified.duration_since(UNIX_EPOCH).unwrap_or_default()))
}

fn ask_file_system(path: &Path, metadata: &Metadata) -> Option<(u64, Duration)> {
    /// Times are counted in steps of 100 ns, from the year 1601.
    const STEPS_BEFORE_1970: i64 = 116_444_736_000_000_000;
    let mut flags = FILE_FLAG_BACKUP_SEMANTICS;
    if metadata.is_symlink() {
        flags |= FILE_FLAG_OPEN_REPARSE_POINT;
    }
    let file = OpenOptions::new()
        .access_mode(FILE_READ_ATTRIBUTES)
        .custom_flags(flags)
        .open(path)
        .ok()?;
    let handle = file.as_raw_handle();
    let mut times = FILE_BASIC_INFO::default();
    let mut identity = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: the handle is open, and each buffer is of the type and size that its call asks for.
    let has_answered = unsafe {
        let size = size_of::<FILE_BASIC_INFO>() as u32;
        GetFileInformationByHandleEx(handle, FileBasicInfo, (&raw mut times).cast(), size) != 0
            && GetFileInformationByHandle(handle, &mut identity) != 0
    };
    // FAT answers with a change time of zero.
    let steps = u64::try_from(times.ChangeTime - STEPS_BEFORE_1970).ok()?;
    let index = u64::from(identity.nFileIndexHigh) << 32 | u64::from(identity.nFileIndexLow);
    has_answered.then(|| (index, Duration::from_nanos(steps.saturating_mul(100))))
}

/// Copies the file, since making a link can take a privilege.
#[allow(
    clippy::disallowed_methods,
    reason = "links are made only in the tool's own folders"
)]
pub fn symlink(target: impl AsRef<Path>, link: impl AsRef<Path>) -> io::Result<()> {
    fs_err::copy(target, link)?;
    Ok(())
}

/// Only a shell script would write to such a pipe, and none is run here.
#[cfg(feature = "cmake")]
pub fn make_pipe(_path: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// A new file inherits its folder's rights.
pub fn copy_owner(_from: &Metadata, _file: &std::fs::File) {}

/// Windows gives each user a temporary folder of their own, so no ID is needed.
pub fn user_id() -> u32 {
    0
}

pub fn private_folder(path: &Path) -> io::Result<()> {
    fs_err::create_dir_all(path)
}

pub fn free_bytes(_folder: &Path) -> Option<u64> {
    None
}

pub fn find_bytes(haystack: &[u8], needle: &[u8]) -> Option<usize> {
    haystack
        .windows(needle.len())
        .position(|window| window == needle)
}

pub fn was_killed(_status: ExitStatus) -> bool {
    false
}

#[cfg(feature = "cli")]
pub fn terminate(_child: u32) {}

pub struct SignalGuard;

impl SignalGuard {
    pub fn install() -> Self {
        Self
    }
}
