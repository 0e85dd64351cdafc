//! Downloads wheels with pip, and unzips them. These wheels have no files that an installer would
//! move elsewhere.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Client, WithDependencies, write_requirements};
use crate::install::Clients;
use crate::install::client::unreadable;
use crate::manifest::lock::PackageFile;
use crate::support::error::{Error, Result};
use crate::support::files;
use crate::support::hash::sha256_of;

pub struct Pip<'a> {
    pub program: &'a Path,
    pub index: Option<&'a str>,
    pub clients: &'a Clients<'a>,
}

impl Pip<'_> {
    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(self.program);
        command.args(args).args([
            "--only-binary=:all:",
            "--no-input",
            "--disable-pip-version-check",
        ]);
        if let Some(index) = self.index {
            // pip takes the highest version from any index, so the user's extra indexes must be
            // replaced too.
            command
                .env("PIP_INDEX_URL", index)
                .env("PIP_EXTRA_INDEX_URL", index);
        }
        command
    }

    /// pip keeps a wheel that is there already, so one that was resolved is not downloaded again.
    fn download(
        &self,
        configure: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Result<Vec<PathBuf>> {
        let folder = self.clients.folder.join("wheels");
        let mut command = self.command(&["download", "--quiet"]);
        self.clients
            .run(configure(command.arg("--dest").arg(&folder)))?;
        Ok(files::newest_first(&folder, "*.whl"))
    }
}

impl Client for Pip<'_> {
    fn resolve(
        &self,
        requirement: &str,
        dependencies: WithDependencies,
    ) -> Result<Vec<PackageFile>> {
        let only_itself = (dependencies == WithDependencies::No).then_some("--no-deps");
        let wheels = self.download(|command| command.args(only_itself).arg(requirement))?;
        wheels.iter().map(|wheel| describe(wheel)).collect()
    }

    fn versions(&self, project: &str) -> Result<Vec<String>> {
        let answer = self
            .clients
            .run(&mut self.command(&["index", "versions", project]))?;
        let list = answer
            .lines()
            .find_map(|line| line.strip_prefix("Available versions: "));
        Ok(list
            .unwrap_or_default()
            .split(", ")
            .map(str::to_owned)
            .collect())
    }

    fn unpack(&self, wheels: &[PackageFile], folder: &Path) -> Result<()> {
        let requirements = write_requirements(wheels, self.clients)?;
        let flags = ["--no-deps", "--require-hashes", "--requirement"];
        for wheel in self.download(|command| command.args(flags).arg(requirements))? {
            // The folder also has the wheels of earlier questions, which pip has not checked now.
            let sha256 = sha256_of(&wheel)?;
            if wheels.iter().all(|wanted| wanted.sha256 != sha256) {
                continue;
            }
            zip::ZipArchive::new(fs_err::File::open(&wheel)?)
                .and_then(|mut archive| archive.extract(folder))
                .map_err(|error| {
                    Error::io(format!("cannot unpack {}: {error}", wheel.display()))
                })?;
            files::remove(wheel)?;
        }
        Ok(())
    }
}

/// A wheel's file name starts with its project and its version.
fn describe(wheel: &Path) -> Result<PackageFile> {
    let file_name = wheel.file_name().unwrap_or_default().to_string_lossy();
    let [name, version, ..] = file_name.split('-').collect::<Vec<_>>()[..] else {
        return Err(unreadable(
            "pip",
            format!("{file_name} is not named as a wheel"),
        ));
    };
    Ok(PackageFile {
        name: name.to_ascii_lowercase().replace('_', "-"),
        version: version.to_owned(),
        sha256: sha256_of(wheel)?,
    })
}
