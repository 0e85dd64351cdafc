//! Long waits that report progress, and that the user can interrupt.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use super::error::{Error, Result};
use super::event::Reporter;
use super::{files, os, text};

/// Locks `file` once no other process holds it. This polls, because a blocking call could not be
/// interrupted.
pub fn for_lock(file: &File, holder: &str, reporter: &mut dyn Reporter) -> Result<()> {
    let mut has_waited = false;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::Error(error)) => return Err(error.into()),
            Err(TryLockError::WouldBlock) if os::interrupted() => return Err(Error::interrupted()),
            Err(TryLockError::WouldBlock) if has_waited => {
                thread::sleep(Duration::from_millis(100))
            }
            Err(TryLockError::WouldBlock) => {
                reporter.status("Blocking", format!("waiting for {holder}"));
                has_waited = true;
            }
        }
    }
}

/// Runs `download`, and reports the size of `folder` every few seconds.
pub fn for_download<T: Send>(
    name: &str,
    folder: &Path,
    reporter: &mut dyn Reporter,
    download: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    const INTERVAL: Duration = Duration::from_secs(2);
    let (sender, receiver) = mpsc::channel();
    let mut told_size = None;
    thread::scope(|scope| {
        scope.spawn(move || sender.send(download()));
        loop {
            match receiver.recv_timeout(INTERVAL) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Disconnected) => return Err(Error::interrupted()),
                Err(RecvTimeoutError::Timeout) => {}
            }
            let size = files::size_of(folder);
            if told_size.is_none_or(|told| size > told) {
                reporter.status(
                    "Downloading",
                    format!("{name}: {} so far", text::bytes(size)),
                );
                told_size = Some(size);
            }
        }
    })
}
