//! The vendors' own wheels: NVIDIA's from the user's usual index, and AMD's from AMD's.

mod pip;
mod uv;

use std::path::{Path, PathBuf};

use gpu_bundle::Version;

use self::pip::Pip;
use self::uv::Uv;
use super::route::{Offer, ToolchainRequest};
use super::{Clients, ToolchainPaths};
use crate::manifest::Release;
use crate::manifest::lock::{PackageFile, PackageSet, Repository};
use crate::support::env::{Env, program_in};
use crate::support::error::{Error, ErrorKind, Result};
use crate::support::{files, os, text};

pub const FIRST_CUDA: u32 = 13;
pub const FIRST_ROCM: u32 = 7;
pub const INDEX_VARIABLE: &str = "GPU_BUILD_ROCM_INDEX";
const ROCM_7_INDEX: &str = "https://repo.amd.com/rocm/whl-multi-arch/";
const ROCM_INDEX: &str = "https://stable.repo.amd.com/rocm/whl-next/";

#[derive(Clone, Copy, PartialEq)]
pub enum Product {
    Cuda,
    Rocm,
}

/// uv or pip, set to one index.
trait Client {
    /// The wheels for this machine.
    fn resolve(
        &self,
        requirement: &str,
        dependencies: WithDependencies,
    ) -> Result<Vec<PackageFile>>;

    /// The versions of a project that the index has for this machine.
    fn versions(&self, project: &str) -> Result<Vec<String>>;

    /// Unpacks these wheels, and nothing else. Fails if a download has another hash.
    fn unpack(&self, wheels: &[PackageFile], folder: &Path) -> Result<()>;
}

#[derive(Clone, Copy, PartialEq)]
enum WithDependencies {
    Yes,
    No,
}

impl Product {
    pub fn ask(self, request: &ToolchainRequest, clients: &Clients<'_>) -> Result<Offer> {
        self.with_each_client(request.release, clients, |client| {
            self.ask_with(client, request)
        })
    }

    fn ask_with(self, client: &dyn Client, request: &ToolchainRequest) -> Result<Offer> {
        let release = request.release;
        let libraries: String = request
            .libraries
            .iter()
            .map(|it| format!(",{it}"))
            .collect();
        let project = self.project();
        let constraint = match (release, self) {
            (Some(release), _) => format!("=={release}.*"),
            (None, Self::Cuda) => format!(">={FIRST_CUDA}"),
            (None, Self::Rocm) => String::new(),
        };
        let resolved = match self {
            // Only this metapackage pins the five parts and the libraries to matching versions.
            Self::Cuda => client.resolve(
                &format!("{project}[nvcc,cccl,cudart,crt,nvvm{libraries}]{constraint}"),
                WithDependencies::Yes,
            ),
            Self::Rocm => client.resolve(&format!("{project}{constraint}"), WithDependencies::No),
        };
        let mut files = match (resolved, release) {
            (Ok(files), _) => files,
            (Err(error), Some(release)) if error.kind() == ErrorKind::Input => {
                return self.other_versions(client, release).ok_or(error);
            }
            (Err(error), _) => return Err(error),
        };
        let main = files.iter().find(|file| file.name == project);
        let version = main
            .ok_or_else(|| Error::input(format!("{project} was not among the wheels")))?
            .version
            .clone();
        if self == Self::Cuda {
            files.extend(disassembler(client, &version)?);
        }
        let source = match self {
            Self::Cuda => Repository::Pypi,
            Self::Rocm => Repository::Amd,
        };
        Ok(Offer::Files {
            version,
            source,
            files,
        })
    }

    /// The versions that the index has, or `None` if a missing `release` does not explain the
    /// failure.
    fn other_versions(self, client: &dyn Client, release: Release) -> Option<Offer> {
        let mut versions = client.versions(self.project()).ok()?;
        if self == Self::Cuda {
            versions.retain(|text| {
                Version::parse_start(text).is_some_and(|version| version.major >= FIRST_CUDA)
            });
        }
        let has_it = versions.iter().any(|version| release.admits_text(version));
        (!has_it && !versions.is_empty()).then_some(Offer::Others(versions))
    }

