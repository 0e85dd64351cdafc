//! The folder of installed toolchains, held by one installer at a time.

use std::path::{Path, PathBuf};

use super::Clients;
use crate::manifest::lock::{Component, PackageSet};
use crate::support::env::Env;
use crate::support::error::Result;
use crate::support::event::Reporter;
use crate::support::{files, wait};
use crate::toolchain::installed::{self, Installed};

const DOWNLOADS: &str = "downloads.partial";

pub struct Store {
    root: PathBuf,
    _lock: fs_err::File,
}

impl Store {
    /// Waits for any other installer, and clears away what a killed one has left.
    pub fn open(env: &Env, reporter: &mut dyn Reporter) -> Result<Self> {
        let root = installed::store(env)?;
        fs_err::create_dir_all(&root)?;
        let lock = fs_err::File::create(root.with_extension("lock"))?;
        wait::for_lock(lock.file(), "another change to the toolchains", reporter)?;
        let store = Self { root, _lock: lock };
        store.sweep();
        Ok(store)
    }

    pub(super) fn folder_of(&self, set: &PackageSet) -> PathBuf {
        self.root.join(set.folder_name())
    }

    /// They start with an empty folder, since they would leave out what they found there.
    pub(super) fn clients<'e>(&self, env: &'e Env) -> Result<Clients<'e>> {
        let folder = self.root.join(DOWNLOADS);
        fs_err::remove_dir_all(&folder).ok();
        Clients::new(folder, env)
    }

    /// Removes the downloads, and each folder of ours that has no valid receipt.
    pub fn sweep(&self) {
        for entry in files::entries(&self.root) {
            let folder = entry.path();
            if is_ours(&folder) && Installed::read(&folder).is_none() {
                fs_err::remove_dir_all(folder).ok();
            }
        }
    }

    /// The receipt goes first, so that a removal which is cut leaves nothing that a build would use.
    pub fn remove(&self, installed: &Installed) -> Result<()> {
        fs_err::remove_file(installed.folder.join(Installed::RECEIPT))?;
        Ok(fs_err::remove_dir_all(&installed.folder)?)
    }
}

/// `GPU_BUILD_HOME` may name a folder in which the user keeps toolchains of their own.
fn is_ours(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    match name.split('-').collect::<Vec<_>>()[..] {
        [component, _, .., hash] => {
            component.parse::<Component>().is_ok()
                && hash.len() == 8
                && hash.bytes().all(|c| c.is_ascii_hexdigit())
        }
        _ => name == DOWNLOADS,
    }
}
