//! Runs one program to its end, and stops it if it hangs, floods its output or the user interrupts.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{fmt, iter};

use crate::support::error::{Error, Result};
use crate::support::{files, limits, os, text};

pub struct Exit {
    pub ending: Ending,
    /// What the program printed on stdout and stderr.
    pub output: String,
    pub peak_memory: u64,
}

/// How a program ended. `Display` gives the words that follow the program's name in a sentence.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Status(ExitStatus),
    TimedOut(Duration),
    Flooded,
}

/// Runs a command with its output in the file `log`. A pipe would not do, since it could fill up,
/// or be held open by a child that outlives the command.
pub fn run(command: &mut Command, log: &Path, time_limit: Duration) -> Result<Exit> {
    let file = files::create(log)?.into_file();
    command.stdout(file.try_clone()?);
    run_logging_errors(command, &file, log, time_limit)
}

/// Runs a command whose stdout will be parsed. All of stdout goes into the file `answer`, and
/// stderr into `log`.
pub fn run_for_answer(command: &mut Command, answer: &Path, log: &Path) -> Result<Exit> {
    command.stdout(files::create(answer)?.into_file());
    let file = files::create(log)?.into_file();
    run_logging_errors(command, &file, log, Duration::MAX)
}

fn run_logging_errors(
    command: &mut Command,
    file: &File,
    log: &Path,
    time_limit: Duration,
) -> Result<Exit> {
    command.stdin(Stdio::null()).stderr(file.try_clone()?);
    let mut group = os::ProcessGroup::spawn(command).map_err(|error| {
        Error::io(format!(
            "cannot run {}: {error}",
            command.get_program().display()
        ))
    })?;
    let start = Instant::now();
    let stopped = loop {
        if os::interrupted() || group.exits_within(Duration::from_millis(50)) {
            break None;
        }
        if file
            .metadata()
            .is_ok_and(|metadata| metadata.len() > limits::COMPILER_OUTPUT_BYTES)
        {
            break Some(Ending::Flooded);
        }
        if start.elapsed() > time_limit {
            break Some(Ending::TimedOut(time_limit));
        }
    };
    let (status, peak_memory) = group.finish()?;
    if os::interrupted() {
        return Err(Error::interrupted());
    }
    let ending = stopped.unwrap_or(Ending::Status(status));
    let shown_bytes = match ending {
        Ending::Flooded => 1024,
        _ => limits::SHOWN_OUTPUT_BYTES,
    };
    Ok(Exit {
        ending,
        output: read_start(log, shown_bytes)?,
        peak_memory,
    })
}

fn read_start(log: &Path, limit: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    fs_err::File::open(log)?
        .take(limit)
        .read_to_end(&mut bytes)?;
    let mut text = String::from_utf8_lossy(&bytes).into_owned();
    if bytes.len() as u64 == limit {
        text += "\n(the rest is cut)\n";
    }
    Ok(text)
}

impl Exit {
    pub fn succeeded(&self) -> bool {
        matches!(self.ending, Ending::Status(status) if status.success())
    }

    /// The output, and then a line that says how the program ended.
    pub fn transcript(&self) -> String {
        format!("{}it {}", self.output, self.ending)
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(status) if status.code().is_some() => write!(f, "failed ({status})"),
            Self::Status(status) => write!(f, "crashed ({status})"),
            Self::TimedOut(limit) => write!(f, "did not finish within {} s", limit.as_secs()),
            Self::Flooded => {
                let limit = text::bytes(limits::COMPILER_OUTPUT_BYTES);
                write!(f, "was stopped for printing more than {limit}")
            }
        }
    }
}

/// The command as one could type it.
pub fn display(command: &Command) -> String {
    let words = iter::once(command.get_program()).chain(command.get_args());
    let quoted: Vec<String> = words.map(|word| quote(&word.to_string_lossy())).collect();
    quoted.join(" ")
}

/// Quotes a word for a shell, if it needs that. shlex alone would also quote `=` and `,`, which
/// nearly every flag has.
pub fn quote(word: &str) -> String {
    let is_plain = word
        .chars()
        .all(|c| c.is_alphanumeric() || "-_=+/.,:@".contains(c));
    match shlex::try_quote(word) {
        Ok(quoted) if !is_plain => quoted.into_owned(),
        _ => word.to_owned(),
    }
}