    pub(super) fn unpack(
        self,
        set: &PackageSet,
        folder: &Path,
        clients: &Clients<'_>,
    ) -> Result<ToolchainPaths> {
        let release = Version::parse_start(&set.version).map(Release::from);
        // A file with another hash is no fault of the client's, so the next client is not tried.
        self.with_each_client(release, clients, |client| {
            match client.unpack(&set.files, folder) {
                Err(error) if !is_hash_mismatch(&error) => Err(error),
                outcome => Ok(outcome),
            }
        })?
        .map_err(|error| error.context("a download does not have the sha256 that is expected"))?;

        // In NVIDIA's wheels only the owner may run the programs, and other wheels may record no
        // permissions at all.
        for program in files::newest_first(folder, "**/bin/*") {
            os::make_executable(&program)?;
        }
        let compiler = self
            .compiler_in(folder)
            .ok_or_else(|| Error::input("the wheels hold no compiler"))?;
        let licences = match self {
            Self::Cuda => "*.dist-info/licenses",
            Self::Rocm => "_rocm_sdk_core/share/doc",
        };
        Ok(ToolchainPaths { compiler, licences })
    }

    fn project(self) -> &'static str {
        match self {
            Self::Cuda => "cuda-toolkit",
            Self::Rocm => "rocm-sdk-core",
        }
    }

    fn compiler_in(self, folder: &Path) -> Option<PathBuf> {
        let places: &[(&str, &str)] = match self {
            Self::Cuda => &[("nvidia/cu[0-9]*/bin", "nvcc")],
            Self::Rocm => &[
                ("_rocm_sdk_core/bin", "hipcc"),
                ("_rocm_sdk_core/lib/llvm/bin", "clang++"),
            ],
        };
        places.iter().find_map(|(pattern, name)| {
            program_in(files::newest_first(folder, pattern).first()?, name)
        })
    }

    /// The index to use, or `None` for the user's default. AMD's packages never come from the
    /// default index, since someone else owns those names on PyPI.
    fn index(self, release: Option<Release>, env: &Env) -> Option<&str> {
        let amds = match release {
            Some(release) if release.major == FIRST_ROCM => ROCM_7_INDEX,
            _ => ROCM_INDEX,
        };
        (self == Self::Rocm).then(|| env.get(INDEX_VARIABLE).unwrap_or(amds))
    }

    /// Gives a job to uv, and to pip if uv is missing or fails.
    fn with_each_client<T>(
        self,
        release: Option<Release>,
        clients: &Clients<'_>,
        job: impl Fn(&dyn Client) -> Result<T>,
    ) -> Result<T> {
        let index = self.index(release, clients.env);
        let uv = clients.first_of(&["uv"]);
        let pip = clients.first_of(&["pip3", "pip"]);
        let programs = Vec::from_iter(uv.iter().chain(&pip).cloned());
        if programs.is_empty() {
            return Err(Error::input("neither uv nor pip was found").help(
                "install one, as with `apt install python3-pip`, `winget install astral-sh.uv` or `cargo install uv`",
            ));
        }
        clients.try_each(&programs, |program| {
            if Some(program) == uv.as_deref() {
                job(&Uv {
                    program,
                    index,
                    clients,
                })
            } else {
                job(&Pip {
                    program,
                    index,
                    clients,
                })
            }
        })
    }
}

/// Writes a file of requirements that admits only these wheels, and returns its path.
fn write_requirements(wheels: &[PackageFile], clients: &Clients<'_>) -> Result<PathBuf> {
    let line = |file: &PackageFile| {
        format!(
            "{}=={} --hash=sha256:{}\n",
            file.name, file.version, file.sha256
        )
    };
    let path = clients.folder.join("requirements.txt");
    files::write(&path, wheels.iter().map(line).collect::<String>())?;
    Ok(path)
}

fn is_hash_mismatch(error: &Error) -> bool {
    const SIGNS: &[&str] = &["Hash mismatch", "DO NOT MATCH THE HASHES"];
    let mut notes = error.details().notes.iter();
    notes.any(|note| text::contains_any(note, SIGNS))
}

/// The wheel of nvdisasm, for which the metapackage has no extra. Not every release has that wheel, and
/// the newest of a major version reads all of its cubins. Only `asm` needs it, and says so if it is
/// missing. So a mirror that lacks the wheel still gives a toolchain.
fn disassembler(client: &dyn Client, toolkit: &str) -> Result<Option<PackageFile>> {
    const PROJECT: &str = "nvidia-cuda-nvdisasm";
    let major = Version::parse_start(toolkit).map_or(FIRST_CUDA, |it| it.major);
    match client.resolve(&format!("{PROJECT}=={major}.*"), WithDependencies::No) {
        Ok(files) => Ok(files.into_iter().find(|file| file.name == PROJECT)),
        Err(error) if error.kind() == ErrorKind::Input => Ok(None),
        Err(error) => Err(error),
    }
}
