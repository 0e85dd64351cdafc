//! Sends events from build scripts to the subcommand as they happen. The subcommand provides a
//! folder, and each script appends to its own file there.
//!
//! The subcommand holds a lock in that folder for as long as it wants the build. The scripts stop
//! when the lock is released, even if that is because the subcommand died. This avoids signalling
//! processes by ID, since an ID may have been reused.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use fs_err::File;

use super::FORMAT;
use crate::support::env::Env;
use crate::support::event::Event;
use crate::support::{files, os};

/// The variable whose value is `FORMAT:FOLDER`. Scripts do not tell cargo to watch it, so that
/// switching between the subcommand and plain cargo causes no rebuild.
pub(super) const VARIABLE: &str = "__GPU_BUILD_HANDOVER";
pub(super) const LOCK: &str = "lock";

/// A script's end.
pub struct Sender {
    pub folder: PathBuf,
    file: File,
}

impl Sender {
    /// Returns `None` unless a subcommand of this format is listening.
    pub fn connect(env: &Env) -> Option<Self> {
        let folder = listener_folder(env)?;
        let file = files::create(folder.join(files::unique_name())).ok()?;
        interrupt_once_unlocked(&folder.join(LOCK));
        Some(Self { folder, file })
    }

    pub fn send(&mut self, event: &Event) -> io::Result<()> {
        self.file
            .write_all(&postcard::to_stdvec(event).map_err(io::Error::other)?)
    }
}

/// Returns `None` unless a subcommand of this format has offered a folder.
pub(super) fn listener_folder(env: &Env) -> Option<PathBuf> {
    let (format, folder) = env.get_unwatched(VARIABLE)?.split_once(':')?;
    (format == FORMAT).then(|| folder.into())
}

fn interrupt_once_unlocked(lock: &Path) {
    let Ok(lock) = File::open(lock) else { return };
    std::thread::spawn(move || {
        if lock.file().lock_shared().is_ok() {
            os::interrupt();
        }
    });
}
