//! Runs the user's package clients with the user's own settings, so that their mirrors, proxies and
//! credentials apply.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use sha2::{Digest, Sha256};

use crate::exec::process;
use crate::manifest::lock::PackageFile;
use crate::support::env::Env;
use crate::support::error::{Error, ErrorKind, Result};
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

    /// Returns what the command printed on stdout. A full disk is an error of the kind `Io`, which
    /// no other route would get past.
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

pub fn sha256_of(path: &Path) -> Result<String> {
    let mut file = fs_err::File::open(path)?;
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 64 << 10];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(text::hexadecimal(&hasher.finalize())),
            length => hasher.update(&buffer[..length]),
        }
    }
}

/// Holds a download to its hash. A client checks it only against what its index says today.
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

/// The error for an answer of a client that we cannot read.
pub fn unreadable(client: &str, cause: impl ToString) -> Error {
    Error::input(format!("the answer of {client} cannot be read")).note(cause.to_string())
}
