//! Tells cargo which paths a build depends on.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gpu_prebuilt::internal::{Watch, backdate};

use crate::pipeline::handover::OutDir;
use crate::support::error::Result;
use crate::support::event::Reporter;
use crate::support::files;
use crate::support::stamp::Stamps;

/// `searched` are the folders in which any new file could matter.
pub fn paths_for_cargo(
    root: &Path,
    stamps: &Stamps,
    searched: BTreeSet<PathBuf>,
    out_dir: &OutDir,
    reporter: &mut dyn Reporter,
) -> Result<BTreeSet<PathBuf>> {
    let mut watch = Watch {
        searched,
        ..Watch::default()
    };
    for (path, stamp) in stamps.iter() {
        match stamp {
            Some(_) => watch.present.insert(path.to_owned()),
            None => watch.absent.insert(path.to_owned()),
        };
    }
    let mut watched = watch.for_cargo(root, &out_dir.0, &out_dir.folder());
    if let Some(warning) = watched.warning() {
        reporter.warn(warning);
    }

    let trigger = out_dir.rerun_trigger();
    if !trigger.exists() {
        backdate(files::create(&trigger)?.file())?;
    }
    watched.paths.insert(trigger);
    Ok(watched.paths)
}
