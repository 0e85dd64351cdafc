//! Turns a build's input files into paths that cargo can watch. Both build scripts use this.
//!
//! Absent files are the difficult case. Cargo treats a missing path as always changed, and watching
//! its parent would watch everything below that. But in a watched folder, cargo ignores a dangling
//! link until its target appears. So absent files are watched through a folder of links to them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};
use std::{fs, io};

#[derive(Default)]
pub struct Watch {
    pub present: BTreeSet<PathBuf>,
    pub absent: BTreeSet<PathBuf>,
    /// The folders in which any new file could matter.
    pub searched: BTreeSet<PathBuf>,
}

pub struct CargoPaths {
    pub paths: BTreeSet<PathBuf>,
    /// A searched folder that contains the build's own output. If there is one, the script must run
    /// in every build.
    pub unwatchable: Option<PathBuf>,
}

impl Watch {
    pub fn add(&mut self, path: PathBuf) {
        if path.exists() {
            self.present.insert(path);
        } else {
            self.absent.insert(path);
        }
    }

    /// `own_folder` is this tool's folder within `out_dir`.
    pub fn for_cargo(mut self, root: &Path, out_dir: &Path, own_folder: &Path) -> CargoPaths {
        for folder in self.searched.clone() {
            self.add(folder);
        }
        // The script may write these files itself before it calls us. Watching them would make it
        // run in every build.
        for paths in [&mut self.present, &mut self.absent] {
            paths.retain(|path| !path.starts_with(out_dir));
        }
        let linked_folders = self.linked_folders(root);
        let mut paths = self.present;
        paths.extend(linked_folders);
        let links = own_folder.join("absent");
        if link_to_each(&self.absent, &links).is_ok() {
            paths.insert(links);
        } else {
            // Windows lets only some users make links.
            let absent = self.absent.iter();
            let parents = absent.filter_map(|path| path.ancestors().find(|each| each.exists()));
            paths.extend(parents.map(Path::to_owned));
        }

        // A folder that holds the build's own output would never be found unchanged.
        let output = out_dir.canonicalize().unwrap_or_default();
        let (with_output, mut paths): (BTreeSet<PathBuf>, BTreeSet<PathBuf>) =
            paths.into_iter().partition(|path| {
                path.canonicalize()
                    .is_ok_and(|real| output.starts_with(real))
            });
        let unwatchable = with_output.intersection(&self.searched).next().cloned();
        if unwatchable.is_some() {
            paths.insert(own_folder.join("always"));
        }
        CargoPaths { paths, unwatchable }
    }

    /// The package's symbolic links to folders that hold a watched path. If a link is pointed at
    /// another folder, the files there may have old times. Only the link's own time then shows the
    /// change.
    fn linked_folders(&self, root: &Path) -> BTreeSet<PathBuf> {
        let paths = self.present.iter().chain(&self.absent);
        let folders: BTreeSet<&Path> = paths.flat_map(|path| path.ancestors().skip(1)).collect();
        let is_own_link = |path: &&Path| {
            path.starts_with(root) && *path != root && path.is_symlink() && path.exists()
        };
        folders
            .into_iter()
            .filter(is_own_link)
            .map(Path::to_owned)
            .collect()
    }
}

impl CargoPaths {
    pub fn warning(&self) -> Option<String> {
        Some(format!(
            "the build script runs in every build, since {} is searched and holds `target`: put \
             the kernels and their headers in a folder of their own",
            self.unwatchable.as_ref()?.display()
        ))
    }
}

#[cfg(unix)]
fn link_to_each(targets: &BTreeSet<PathBuf>, folder: &Path) -> io::Result<()> {
    fs::remove_dir_all(folder).ok();
    fs::create_dir_all(folder)?;
    for (number, target) in targets.iter().enumerate() {
        std::os::unix::fs::symlink(target, folder.join(number.to_string()))?;
    }
    backdate(&fs::File::open(folder)?)
}

#[cfg(not(unix))]
fn link_to_each(_targets: &BTreeSet<PathBuf>, _folder: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Gives a file an old modification time. Cargo runs a script again if any watched file is newer
/// than the script's start.
pub fn backdate(file: &fs::File) -> io::Result<()> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    file.set_modified(UNIX_EPOCH + YEAR)
}
