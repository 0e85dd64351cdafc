//! Downloads what a manifest pins, once for each machine.
//!
//! A source is downloaded into a staging folder under a lock, and then renamed into place. Its
//! files are read-only, but root can still edit them, and anyone can add a file. So each use
//! compares the folder with the inventory that is stored beside it. If files are only missing, the
//! source is fetched again. Any other change may be the user's work, so it is an error.

#[cfg(feature = "http")]
mod archive;
mod git;
#[cfg(feature = "http")]
mod http;
mod inventory;
mod protect;

use std::path::{Path, PathBuf};

use gpu_bundle::internal::{HOME_VARIABLE, default_home};

pub use self::git::is_submodule;
use self::inventory::{FileChange, Inventory};
use crate::manifest::{Fetch, Pin};
use crate::support::env::Env;
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;
use crate::support::owned::{self, OwnedFolder};
use crate::support::{files, os, text, wait};

pub const OFFLINE_VARIABLE: &str = "CARGO_NET_OFFLINE";

/// The download of one source.
struct Download<'a> {
    fetch: &'a Fetch,
    /// The folder of the package whose manifest pins the source.
    package: &'a Path,
    staging: PathBuf,
    env: &'a Env,
}

/// The folder that a source is fetched into. Sources with the same pin share a folder, even if
/// their URLs differ.
pub fn folder_of(fetch: &Fetch, env: &Env) -> Result<PathBuf> {
    let name = match &fetch.pin {
        Pin::Commit(commit) => format!("git-{commit}"),
        Pin::Sha256(hash) => format!("sha256-{hash}"),
    };
    Ok(home(env)?.join("fetched").join(name))
}

/// The folder for all downloads.
pub fn home(env: &Env) -> Result<PathBuf> {
    if let Some(folder) = env.get(HOME_VARIABLE) {
        return Ok(env.absolute(folder));
    }
    default_home(|name| env.get_unwatched(name).map(str::to_owned)).ok_or_else(|| {
        Error::input("there is no home folder to keep downloads in")
            .help(format!("set {HOME_VARIABLE}"))
    })
}

pub fn is_offline(env: &Env) -> bool {
    env.get_unwatched(OFFLINE_VARIABLE) == Some("true")
}

/// Fetches a source unless it is there already, and returns its folder. The folder then holds
/// exactly the pinned files.
pub fn ensure(
    fetch: &Fetch,
    package: &Path,
    env: &Env,
    reporter: &mut dyn Reporter,
) -> Result<PathBuf> {
    let folder = folder_of(fetch, env)?;
    let download = Download {
        fetch,
        package,
        staging: folder.with_extension("partial"),
        env,
    };
    if !is_intact(fetch, &folder)? {
        download.install(&folder, reporter)?;
    }
    Ok(folder)
}

/// Fails if the build has read a Git LFS pointer in place of the real file.
pub fn refuse_lfs_pointers(
    fetch: &Fetch,
    folder: &Path,
    files_read: impl FnOnce() -> Result<Vec<PathBuf>>,
) -> Result<()> {
    let inventory = Inventory::load(folder).unwrap_or_default();
    let pointers = inventory.lfs_pointers();
    if pointers.is_empty() {
        return Ok(());
    }
    let top = os::real_path(folder)?;
    let mut read = files_read()?
        .into_iter()
        .filter_map(|path| os::real_path(path).ok());
    let is_pointer = |path: &PathBuf| pointers.iter().any(|name| top.join(name) == *path);
    let Some(path) = read.find(is_pointer) else {
        return Ok(());
    };
    let message = format!(
        "a kernel reads {}, which is only a pointer into Git LFS",
        path.display()
    );
    Err(Error::input(message)
        .at(&fetch.location)
        .help("pin an archive that holds the file, with `url` and `sha256`"))
}

/// Returns `false` if the folder lacks files or has no inventory.
fn is_intact(fetch: &Fetch, folder: &Path) -> Result<bool> {
    let Some(pinned) = Inventory::load(folder).filter(|_| folder.is_dir()) else {
        return Ok(false);
    };
    let found = Inventory::take(folder, &pinned)?;
    let is_whole = compare(fetch, folder, &pinned, &found)?;
    if is_whole && found != pinned {
        // The contents are the same but the stamps differ, as after a copy. Saving the new stamps
        // spares the next build from reading every file.
        found.save(folder).ok();
    }
    Ok(is_whole)
}

