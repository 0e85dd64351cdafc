//! uv resolves a requirement to releases, and installs their wheels into a folder.
//!
//! The lock needs the hash of the one wheel that suits this machine, and not every uv tells that:
//!
//! | uv | its answer |
//! |---|---|
//! | 0.6.14 and older | has no `pylock.toml`, and lists the hashes of all platforms' wheels |
//! | up to 0.9.15 | lists all platforms' wheels |
//! | 0.9.30 to 0.12.0 | has no hash if the index gives none, as AMD's does not |
//!
//! In those cases uv downloads the wheel that it would install, and reports its hash.

use std::path::Path;
use std::process::Command;

use gpu_bundle::Version;

use super::{Client, WithDependencies, write_requirements};
use crate::install::Clients;
use crate::install::client::unreadable;
use crate::manifest::lock::PackageFile;
use crate::manifest::toml::{Document, Table, TomlField};
use crate::support::error::{Error, ErrorKind, Result};
use crate::support::files;

pub struct Uv<'a> {
    pub program: &'a Path,
    pub index: Option<&'a str>,
    pub clients: &'a Clients<'a>,
}

/// One project of a resolution.
struct Resolved {
    name: String,
    version: String,
    /// The hashes of the wheels that uv has listed. Empty if any of those has no hash.
    hashes: Vec<String>,
}

impl Uv<'_> {
    fn command(&self, action: &str) -> Command {
        let mut command = Command::new(self.program);
        command.args(["pip", action, "--quiet", "--only-binary=:all:"]);
        if let Some(index) = self.index {
            command
                .env("UV_INDEX", index)
                .env("UV_DEFAULT_INDEX", index)
                .arg("--index-strategy=first-index");
        }
        command
    }

    fn compile(&self, requirement: &str, dependencies: WithDependencies) -> Result<Vec<Resolved>> {
        const FORMAT: &str = "--format";
        let input = self.clients.folder.join("requirements.in");
        files::write(&input, requirement)?;
        let run = |format: &[&str]| {
            let mut command = self.command("compile");
            command.args(format).arg("--generate-hashes").arg(&input);
            command.args((dependencies == WithDependencies::No).then_some("--no-deps"));
            self.clients.run(&mut command)
        };
        match run(&[FORMAT, "pylock.toml"]) {
            Ok(answer) => read_pylock(&answer).map_err(|error| unreadable("uv", error.message())),
            Err(error) if error.details().notes.iter().any(|it| it.contains(FORMAT)) => {
                run(&[]).map(|answer| read_requirements(&answer))
            }
            Err(error) => Err(error),
        }
    }

    fn wheel_of(&self, project: Resolved) -> Result<PackageFile> {
        let Resolved {
            name,
            version,
            hashes,
        } = project;
        let sha256 = match &hashes[..] {
            [only] => only.clone(),
            _ => self.hash_of_download(&name, &version)?,
        };
        if !hashes.is_empty() && !hashes.contains(&sha256) {
            return Err(Error::input(format!(
                "the sha256 of {name} {version} is {sha256}, which the index does not list"
            )));
        }
        Ok(PackageFile {
            name,
            version,
            sha256,
        })
    }

    /// uv has no command that only downloads. So it is asked to install a wheel with a hash that no
    /// file has, and its refusal names the true hash. The download stays in uv's cache.
    fn hash_of_download(&self, name: &str, version: &str) -> Result<String> {
        let impossible = [PackageFile {
            name: name.to_owned(),
            version: version.to_owned(),
            sha256: "0".repeat(64),
        }];
        let Err(refusal) = self.unpack(&impossible, &self.clients.folder.join("refused")) else {
            return Err(Error::input(
                "uv does not check the hashes of its downloads",
            ));
        };
        let words = refusal
            .details()
            .notes
            .iter()
            .flat_map(|it| it.split_whitespace());
        let computed = words
            .filter_map(sha256_in)
            .find(|it| *it != impossible[0].sha256);
        computed.ok_or(refusal)
    }
}

impl Client for Uv<'_> {
    fn resolve(
        &self,
        requirement: &str,
        dependencies: WithDependencies,
    ) -> Result<Vec<PackageFile>> {
        let projects = self.compile(requirement, dependencies)?;
        projects.into_iter().map(|it| self.wheel_of(it)).collect()
    }

    /// uv cannot list versions, so it is asked for an older release until there is none.
    fn versions(&self, project: &str) -> Result<Vec<String>> {
        let mut versions: Vec<String> = Vec::new();
        let mut requirement = project.to_owned();
        loop {
            let newest = match self.compile(&requirement, WithDependencies::No) {
                Ok(projects) => projects.into_iter().next().map(|it| it.version),
                Err(error) if error.kind() == ErrorKind::Input => None,
                Err(error) => return Err(error),
            };
            let Some(release) = newest.as_deref().and_then(Version::parse_start) else {
                return Ok(versions);
            };
            requirement = format!("{project}<{release}");
            versions.extend(newest);
        }
    }

    fn unpack(&self, wheels: &[PackageFile], folder: &Path) -> Result<()> {
        let mut command = self.command("install");
        // Copy the files. With links, changing their permissions would alter uv's cache, and
        // cleaning that cache could break the toolchain.
        command
            .args([
                "--no-deps",
                "--require-hashes",
                "--link-mode=copy",
                "--requirement",
            ])
            .arg(write_requirements(wheels, self.clients)?)
            .arg("--target")
            .arg(folder);
        self.clients.run(&mut command).map(drop)
    }
}

fn read_pylock(text: &str) -> Result<Vec<Resolved>> {
    let document = Document::parse(Path::new("pylock.toml"), text)?;
    let packages = document.root().require("packages", TomlField::tables)?;
    packages.iter().map(read_package).collect()
}

fn read_package(package: &Table<'_>) -> Result<Resolved> {
    let sha256 = |wheel: &Table<'_>| {
        let hashes = wheel.require("hashes", TomlField::table).ok()?;
        Some(hashes.require("sha256", TomlField::string).ok()?.to_owned())
    };
    let wheels = package.require("wheels", TomlField::tables)?;
    let hashes: Option<Vec<String>> = wheels.iter().map(sha256).collect();
    Ok(Resolved {
        name: package.require("name", TomlField::string)?.to_owned(),
        version: package.require("version", TomlField::string)?.to_owned(),
        hashes: hashes.unwrap_or_default(),
    })
}

/// Reads lines of `NAME==VERSION`, each followed by lines of `--hash=sha256:HASH`.
fn read_requirements(text: &str) -> Vec<Resolved> {
    let mut projects: Vec<Resolved> = Vec::new();
    for word in text.lines().filter_map(|it| it.split_whitespace().next()) {
        if let Some((name, version)) = word.split_once("==") {
            projects.push(Resolved {
                name: name.split('[').next().unwrap_or(name).to_owned(),
                version: version.to_owned(),
                hashes: Vec::new(),
            });
        } else if let Some(project) = projects.last_mut() {
            project.hashes.extend(sha256_in(word));
        }
    }
    projects
}

/// The hash in a word that ends with `sha256:HASH`.
fn sha256_in(word: &str) -> Option<String> {
    let (_, hash) = word.split_once("sha256:")?;
    let is_hash = hash.len() == 64 && hash.bytes().all(|it| it.is_ascii_hexdigit());
    is_hash.then(|| hash.to_owned())
}
