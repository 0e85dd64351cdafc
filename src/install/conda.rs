//! CUDA and GCC from conda-forge. These packages have no install scripts and work in any folder, so
//! the client only solves and downloads, and no file is rewritten.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;
use serde_json::Value;

use super::client::{name_of, unreadable, verify};
use super::route::{Offer, ToolchainRequest};
use super::{Clients, ToolchainPaths};
use crate::manifest::Release;
use crate::manifest::lock::{Component, PackageFile, PackageSet, Repository};
use crate::support::error::{Error, ErrorKind, Result};
use crate::support::files;

const NVCC: &str = "cuda-nvcc-tools";
const CUDA_PARTS: &[&str] = &[
    NVCC,
    "cuda-nvcc-impl",
    "cuda-cudart-dev",
    "cuda-cudart-static",
    "cuda-cccl",
];
/// conda-forge has no nvdisasm for this release.
const WITHOUT_DISASSEMBLER: Release = Release {
    major: 12,
    minor: Some(0),
};

#[derive(Deserialize)]
struct CondaPackage {
    name: String,
    version: String,
    build: String,
    sha256: String,
}

pub fn ask(request: &ToolchainRequest, clients: &Clients<'_>) -> Result<Offer> {
    clients.try_each(&programs(clients)?, |program| {
        ask_with(&Conda::new(program, clients), request)
    })
}

fn ask_with(conda: &Conda<'_>, request: &ToolchainRequest) -> Result<Offer> {
    let (main, specs) = specs_of(request);
    let mut command = conda.create();
    let answer = match (
        conda
            .clients
            .run(command.args(["--dry-run", "--json"]).args(specs)),
        request.release,
    ) {
        (Ok(answer), _) => answer,
        (Err(error), Some(release)) if error.kind() == ErrorKind::Input => {
            return match conda.versions(&main) {
                Ok(known) if !known.iter().any(|each| release.admits_text(each)) => {
                    Ok(Offer::Others(known))
                }
                _ => Err(error),
            };
        }
        (Err(error), _) => return Err(error),
    };
    // The package cache is empty, so `FETCH` lists every package of the solution.
    let records = Vec::<CondaPackage>::deserialize(&json(&answer)?["actions"]["FETCH"])
        .map_err(|error| unreadable("conda", error))?;
    let main = records.iter().find(|record| record.name == main);
    let version = main
        .ok_or_else(|| unreadable("conda", "it names no compiler"))?
        .version
        .clone();
    let file = |record: CondaPackage| PackageFile {
        name: record.name,
        version: format!("{}={}", record.version, record.build),
        sha256: record.sha256,
    };
    Ok(Offer::Files {
        version,
        source: Repository::CondaForge,
        files: records.into_iter().map(file).collect(),
    })
}

/// Returns the package that gives the toolchain its version, and the specs of all packages to
/// install.
fn specs_of(request: &ToolchainRequest) -> (String, Vec<String>) {
    if request.component == Component::Gcc {
        let platform = if cfg!(target_arch = "aarch64") {
            "linux-aarch64"
        } else {
            "linux-64"
        };
        let gcc = format!("gxx_impl_{platform}");
        // Every nvcc since 11.4 accepts GCC 11, and code built with glibc 2.17 runs on any current
        // Linux.
        let specs = vec![format!("{gcc}=11"), format!("sysroot_{platform}=2.17")];
        return (gcc, specs);
    }
    let mut specs: Vec<String> = CUDA_PARTS.iter().map(|name| (*name).to_owned()).collect();
    if request.release != Some(WITHOUT_DISASSEMBLER) {
        specs.push("cuda-nvdisasm".to_owned());
    }
    for name in &request.libraries {
        specs.extend(packages_of(name));
    }
    if let Some(release) = request.release {
        specs.push(format!("cuda-version={release}"));
    }
    (NVCC.to_owned(), specs)
}

/// The packages that a program needs to be built with one of the toolkit's libraries.
fn packages_of(library: &str) -> Vec<String> {
    match library.strip_suffix("-static") {
        Some(name) => vec![format!("lib{name}-dev"), format!("lib{name}-static")],
        None if library == "profiler" => vec!["cuda-profiler-api".to_owned()],
        None if ["cupti", "nvml", "nvrtc", "nvtx"].contains(&library) => {
            vec![format!("cuda-{library}-dev")]
        }
        None => vec![format!("lib{library}-dev")],
    }
}

