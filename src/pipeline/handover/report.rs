//! The files that a script leaves in its `OUT_DIR`. The subcommand reads them whether or not cargo
//! ran the script this time.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use gpu_bundle::Target;
use serde::{Deserialize, Serialize};

use super::emulation::PackageTexts;
use super::{FORMAT, Programs};
use crate::pipeline::LibraryFile;
use crate::support::event::Event;
use crate::support::files;
use crate::support::stamp::Stamps;

/// A build script's `OUT_DIR`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct OutDir(pub PathBuf);

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub package: String,
    /// The folder that this run's events went to, if any.
    pub listener: Option<PathBuf>,
    /// The run's warnings. The subcommand repeats them when cargo finds the script up to date.
    pub standing_events: Vec<Event>,
    /// The modules and targets for which a compiler ran.
    pub compiled: BTreeSet<(String, Target)>,
    pub libraries: Vec<LibraryFile>,
    /// Where a program's loader must look for the shared libraries that the build has found.
    pub loader_folders: Vec<PathBuf>,
    /// The loader that the linked HIP runtime needs, if the system's cannot load that runtime.
    pub own_loader: Option<PathBuf>,
    /// Whether the script has handed some targets to another build system.
    pub has_handed_over: bool,
    /// Present under `--emulate`.
    pub texts: Option<PackageTexts>,
    /// The variables that only the script has: those from cargo, and its own.
    pub variables: BTreeMap<String, String>,
    /// Everything that the result depends on. Cargo compares only times, and only of some of these.
    pub stamps: Stamps,
    pub programs: Programs,
}

impl OutDir {
    /// The folder that holds all that we write.
    pub fn folder(&self) -> PathBuf {
        self.0.join("gpu")
    }

    pub fn bundle(&self) -> PathBuf {
        self.folder().join("bundle.gpub")
    }

    pub fn libraries(&self) -> PathBuf {
        self.folder().join("lib")
    }

    /// The folder for all that only `--emulate` needs.
    pub fn emulation(&self) -> PathBuf {
        self.folder().join("emulation")
    }

    /// The script has cargo watch this file.
    pub fn rerun_trigger(&self) -> PathBuf {
        self.folder().join("stamp")
    }

    /// Makes cargo run the script again in its next build.
    pub fn request_rerun(&self) -> io::Result<()> {
        files::write_atomically(&self.rerun_trigger(), files::unique_name().as_bytes())
    }

    pub fn contains(&self, path: &Path) -> bool {
        path.starts_with(&self.0)
    }

    pub fn save_report(&self, report: &Report) -> io::Result<()> {
        let bytes = postcard::to_stdvec(&(FORMAT, report)).map_err(io::Error::other)?;
        files::write_atomically(&self.report_path(), &bytes)
    }

    /// Returns `None` if the script is of another format.
    #[cfg(feature = "cli")]
    pub fn report(&self) -> Option<Report> {
        let bytes = fs_err::read(self.report_path()).ok()?;
        match postcard::take_from_bytes::<&str>(&bytes) {
            Ok((FORMAT, report)) => postcard::from_bytes(report).ok(),
            _ => None,
        }
    }

    fn report_path(&self) -> PathBuf {
        self.folder().join("report")
    }
}
