//! Temporary folders whose paths are safe in any command. If a build is killed, the next one
//! removes its folders.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;
use std::{fs, io};

use fs_err::File;

use crate::support::env::Env;
use crate::support::error::{Error, Result};
use crate::support::hash::Hash;
use crate::support::owned::OwnedFolder;
use crate::support::{files, os, text};

const PREFIX: &str = "gpu-build-scratch-";
/// The file in a scratch folder that its owner keeps locked for as long as it lives.
const LOCK: &str = "lock";

/// One build's temporary space. It is made on first use, and removed on drop.
pub struct Scratch {
    parents: Vec<PathBuf>,
    root: OnceLock<Result<LockedFolder>>,
}

struct LockedFolder {
    folder: TempFolder,
    _lock: File,
}

/// A folder that is removed on drop.
pub struct TempFolder(PathBuf);

impl Scratch {
    pub fn new(env: &Env) -> Self {
        let wanted = [
            env.get_unwatched("TMPDIR"),
            env.get_unwatched("TEMP"),
            Some("/tmp"),
            Some("/var/tmp"),
        ];
        let parents = wanted
            .into_iter()
            .flatten()
            .filter(|path| is_safe_in_commands(path) && Path::new(path).is_absolute())
            .map(PathBuf::from)
            .collect();
        Self {
            parents,
            root: OnceLock::new(),
        }
    }

    pub fn root(&self) -> Result<&Path> {
        let root = self.root.get_or_init(|| {
            let created = self
                .parents
                .iter()
                .find_map(|parent| create_in(parent).ok());
            created.ok_or_else(|| {
                Error::io("no folder for temporary files can be written").help("set TMPDIR")
            })
        });
        match root {
            Ok(root) => Ok(&root.folder),
            Err(error) => Err(error.clone()),
        }
    }

    pub fn folder(&self) -> Result<TempFolder> {
        let path = self.root()?.join(files::unique_name());
        fs_err::create_dir(&path)?;
        Ok(TempFolder(path))
    }

    /// Fails if the disk is so full that this is the likely reason why a program has failed.
    pub fn check_space(&self) -> Result<()> {
        const ENOUGH: u64 = 32 << 20;
        let root = self.root()?;
        match os::free_bytes(root) {
            Some(free) if free < ENOUGH => {
                let folder = root.parent().unwrap_or(root).display();
                Err(Error::io(format!(
                    "the disk for temporary files is full: {folder} has {} of space",
                    text::bytes(free)
                ))
                .help("free some, or set TMPDIR to a folder on another disk"))
            }
            _ => Ok(()),
        }
    }

    /// Makes a folder of symbolic links, each a name and a target. It outlives the build, since
    /// cached commands name it.
    pub fn links(&self, links: &[(String, PathBuf)]) -> Result<PathBuf> {
        let parent = self
            .root()?
            .with_file_name(format!("gpu-build-links-{}", os::user_id()));
        os::private_folder(&parent)
            .map_err(|error| Error::io(format!("cannot use {}: {error}", parent.display())))?;
        let folder = parent.join(Hash::of(&links).short());
        fs_err::create_dir_all(&folder)?;
        for (name, target) in links {
            match os::symlink(target, folder.join(name)) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                    return Err(error.into());
                }
                _ => {}
            }
        }
        Ok(folder)
    }
}

/// Some programs pass the paths that they are given through a shell, or split them at commas.
fn is_safe_in_commands(path: &str) -> bool {
    cfg!(windows)
        || path
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c))
}

fn create_in(parent: &Path) -> Result<LockedFolder> {
    sweep(parent);
    let path = parent.join(format!("{PREFIX}{}", files::unique_name()));
    os::private_folder(&path)?;
    OwnedFolder::create(&path)?;
    let folder = TempFolder(path);
    // Give the lock file its name only after locking it. Otherwise another build could find it
    // unlocked, and remove this folder.
    let unnamed = folder.join("new");
    let lock = files::create(&unnamed)?;
    if lock.file().try_lock().is_ok() {
        files::rename(unnamed, folder.join(LOCK))?;
    }
    Ok(LockedFolder {
        folder,
        _lock: lock,
    })
}

fn sweep(parent: &Path) {
    for entry in files::entries(parent) {
        if entry.file_name().to_string_lossy().starts_with(PREFIX)
            && let Some(folder) = OwnedFolder::open(&entry.path())
            && is_abandoned(&entry)
        {
            folder.remove().ok();
        }
    }
}

/// A folder is abandoned if nobody holds its lock. On a file system without locks, it is abandoned
/// after a week.
fn is_abandoned(folder: &fs::DirEntry) -> bool {
    const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);
    if let Ok(lock) = File::open(folder.path().join(LOCK)) {
        return lock.file().try_lock().is_ok();
    }
    let modified = folder.metadata().and_then(|metadata| metadata.modified());
    modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > WEEK))
}

impl TempFolder {
    /// The variables that make a program put its temporary files here.
    pub fn variables(&self) -> [(&'static str, &Path); 3] {
        ["TMPDIR", "TEMP", "TMP"].map(|name| (name, self.0.as_path()))
    }
}

impl Deref for TempFolder {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl Drop for TempFolder {
    fn drop(&mut self) {
        // A process that has just been killed can still finish creating a file.
        if files::remove_all(&self.0).is_err() {
            std::thread::sleep(Duration::from_millis(20));
            files::remove_all(&self.0).ok();
        }
    }
}