/// Returns whether no file is missing. An added or edited one is an error.
fn compare(fetch: &Fetch, folder: &Path, pinned: &Inventory, found: &Inventory) -> Result<bool> {
    let changes = pinned.changes_in(found);
    if changes
        .iter()
        .all(|change| matches!(change, FileChange::Removed(_)))
    {
        return Ok(changes.is_empty());
    }
    let (name, folder) = (&fetch.name, folder.display());
    Err(
        Error::input(format!("the fetched source {name} differs from its pin"))
            .at(&fetch.location)
            .note(format!("in {folder}, {}", text::short_list(changes)))
            .help(format!(
                "remove {folder}, and the next build fetches it again"
            ))
            .help(format!(
                "to build with the changes, move that folder and set {name} to its new place"
            )),
    )
}

impl Download<'_> {
    fn install(&self, folder: &Path, reporter: &mut dyn Reporter) -> Result<()> {
        let Fetch { name, url, .. } = self.fetch;
        if is_offline(self.env) {
            let mut error = Error::input("this build is offline");
            if folder.is_dir() {
                let folder = folder.display();
                error = error.note(format!(
                    "{folder} exists, but there is no record that it holds all of the pinned files"
                ));
            }
            return Err(
                self.failure(error.help("run `cargo gpu-build fetch` while you are online"))
            );
        }
        let lock = owned::open_lock(&folder.with_extension("lock"))?;
        wait::for_lock(&lock, &format!("another build to fetch {name}"), reporter)?;
        if is_intact(self.fetch, folder)? {
            return Ok(());
        }
        reporter.status("Fetching", format!("{name} from {url}"));
        let staging = OwnedFolder::create(&self.staging)?;
        let result = wait::for_download(name, &self.staging, reporter, || self.run())
            .and_then(|files| protect::protect(&files).map(|()| files))
            .map_err(|error| self.failure(error))
            .and_then(|files| self.move_into_place(&files, folder));
        staging.remove().ok();
        let inventory = result?;
        reporter.status(
            "Fetched",
            format!("{name} ({})", text::bytes(files::size_of(folder))),
        );
        let pointers = inventory.lfs_pointers();
        if !pointers.is_empty() {
            reporter.warn(format!(
                "{name} keeps files in Git LFS, which are not downloaded, so no kernel may include \
                 them: {}",
                text::short_list(pointers.iter().map(|name| name.escape_debug()))
            ));
        }
        Ok(())
    }

    fn move_into_place(&self, files: &Path, folder: &Path) -> Result<Inventory> {
        let pinned = Inventory::take(files, &Inventory::default())?;
        if let Ok(earlier) = folder.symlink_metadata() {
            if !earlier.is_dir() {
                return Err(owned::in_the_way(folder));
            }
            // Replace the old folder only if each of its files equals the new one, so that no edit
            // is lost.
            let found = Inventory::take(folder, &Inventory::default())?;
            compare(self.fetch, folder, &pinned, &found)?;
            files::remove_all(folder)?;
        }
        pinned.save(folder)?;
        files::rename(files, folder)?;
        Ok(pinned)
    }

    fn failure(&self, error: Error) -> Error {
        let Fetch { name, url, .. } = self.fetch;
        error
            .context(format!("cannot fetch {name} from {url}"))
            .at(&self.fetch.location)
            .help(format!(
                "to use a copy of your own, set {name} to its folder"
            ))
    }

    /// Returns the folder in the staging folder that holds the source's files.
    fn run(&self) -> Result<PathBuf> {
        match &self.fetch.pin {
            Pin::Commit(commit) => git::check_out(self, commit),
            #[cfg(feature = "http")]
            Pin::Sha256(hash) => {
                let file = self.staging.join("archive");
                http::download(&self.fetch.url, hash, &file)?;
                archive::unpack(&file, &self.staging.join("files"))
            }
            #[cfg(not(feature = "http"))]
            Pin::Sha256(_) => Err(Error::input("this build script has no HTTP client").help(
                "give the build dependency cargo-gpu-build `features = [\"http\"]`, or run `cargo \
                 gpu-build fetch`",
            )),
        }
    }
}
