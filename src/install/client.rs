//! Runs the user's package clients with the user's own settings, so that their mirrors, proxies and
//! credentials apply.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use crate::exec::process;
use crate::manifest::lock::PackageFile;
use crate::support::env::Env;
use crate::support::error::{Error, ErrorKind, Result};
use crate::support::event::Reporter;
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
    /// One sentence for each client that has failed where another has succeeded.
    passed_over: Mutex<BTreeSet<String>>,
}

impl<'a> Clients<'a> {
    pub fn new(folder: PathBuf, env: &'a Env) -> Result<Self> {
        fs_err::create_dir_all(folder.join("tmp"))?;
        Ok(Self {
            folder,
            env,
            passed_over: Mutex::default(),
        })
    }

    /// The first of these programs that is on `PATH`.
    pub(super) fn first_of(&self, names: &[&str]) -> Option<PathBuf> {
        names.iter().find_map(|name| self.env.find_program(name))
    }

    /// Gives a job to each of `programs` in turn, until one does it. If all fail, the error has what
    /// each has said.
    pub(super) fn try_each<T>(
        &self,
        programs: &[PathBuf],
        mut job: impl FnMut(&Path) -> Result<T>,
    ) -> Result<T> {
        let mut failures: Vec<(String, Error)> = Vec::new();
        for program in programs {
            let name = name_of(program);
            match job(program) {
                Ok(result) => {
                    let mut passed_over = self
                        .passed_over
                        .lock()
                        .unwrap_or_else(PoisonError::into_inner);
                    passed_over.extend(failures.iter().map(|(other, error)| {
                        let reason = error
                            .details()
                            .notes
                            .first()
                            .map_or(error.message(), String::as_str);
                        format!("{name} was used, because {other} failed: {reason}")
                    }));
                    return Ok(result);
                }
                Err(error) if error.kind() == ErrorKind::Input => failures.push((name, error)),
                Err(error) => return Err(error),
            }
        }
        let errors = failures.into_iter().map(|(_, error)| error);
        let all = errors.reduce(|first, next| with_details_of(first, &next));
        Err(all.unwrap_or_else(|| Error::input("no package client was found")))
    }

    pub(super) fn report_passed_over(&self, reporter: &mut dyn Reporter) {
        let passed_over = self
            .passed_over
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        passed_over.iter().for_each(|it| reporter.warn(it.clone()));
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
        let program = name_of(command.get_program().as_ref());
        let lines: Vec<&str> = output
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty())
            .collect();
        let last_lines = &lines[lines.len().saturating_sub(SHOWN_LINES)..];
        Err(Error::new(kind, format!("{program} {}", exit.ending))
            .notes(last_lines.iter().copied()))
    }
}

/// `/usr/bin/uv` is `uv`.
pub fn name_of(program: &Path) -> String {
    let stem = program.file_stem().unwrap_or_default();
    stem.to_string_lossy().into_owned()
}

/// Adds all that `other` says to an error's notes and help.
pub fn with_details_of(error: Error, other: &Error) -> Error {
    let details = other.details();
    let error = error.note(&details.message).notes(&details.notes);
    details.help.iter().fold(error, Error::help)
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
