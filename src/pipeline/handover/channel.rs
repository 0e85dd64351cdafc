//! Sends events from build scripts to the subcommand as they happen. The subcommand provides a
//! folder, and each script appends to its own file there.
//!
//! The subcommand holds a lock in that folder for as long as it wants the build. The scripts stop
//! when the lock is released, even if that is because the subcommand died. This avoids signalling
//! processes by ID, since an ID may have been reused.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use fs_err::File;

use super::FORMAT;
use crate::exec::{Scratch, TempFolder};
use crate::support::env::Env;
use crate::support::error::Result;
use crate::support::event::Event;
use crate::support::{files, os};

/// The variable whose value is `FORMAT:FOLDER`. Scripts do not tell cargo to watch it, so that
/// switching between the subcommand and plain cargo causes no rebuild.
const VARIABLE: &str = "__GPU_BUILD_HANDOVER";
const LOCK: &str = "lock";

/// The subcommand's end.
pub struct Listener {
    pub folder: TempFolder,
    lock: Option<File>,
    streams: BTreeMap<PathBuf, Stream>,
}

/// One script's file, and the part of an event that is only half written.
struct Stream {
    file: File,
    pending: Vec<u8>,
}

/// A script's end.
pub struct Sender {
    pub folder: PathBuf,
    file: File,
}

impl Listener {
    pub fn new(scratch: &Scratch) -> Result<Self> {
        let folder = scratch.folder()?;
        let lock = files::create(folder.join(LOCK))?;
        // On a file system without locks, the scripts' attempts fail too, and they carry on.
        lock.file().lock().ok();
        Ok(Self {
            folder,
            lock: Some(lock),
            streams: BTreeMap::new(),
        })
    }

    /// The variable through which scripts find this listener.
    pub fn variable(&self) -> (&'static str, String) {
        (VARIABLE, format!("{FORMAT}:{}", self.folder.display()))
    }

    pub fn stop_scripts(&mut self) {
        self.lock = None;
    }

    /// The events that have arrived since the last call.
    pub fn receive(&mut self) -> Vec<Event> {
        for entry in files::entries(&self.folder) {
            let path = entry.path();
            if !self.streams.contains_key(&path)
                && let Ok(file) = File::open(&path)
            {
                self.streams.insert(
                    path,
                    Stream {
                        file,
                        pending: Vec::new(),
                    },
                );
            }
        }
        self.streams
            .values_mut()
            .flat_map(Stream::receive)
            .collect()
    }
}

impl Stream {
    fn receive(&mut self) -> Vec<Event> {
        self.file.read_to_end(&mut self.pending).ok();
        let mut events = Vec::new();
        let mut rest = self.pending.as_slice();
        while let Ok((event, after)) = postcard::take_from_bytes(rest) {
            events.push(event);
            rest = after;
        }
        self.pending = rest.to_vec();
        events
    }
}

impl Sender {
    /// Returns `None` unless a subcommand of this format is listening.
    pub fn connect(env: &Env) -> Option<Self> {
        let (format, folder) = env.get_unwatched(VARIABLE)?.split_once(':')?;
        if format != FORMAT {
            return None;
        }
        let folder = PathBuf::from(folder);
        let file = files::create(folder.join(files::unique_name())).ok()?;
        interrupt_once_unlocked(&folder.join(LOCK));
        Some(Self { folder, file })
    }

    pub fn send(&mut self, event: &Event) -> io::Result<()> {
        self.file
            .write_all(&postcard::to_stdvec(event).map_err(io::Error::other)?)
    }
}

fn interrupt_once_unlocked(lock: &Path) {
    let Ok(lock) = File::open(lock) else { return };
    std::thread::spawn(move || {
        if lock.file().lock_shared().is_ok() {
            os::interrupt();
        }
    });
}