pub(super) fn unpack(
    set: &PackageSet,
    folder: &Path,
    clients: &Clients<'_>,
) -> Result<ToolchainPaths> {
    let packages = clients.try_each(&programs(clients)?, |program| {
        let conda = Conda::new(program, clients);
        let specs = (set.files.iter()).map(|file| format!("{}={}", file.name, file.version));
        clients.run(
            conda
                .create()
                .args(["--download-only", "--no-deps"])
                .args(specs),
        )?;
        Ok(conda.packages)
    })?;
    for file in &set.files {
        let stem = format!("{}-{}", file.name, file.version.replace('=', "-"));
        let archive = ["conda", "tar.bz2"].iter().find_map(|extension| {
            files::newest_first(&packages, &format!("**/{stem}.{extension}")).pop()
        });
        verify(archive.as_deref(), file)?;
        let unpacked = archive.unwrap_or_default().with_file_name(stem);
        let licences = unpacked.join("info/licenses");
        if licences.is_dir() {
            merge(&licences, &folder.join("licenses").join(&file.name))?;
        }
        files::remove_all(unpacked.join("info"))?;
        merge(&unpacked, folder)?;
    }
    let pattern = if set.component == Component::Gcc {
        "bin/*-conda-linux-gnu-g++"
    } else {
        "bin/nvcc"
    };
    let compiler = files::newest_first(folder, pattern).pop();
    Ok(ToolchainPaths {
        compiler: compiler.ok_or_else(|| Error::input("the packages hold no compiler"))?,
        licences: "licenses",
    })
}

/// Moves the contents of `from` into `to`. If both have a file of the same name, the one in `to` is
/// kept.
fn merge(from: &Path, to: &Path) -> Result<()> {
    fs_err::create_dir_all(to)?;
    for entry in fs_err::read_dir(from)? {
        let entry = entry?;
        let place = to.join(entry.file_name());
        if place.symlink_metadata().is_err() {
            files::rename(entry.path(), place)?;
        } else if entry.file_type()?.is_dir() {
            merge(&entry.path(), &place)?;
        }
    }
    Ok(())
}

/// The machine's conda clients, with the quickest first.
fn programs(clients: &Clients<'_>) -> Result<Vec<PathBuf>> {
    let env = clients.env;
    // In an activated shell, the client is a shell function. One of these variables then has the
    // program's path.
    let named = ["MAMBA_EXE", "CONDA_EXE"]
        .into_iter()
        .filter_map(|name| env.get(name));
    let names = ["micromamba", "mamba", "conda"].into_iter().chain(named);
    let mut programs = Vec::from_iter(names.filter_map(|name| env.find_program(name)));
    let mut seen = BTreeSet::new();
    programs.retain(|program| seen.insert(name_of(program)));
    if programs.is_empty() {
        return Err(Error::input("none of micromamba, mamba and conda was found")
            .help("micromamba is one file and needs no root: put a release of mamba-org/micromamba-releases on PATH"));
    }
    Ok(programs)
}

struct Conda<'a> {
    program: &'a Path,
    /// A private package cache, so that files can be moved out of it.
    packages: PathBuf,
    clients: &'a Clients<'a>,
}

impl<'a> Conda<'a> {
    fn new(program: &'a Path, clients: &'a Clients<'a>) -> Self {
        Self {
            program,
            packages: clients
                .folder
                .join(format!("packages-{}", name_of(program))),
            clients,
        }
    }

    fn command(&self, action: &str) -> Command {
        let mut command = Command::new(self.program);
        command
            .args([action, "--override-channels", "--channel=conda-forge"])
            .env("CONDA_PKGS_DIRS", &self.packages);
        command
    }

    fn create(&self) -> Command {
        let mut command = self.command("create");
        command
            .args(["--yes", "--quiet", "--prefix"])
            .arg(self.clients.folder.join("environment"));
        command
    }

    fn versions(&self, package: &str) -> Result<Vec<String>> {
        let answer = json(
            &self
                .clients
                .run(self.command("search").args(["--json", package]))?,
        )?;
        // conda answers under the package's name, and mamba under `result`.
        let records = answer[package]
            .as_array()
            .or(answer["result"]["pkgs"].as_array());
        let versions = records
            .into_iter()
            .flatten()
            .filter_map(|record| record["version"].as_str());
        Ok(versions.map(str::to_owned).collect())
    }
}

fn json(answer: &str) -> Result<Value> {
    serde_json::from_str(answer).map_err(|error| unreadable("conda", error))
}
