//! Runs apt for one suite, with the machine's own mirror and a private state folder.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::install::Clients;
use crate::install::client::{unreadable, verify};
use crate::manifest::lock::PackageFile;
use crate::support::env::Env;
use crate::support::error::{Error, Result};
use crate::support::files;

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";
/// Clears apt's hooks, which would clean and refresh the system's own folders.
const CONFIGURATION: &str = "#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n\
    Debug::NoLocking true;\nAcquire::Languages none;\nAcquire::ForceHash SHA256;\n";
const PLACES: &[(&str, &str)] = &[
    ("Etc::SourceList", "sources.list"),
    ("Etc::SourceParts", "none"),
    ("Etc::Preferences", "status"),
    ("Etc::PreferencesParts", "none"),
    ("State::Lists", "lists"),
    ("State::status", "status"),
    ("State::extended_states", "extended_states"),
    ("Cache", ""),
    ("Cache::pkgcache", "packages.bin"),
];

pub struct Apt<'a> {
    state: PathBuf,
    suite: &'a str,
    clients: &'a Clients<'a>,
}

pub enum AptScope {
    Alone,
    /// Every dependency, down to the C library.
    WithDependencies,
}

/// The code name of the machine's Debian release.
pub fn own_suite(env: &Env) -> Result<String> {
    let release = fs_err::read_to_string(env.system_path("/etc/os-release")).unwrap_or_default();
    let is_debian = release.lines().any(|line| line == "ID=debian");
    match release
        .lines()
        .find_map(|line| line.strip_prefix("VERSION_CODENAME="))
    {
        Some(name) if is_debian => Ok(name.to_owned()),
        _ => Err(Error::input(
            "its packages come from the machine's own mirror, and this is not Debian",
        )),
    }
}

impl<'a> Apt<'a> {
    /// Reads the suite's package lists, unless this run has done so.
    pub fn open(suite: &'a str, areas: &str, clients: &'a Clients<'a>) -> Result<Self> {
        let state = clients.folder.join(format!("apt-{suite}"));
        let apt = Self {
            state,
            suite,
            clients,
        };
        if apt.state.exists() {
            return Ok(apt);
        }
        let mirror = mirror(clients)?;
        let source = |suite: &str| format!("deb [signed-by={KEYRING}] {mirror} {suite} {areas}\n");
        let mut sources = source(suite);
        if suite == "experimental" {
            // Experimental has only the packages that differ from unstable.
            sources += &source("unstable");
        }
        for folder in ["lists/partial", "archives/partial", "none"] {
            fs_err::create_dir_all(apt.state.join(folder))?;
        }
        files::write(apt.state.join("sources.list"), sources)?;
        files::write(apt.state.join("apt.conf"), CONFIGURATION)?;
        files::write(apt.state.join("status"), "")?;
        clients.run(apt.command().args(["update", "--error-on=any"]))?;
        Ok(apt)
    }

    fn command(&self) -> Command {
        let mut command = Command::new("apt-get");
        for (key, place) in PLACES {
            command.arg(format!("-oDir::{key}={}", self.state.join(place).display()));
        }
        command
            .arg("-c")
            .arg(self.state.join("apt.conf"))
            .arg("-qq")
            .current_dir(self.state.join("archives"));
        command
    }

    pub fn resolve(&self, packages: &[&str], scope: AptScope) -> Result<Vec<PackageFile>> {
        let mut command = self.command();
        match scope {
            AptScope::Alone => command.arg("download"),
            AptScope::WithDependencies => command.args(["install", "--no-install-recommends"]),
        };
        command
            .arg(format!("-oAPT::Default-Release={}", self.suite))
            .arg("--print-uris")
            .args(packages);
        let answer = self.clients.run(&mut command)?;
        let downloads = answer.lines().filter(|line| line.starts_with('\''));
        downloads
            .map(|line| parse_download(line).ok_or_else(|| unreadable("apt", line)))
            .collect()
    }

    pub fn unpack(&self, packages: &[PackageFile], folder: &Path) -> Result<()> {
        let names = packages
            .iter()
            .map(|file| format!("{}={}", file.name, file.version));
        self.clients
            .run(self.command().arg("download").args(names))?;
        fs_err::create_dir_all(folder)?;
        for file in packages {
            let archive =
                files::newest_first(&self.state, &format!("archives/{}_*.deb", file.name)).pop();
            verify(archive.as_deref(), file)?;
            self.clients.run(
                Command::new("dpkg-deb")
                    .arg("--extract")
                    .args(archive)
                    .arg(folder),
            )?;
        }
        Ok(())
    }
}

/// The URL of the mirror from which this machine installs its own packages.
fn mirror(clients: &Clients<'_>) -> Result<String> {
    let marker = format!("/dists/{}/main/", own_suite(clients.env)?);
    let addresses = clients.run(Command::new("apt-get").args(["update", "--print-uris"]))?;
    let mirror = addresses
        .lines()
        .find_map(|line| Some(line.strip_prefix('\'')?.split_once(&marker)?.0));
    mirror
        .map(str::to_owned)
        .ok_or_else(|| Error::input("apt has no source for this machine's release"))
}

/// Reads `'ADDRESS' NAME_VERSION_ARCH.deb SIZE SHA256:HASH`.
fn parse_download(line: &str) -> Option<PackageFile> {
    let mut words = line.rsplit(' ');
    let sha256 = words.next()?.strip_prefix("SHA256:")?;
    let mut parts = words.nth(1)?.split('_');
    Some(PackageFile {
        name: parts.next()?.to_owned(),
        version: parts.next()?.replace("%3a", ":"),
        sha256: sha256.to_owned(),
    })
}
