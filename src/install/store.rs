//! The folder of installed toolchains, held by one installer at a time. The user may keep
//! toolchains of their own there too.

use std::path::{Path, PathBuf};

use super::Clients;
use crate::manifest::lock::PackageSet;
use crate::support::env::Env;
use crate::support::error::Result;
use crate::support::event::Reporter;
use crate::support::owned::{self, OwnedFolder};
use crate::support::{files, wait};
use crate::toolchain::installed::{self, Installed};

pub struct Store {
    root: PathBuf,
    _lock: std::fs::File,
}

impl Store {
    /// Waits for any other installer, and clears away what a killed one has left.
    pub fn open(env: &Env, reporter: &mut dyn Reporter) -> Result<Self> {
        let root = installed::store(env)?;
        fs_err::create_dir_all(&root)?;
        let lock = owned::open_lock(&root.with_extension("lock"))?;
        wait::for_lock(&lock, "another change to the toolchains", reporter)?;
        let store = Self { root, _lock: lock };
        store.sweep();
        Ok(store)
    }

    pub(super) fn folder_of(&self, set: &PackageSet) -> PathBuf {
        self.root.join(set.folder_name())
    }

    /// Makes the empty folder for a toolchain. One that was moved here from another home gives way.
    pub(super) fn create(&self, folder: &Path) -> Result<OwnedFolder> {
        if Installed::read_receipt(folder).is_some() {
            self.remove(folder)?;
        }
        OwnedFolder::create(folder)
    }

    /// The clients start with an empty folder, since they would leave out what they found there.
    pub(super) fn clients<'e>(&self, env: &'e Env) -> Result<Clients<'e>> {
        let folder = self
            .root
            .join(format!("downloads-{}", files::unique_name()));
        OwnedFolder::create(&folder)?;
        Clients::new(folder, env)
    }

    /// Removes the downloads, and each toolchain whose install or removal was cut short.
    pub fn sweep(&self) {
        for entry in files::entries(&self.root) {
            if !has_receipt(&entry.path())
                && let Some(folder) = OwnedFolder::open(&entry.path())
            {
                folder.remove().ok();
            }
        }
    }

    /// Removes a toolchain whose receipt has been read. Returns the user's files in its folder, which stay.
    pub fn remove(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let receipt = folder.join(Installed::RECEIPT);
        let owned = match OwnedFolder::open(folder) {
            Some(owned) => owned,
            // An install writes its receipt last, so any newer file is the user's.
            None => {
                let end = fs_err::metadata(&receipt)?.modified()?;
                OwnedFolder::adopt(folder, |file| file.modified().is_ok_and(|time| time <= end))?
            }
        };
        // The receipt goes first, so that no build uses what is left if the removal is cut short.
        if !owned::remove(&receipt, |_| true)? {
            return Err(owned::in_the_way(&receipt));
        }
        Ok(owned.remove()?)
    }
}

fn has_receipt(folder: &Path) -> bool {
    files::is_taken(&folder.join(Installed::RECEIPT))
}
