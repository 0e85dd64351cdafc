//! Where a new crate gets cargo-gpu-build and gpu-bundle from. By default, that is wherever this
//! binary came from.

use std::path::{Path, PathBuf};

use toml_edit::InlineTable;

use super::dependencies::{git_sources, manifests};
use crate::cli::args::Init;
use crate::cli::cargo::Workspace;
use crate::support::error::{Error, Result};
use crate::support::os;

pub enum DependencySource {
    Registry,
    Git {
        url: String,
        revision: Option<String>,
    },
    Folders(CrateFolders),
}

pub struct CrateFolders {
    pub tool: PathBuf,
    bundle: PathBuf,
    prebuilt: PathBuf,
}

impl CrateFolders {
    /// Whether the crates lie as they do in the repository, and not as packages side by side.
    pub fn are_one_checkout(&self) -> bool {
        self.bundle.starts_with(&self.tool)
    }
}

impl DependencySource {
    /// A workspace that gets one of our crates from git gets the others from the same commit, since
    /// two sources would give it two copies of each.
    pub fn for_workspace(workspace: &Workspace, options: &Init) -> Result<Self> {
        let in_use = git_sources(&manifests(workspace)?)?
            .into_iter()
            .find(|(url, _)| {
                options.path.is_none() && options.git.as_ref().is_none_or(|typed| typed == url)
            });
        match in_use {
            Some((url, revision)) => Ok(Self::Git { url, revision }),
            None => Self::choose(options),
        }
    }

    pub fn choose(options: &Init) -> Result<Self> {
        if let Some(url) = &options.git {
            return Ok(Self::Git {
                url: url.clone(),
                revision: None,
            });
        }
        if let Some(path) = &options.path {
            let tool = os::real_path(path)?;
            // The packages may have been unpacked side by side.
            let sibling = |name: &str| match tool.join(name) {
                inside if inside.exists() => inside,
                _ => tool.with_file_name(format!("gpu-{name}-{}", env!("CARGO_PKG_VERSION"))),
            };
            return Self::folders(tool.clone(), sibling("bundle"), sibling("prebuilt"));
        }
        match Self::installed() {
            Some(source) => Ok(source),
            None => Self::folders(
                env!("CARGO_MANIFEST_DIR").into(),
                gpu_bundle::internal::SOURCE.into(),
                gpu_prebuilt::internal::SOURCE.into(),
            ),
        }
    }

    fn folders(tool: PathBuf, bundle: PathBuf, prebuilt: PathBuf) -> Result<Self> {
        if ![&tool, &bundle, &prebuilt]
            .iter()
            .all(|folder| folder.join("Cargo.toml").is_file())
        {
            return Err(Error::input(format!(
                "{} is not a checkout of cargo-gpu-build",
                tool.display()
            ))
            .help("name one with `--path DIR` or `--git URL`"));
        }
        Ok(Self::Folders(CrateFolders {
            tool,
            bundle,
            prebuilt,
        }))
    }

    /// Where this binary came from, according to the `.crates.toml` that `cargo install` writes.
    /// Returns `None` for a local folder. A line of that file reads
    /// `"NAME VERSION (KIND+ADDRESS)" = [..]`.
    pub fn installed() -> Option<Self> {
        let binary = std::env::current_exe().ok()?;
        let listing =
            fs_err::read_to_string(binary.parent()?.with_file_name(".crates.toml")).ok()?;
        let start = concat!("\"", env!("CARGO_PKG_NAME"), " ");
        let entry = listing.lines().find(|line| line.starts_with(start))?;
        let (_, origin) = entry.split_once('(')?;
        let (origin, _) = origin.split_once(")\"")?;
        match origin.split_once('+')? {
            ("git", address) => {
                let (url, revision) = address.rsplit_once('#')?;
                let url = url.split_once('?').map_or(url, |(url, _query)| url);
                Some(Self::Git {
                    url: url.to_owned(),
                    revision: Some(revision.to_owned()),
                })
            }
            ("registry" | "sparse", _) => Some(Self::Registry),
            _ => None,
        }
    }

    pub fn tool(&self) -> InlineTable {
        let mut dependency = self.dependency(|folders| &folders.tool);
        dependency.insert("default-features", false.into());
        dependency
    }

    pub fn bundle(&self) -> InlineTable {
        self.dependency(|folders| &folders.bundle)
    }

    pub fn prebuilt(&self) -> InlineTable {
        self.dependency(|folders| &folders.prebuilt)
    }

    /// A packaged cargo-gpu-build asks the registry for the other two, and must be sent to their folders
    /// instead.
    pub fn patches(&self) -> Vec<(&'static str, InlineTable)> {
        match self {
            Self::Folders(it) if !it.are_one_checkout() => vec![
                ("gpu-bundle", InlineTable::from_iter(path_key(&it.bundle))),
                (
                    "gpu-prebuilt",
                    InlineTable::from_iter(path_key(&it.prebuilt)),
                ),
            ],
            _ => Vec::new(),
        }
    }

    /// One of our crates as a dependency. `cargo package` needs a version even beside a path.
    fn dependency(&self, folder: fn(&CrateFolders) -> &Path) -> InlineTable {
        let mut dependency = InlineTable::from_iter([("version", env!("CARGO_PKG_VERSION"))]);
        if let Self::Git { url, revision } = self {
            dependency.insert("git", url.into());
            if let Some(revision) = revision {
                dependency.insert("rev", revision.into());
            }
        }
        if let Self::Folders(folders) = self {
            dependency.extend(path_key(folder(folders)));
        }
        dependency
    }
}

fn path_key(folder: &Path) -> [(&'static str, String); 1] {
    [("path", folder.display().to_string())]
}
