//! Windows and any other system, with the standard library alone. This is untested.
//!
//! A console sends Ctrl-C to all of its processes, so compilers end by themselves. The next build
//! sweeps their files.

use std::fs::Metadata;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant, UNIX_EPOCH};
use std::{io, thread};

pub fn is_executable(_metadata: &Metadata) -> bool {
    true
}

pub fn make_executable(_path: &Path) -> io::Result<()> {
    Ok(())
}

/// The standard library offers no change time here, so an edit that restores both size and time
/// goes unseen.
pub fn inode_and_change_time(metadata: &Metadata) -> (u64, Duration) {
    let modified = metadata.modified().unwrap_or(UNIX_EPOCH);
    (0, modified.duration_since(UNIX_EPOCH).unwrap_or_default())
}

/// Copies the file, since making a link can take a privilege.
pub fn symlink(target: impl AsRef<Path>, link: impl AsRef<Path>) -> io::Result<()> {
    fs_err::copy(target, link)?;
    Ok(())
}

/// The folder for temporary files is the user's own.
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

pub struct ProcessGroup(Child);

impl ProcessGroup {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        command.spawn().map(Self)
    }

    pub fn exits_within(&mut self, time: Duration) -> bool {
        let start = Instant::now();
        while matches!(self.0.try_wait(), Ok(None)) {
            if start.elapsed() >= time {
                return false;
            }
            thread::sleep(Duration::from_millis(5));
        }
        true
    }

    pub fn finish(mut self) -> io::Result<(ExitStatus, u64)> {
        self.0.kill().ok();
        Ok((self.0.wait()?, 0))
    }
}

pub fn was_killed(_status: ExitStatus) -> bool {
    false
}

pub fn terminate(_child: u32) {}

pub struct SignalGuard;

impl SignalGuard {
    pub fn install() -> Self {
        Self
    }
}
