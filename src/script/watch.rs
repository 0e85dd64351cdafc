//! Turns the files that a build rests on into paths that cargo can watch.
//!
//! Cargo takes a missing path for a changed one, and it watches a folder to any depth. So neither
//! an absent file nor its parent can be named. But cargo skips a dangling link in a watched folder,
//! and sees it once its target exists. Absent files are watched through a folder of such links.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use crate::build::handover::OutDir;
use crate::support::error::Result;
use crate::support::event::Reporter;
use crate::support::hash::Hash;
use crate::support::os;
use crate::support::stamp::Stamps;

/// `searched` are the folders in which a new file would be a new source.
pub fn paths_for_cargo(
    stamps: &Stamps,
    searched: &BTreeSet<PathBuf>,
    out_dir: &OutDir,
    reporter: &mut dyn Reporter,
) -> Result<BTreeSet<PathBuf>> {
    let mut paths = BTreeSet::new();
    let mut absent = Vec::new();
    for (path, stamp) in stamps.iter() {
        match stamp {
            Some(_) => {
                paths.insert(path.to_owned());
            }
            None => absent.push(path),
        }
    }
    let links = out_dir.folder().join("absent");
    if link_to_each(&absent, &links).is_ok() {
        paths.insert(links);
    } else {
        // Windows lets only some users make links.
        let parents = absent
            .iter()
            .filter_map(|path| path.ancestors().find(|parent| parent.exists()));
        paths.extend(parents.map(Path::to_owned));
    }

    // A folder that holds the build's own output would never be found unchanged.
    let (restless, mut paths): (BTreeSet<PathBuf>, BTreeSet<PathBuf>) = paths
        .into_iter()
        .partition(|path| os::real_path(path).is_ok_and(|real| out_dir.0.starts_with(real)));
    if !restless.is_disjoint(searched) {
        paths.insert(out_dir.folder().join("always"));
        reporter.warn(
            "the build script runs in every build, since a pattern searches the folder that holds \
             `target`: put the kernels in a folder of their own"
                .to_owned(),
        );
    }

    let trigger = out_dir.rerun_trigger();
    if !trigger.exists() {
        backdate(&fs_err::File::create(&trigger)?)?;
    }
    paths.insert(trigger);
    Ok(paths)
}

fn link_to_each(targets: &[&Path], folder: &Path) -> io::Result<()> {
    fs_err::remove_dir_all(folder).ok();
    fs_err::create_dir_all(folder)?;
    for target in targets {
        let name = Hash::of_bytes(target.as_os_str().as_encoded_bytes()).short();
        os::symlink(target, folder.join(name))?;
    }
    backdate(&fs_err::File::open(folder)?)
}

/// Cargo runs a script again for any watched file that is newer than the script's start.
fn backdate(file: &fs_err::File) -> io::Result<()> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    file.file().set_modified(UNIX_EPOCH + YEAR)
}
