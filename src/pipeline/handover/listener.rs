//! The subcommand's end of the [channel](super::channel).

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::PathBuf;

use fs_err::File;

use super::FORMAT;
use super::channel::{LOCK, VARIABLE};
use super::compression::{REQUEST_EXTENSION, answer_in_background};
use crate::exec::{Scratch, TempFolder};
use crate::support::error::Result;
use crate::support::event::Event;
use crate::support::files;

pub struct Listener {
    pub folder: TempFolder,
    lock: Option<File>,
    streams: BTreeMap<PathBuf, Stream>,
    taken_requests: BTreeSet<PathBuf>,
}

/// One script's file, and the part of an event that is only half written.
struct Stream {
    file: File,
    pending: Vec<u8>,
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
            taken_requests: BTreeSet::new(),
        })
    }

    /// The variable through which scripts find this listener.
    pub fn variable(&self) -> (&'static str, String) {
        (VARIABLE, format!("{FORMAT}:{}", self.folder.display()))
    }

    pub fn stop_scripts(&mut self) {
        self.lock = None;
    }

    /// Starts to answer the scripts' new requests to compress.
    pub fn take_requests(&mut self) {
        for entry in files::entries(&self.folder) {
            let path = entry.path();
            if path.extension() == Some(REQUEST_EXTENSION.as_ref())
                && self.taken_requests.insert(path.clone())
            {
                answer_in_background(path);
            }
        }
    }

    /// The events that have arrived since the last call. Their files have no extension.
    pub fn receive(&mut self) -> Vec<Event> {
        for entry in files::entries(&self.folder) {
            let path = entry.path();
            if path.extension().is_none()
                && !self.streams.contains_key(&path)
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
