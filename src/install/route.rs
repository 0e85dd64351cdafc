//! The routes by which each compiler can be installed, and the order in which they are tried.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;

use gpu_bundle::{Backend, Version};

use super::client::with_details_of;
use super::{Clients, ToolchainPaths, conda, debian, wheels};
use crate::manifest::lock::{Component, PackageFile, PackageSet, Repository, this_host};
use crate::manifest::{Release, ToolkitLibraries};
use crate::support::env::Env;
use crate::support::error::{Error, ErrorKind, Result};
use crate::support::event::Reporter;
use crate::support::{text, wait};
use crate::toolchain::NONE_FOR_MACOS;

#[derive(Clone)]
pub struct ToolchainRequest {
    pub component: Component,
    /// `None` asks for the newest.
    pub release: Option<Release>,
    pub libraries: ToolkitLibraries,
    /// Whether a manifest pins this release. If so, its files belong in the lock.
    pub is_pinned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Route {
    /// NVIDIA's wheels of CUDA 13 and later, with uv or pip
    Pypi,
    /// AMD's wheels, from its own index, with uv or pip
    Amd,
    /// CUDA or GCC, with micromamba, mamba or conda
    CondaForge,
    /// HIP or GCC, with apt
    Debian,
}

/// What a route can offer for a request.
pub enum Offer {
    Files {
        version: String,
        source: Repository,
        files: Vec<PackageFile>,
    },
    /// The requested release is missing, and these versions are available.
    Others(Vec<String>),
}

impl Route {
    pub fn all_for(component: Component) -> Vec<Self> {
        let mut routes = match component {
            Component::Gpu(Backend::Cuda) => vec![Self::Pypi, Self::CondaForge],
            Component::Gcc => vec![Self::CondaForge, Self::Debian],
            Component::Gpu(_) => vec![Self::Amd, Self::Debian],
        };
        if !cfg!(target_os = "linux") {
            routes.retain(|route| matches!(route, Self::Pypi | Self::Amd));
        }
        routes
    }

    fn of(source: &Repository) -> Self {
        match source {
            Repository::Pypi => Self::Pypi,
            Repository::Amd => Self::Amd,
            Repository::CondaForge => Self::CondaForge,
            Repository::Debian { .. } => Self::Debian,
        }
    }

    /// Whether this route could have the release. For example, NVIDIA's wheels before 13 have no
    /// nvcc.
    fn may_have(self, release: Option<Release>, env: &Env) -> bool {
        let major = release.map_or(u32::MAX, |release| release.major);
        match self {
            Self::Pypi => major >= wheels::FIRST_CUDA,
            Self::Amd => major >= wheels::FIRST_ROCM || env.get(wheels::INDEX_VARIABLE).is_some(),
            Self::CondaForge | Self::Debian => true,
        }
    }

    /// Whether this route has a library. NVIDIA's wheels have no static ones, and AMD's come in
    /// builds for single families of GPUs.
    fn has_library(self, name: &str) -> bool {
        match self {
            Self::Pypi => !name.ends_with("-static"),
            Self::Amd => false,
            Self::CondaForge | Self::Debian => true,
        }
    }

    fn ask(self, request: &ToolchainRequest, clients: &Clients<'_>) -> Result<Offer> {
        match self {
            Self::Pypi => wheels::Product::Cuda.ask(request, clients),
            Self::Amd => wheels::Product::Rocm.ask(request, clients),
            Self::CondaForge => conda::ask(request, clients),
            Self::Debian => debian::ask(request, clients),
        }
    }
}

/// The routes to try. The one that the user has `chosen` replaces the others only if it offers this
/// compiler.
fn routes(chosen: Option<Route>, request: &ToolchainRequest) -> Vec<Route> {
    let all = Route::all_for(request.component);
    match chosen {
        Some(route) if all.contains(&route) => vec![route],
        _ => all,
    }
}

pub fn allows(chosen: Option<Route>, request: &ToolchainRequest, source: &Repository) -> bool {
    routes(chosen, request).contains(&Route::of(source))
}

/// Asks each route in turn, until one has the release.
pub fn resolve(
    request: &ToolchainRequest,
    chosen: Option<Route>,
    clients: &Clients<'_>,
    reporter: &mut dyn Reporter,
) -> Result<PackageSet> {
    if cfg!(target_os = "macos") {
        return Err(Error::input(NONE_FOR_MACOS));
    }
    let mut refusals: Vec<Error> = Vec::new();
    for route in routes(chosen, request) {
        if !route.may_have(request.release, clients.env) {
            continue;
        }
        if let Some(name) = request.libraries.iter().find(|it| !route.has_library(it)) {
            refusals.push(Error::input(format!("{route} has no {name}")));
            continue;
        }
        reporter.status("Resolving", format!("{request} from {route}"));
        let offer = wait::for_download(&request.to_string(), &clients.folder, reporter, || {
            route.ask(request, clients)
        });
        refusals.push(match offer {
            Ok(Offer::Files {
                version,
                source,
                mut files,
            }) => {
                for refusal in refusals {
                    reporter.warn(format!(
                        "{}, so {request} comes from {route}",
                        refusal.message()
                    ));
                }
                files.sort();
                return Ok(PackageSet {
                    component: request.component,
                    host: this_host(),
                    version,
                    source,
                    libraries: request.libraries.clone(),
                    files,
                });
            }
            Ok(Offer::Others(versions)) => {
                Error::input(format!("{route} has {}", releases_of(&versions)))
            }
            Err(error) if error.kind() == ErrorKind::Input => {
                error.context(format!("{route} cannot be used"))
            }
            Err(error) => return Err(error),
        });
    }
    Err(joined(refusals))
}

fn releases_of(versions: &[String]) -> String {
    let releases: BTreeSet<Version> = versions
        .iter()
        .filter_map(|text| Version::parse_start(text))
        .collect();
    if releases.is_empty() {
        return "no release for this machine".to_owned();
    }
    format!("only {}", text::list(releases))
}

fn joined(refusals: Vec<Error>) -> Error {
    let error = Error::input("no source could provide it");
    let mut error = refusals.iter().fold(error, with_details_of);
    if refusals.is_empty() {
        error =
            error.note("NVIDIA's wheels have nvcc from CUDA 13 on, and AMD's start with ROCm 7");
    }
    error
}

/// Downloads exactly the files of `set`, and unpacks them into `folder`.
pub(super) fn unpack(
    set: &PackageSet,
    folder: &Path,
    clients: &Clients<'_>,
) -> Result<ToolchainPaths> {
    match &set.source {
        Repository::Pypi => wheels::Product::Cuda.unpack(set, folder, clients),
        Repository::Amd => wheels::Product::Rocm.unpack(set, folder, clients),
        Repository::CondaForge => conda::unpack(set, folder, clients),
        Repository::Debian { suite } => debian::unpack(set, suite, folder, clients),
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pypi => "PyPI",
            Self::Amd => "AMD's index",
            Self::CondaForge => "conda-forge",
            Self::Debian => "Debian",
        })
    }
}

impl fmt::Display for ToolchainRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.release {
            Some(release) => write!(f, "{}@{release}", self.component)?,
            None => self.component.fmt(f)?,
        }
        if !self.libraries.is_empty() {
            write!(f, " with {}", text::list(&self.libraries))?;
        }
        Ok(())
    }
}
