//! Runs the user's package clients with the user's own settings, so that their mirrors, proxies and
//! credentials apply.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::exec::process;
use crate::manifest::lock::PackageFile;
use crate::support::env::Env;
use crate::support::error::{Error, ErrorKind, Result};
use crate::support::hash::sha256_of;
use crate::support::text;

const SIGNS_OF_A_FULL_DISK: &[&str] = &[
    "No space left on device",
    "Disk quota exceeded",
    "not enough space on the disk",
];

pub struct Clients<'a> {
    /// Downloads and the clients' temporary files go here.
    pub folder: PathBuf,
    pub env: &'a Env,
}

impl<'a> Clients<'a> {
    pub fn new(folder: PathBuf, env: &'a Env) -> Result<Self> {
        fs_err::create_dir_all(folder.join("tmp"))?;
        Ok(Self { folder, env })
    }

    /// The first of these programs that is on `PATH`.
    pub(super) fn first_of(&self, names: &[&str]) -> Option<PathBuf> {
        names.iter().find_map(|name| self.env.find_program(name))
    }

    /// Returns what the command printed on stdout. A full disk gives an error of the kind `Io`,
    /// which stops the search for another route.
    pub(super) fn run(&self, command: &mut Command) -> Result<String> {
        const SHOWN_LINES: usize = 12;
        let answer = self.folder.join("answer");
        command.env("TMPDIR", self.folder.join("tmp"));
        let exit = process::run_for_answer(command, &answer, &self.folder.join("log"))?;
        let answer = String::from_utf8_lossy(&fs_err::read(answer)?).into_owned();
        if exit.succeeded() {
            return Ok(answer);
        }
        let output = if exit.output.trim().is_empty() {
            &answer
        } else {
            &exit.output
        };
        let kind = if text::contains_any(output, SIGNS_OF_A_FULL_DISK) {
            ErrorKind::Io
        } else {
            ErrorKind::Input
        };
        let program = Path::new(command.get_program())
            .file_stem()
            .unwrap_or_default();
        let lines: Vec<&str> = output
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty())
            .collect();
        let last_lines = &lines[lines.len().saturating_sub(SHOWN_LINES)..];
        Err(
            Error::new(kind, format!("{} {}", program.display(), exit.ending))
                .notes(last_lines.iter().copied()),
        )
    }
}

/// Compares a download with its locked hash. A package client compares it only with the hash that
/// its index has today.
pub fn verify(download: Option<&Path>, file: &PackageFile) -> Result<()> {
    let PackageFile {
        name,
        version,
        sha256,
    } = file;
    let download =
        download.ok_or_else(|| Error::input(format!("{name} {version} was not downloaded")))?;
    let found = sha256_of(download)?;
    if found != *sha256 {
        return Err(Error::input(format!(
            "the sha256 of {name} {version} is {found}, and {sha256} was expected"
        )));
    }
    Ok(())
}

/// The error for a package client's output that cannot be parsed.
pub fn unreadable(client: &str, cause: impl ToString) -> Error {
    Error::input(format!("the answer of {client} cannot be read")).note(cause.to_string())
}
