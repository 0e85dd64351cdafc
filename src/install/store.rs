//! The folder of installed toolchains. One installer at a time locks it. The user may keep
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

pub struct ToolchainStore {
    root: PathBuf,
    _lock: std::fs::File,
}

impl ToolchainStore {
    /// Waits for any other installer, and removes what an interrupted one has left.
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

    /// Creates the empty folder for a toolchain. If a toolchain of that name was moved here from
    /// another home folder, it cannot work, and is replaced.
    pub(super) fn create(&self, folder: &Path) -> Result<OwnedFolder> {
        if Installed::read_receipt(folder).is_some() {
            self.remove(folder)?;
        }
        OwnedFolder::create(folder)
    }

    /// Gives the package clients a new, empty folder, since they do not report packages that they
    /// have downloaded before.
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

    /// Removes an installed toolchain. Returns the files that the user added or changed, which are
    /// kept.
    pub fn remove(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let receipt = folder.join(Installed::RECEIPT);
        let owned = match OwnedFolder::open(folder) {
            Some(owned) => owned,
            // The folder has no list of its files. But an install writes the receipt last, so any
            // newer file is the user's.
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
