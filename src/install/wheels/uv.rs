//! uv resolves into a `pylock.toml`, and installs into a folder.

use std::path::{Path, PathBuf};
use std::process::Command;

use gpu_bundle::Version;

use super::{Client, WithDependencies};
use crate::install::Clients;
use crate::install::client::unreadable;
use crate::manifest::lock::PackageFile;
use crate::manifest::toml::{Document, Table, TomlField};
use crate::support::error::{Error, ErrorKind, Result};
use crate::support::files;

pub struct Uv<'a> {
    pub program: PathBuf,
    pub index: Option<&'a str>,
    pub clients: &'a Clients<'a>,
}

impl Uv<'_> {
    fn command(&self, action: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.args(["pip", action, "--quiet", "--only-binary=:all:"]);
        if let Some(index) = self.index {
            command
                .env("UV_INDEX", index)
                .env("UV_DEFAULT_INDEX", index)
                .arg("--index-strategy=first-index");
        }
        command
    }
}

impl Client for Uv<'_> {
    fn resolve(
        &self,
        requirement: &str,
        dependencies: WithDependencies,
    ) -> Result<Vec<PackageFile>> {
        let input = self.clients.folder.join("requirements.in");
        files::write(&input, requirement)?;
        let mut command = self.command("compile");
        command
            .args(["--format=pylock.toml", "--generate-hashes"])
            .arg(input);
        if dependencies == WithDependencies::No {
            command.arg("--no-deps");
        }
        let answer = self.clients.run(&mut command)?;
        read_pylock(&answer).map_err(|error| unreadable("uv", error.message()))
    }

    /// uv cannot list versions, so it is asked for an older release until there is none.
    fn versions(&self, project: &str) -> Result<Vec<String>> {
        let mut versions: Vec<String> = Vec::new();
        let mut requirement = project.to_owned();
        loop {
            let newest = match self.resolve(&requirement, WithDependencies::No) {
                Ok(files) => files.into_iter().next().map(|file| file.version),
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

    fn unpack(&self, requirements: &Path, folder: &Path) -> Result<()> {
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
            .arg(requirements)
            .arg("--target")
            .arg(folder);
        self.clients.run(&mut command).map(drop)
    }
}

fn read_pylock(text: &str) -> Result<Vec<PackageFile>> {
    let document = Document::parse(Path::new("pylock.toml"), text)?;
    let packages = document.root().require("packages", TomlField::tables)?;
    packages.iter().map(read_package).collect()
}

fn read_package(package: &Table<'_>) -> Result<PackageFile> {
    let name = package.require("name", TomlField::string)?;
    let wheels = package.require("wheels", TomlField::tables)?;
    let wheel = wheels
        .first()
        .ok_or_else(|| Error::input(format!("{name} has no wheel")))?;
    Ok(PackageFile {
        name: name.to_owned(),
        version: package.require("version", TomlField::string)?.to_owned(),
        sha256: wheel
            .require("hashes", TomlField::table)?
            .require("sha256", TomlField::string)?
            .to_owned(),
    })
}
