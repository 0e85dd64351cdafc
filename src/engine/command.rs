//! Runs one command of a job, and tells what kind of failure it had.

use std::io;
use std::path::Path;

use super::Engine;
use super::run::Run;
use crate::exec::process::{self, Ending, Exit};
use crate::job::{Command, Wrapping};
use crate::support::error::Error;
use crate::support::hash::Hash;
use crate::support::{os, text};

/// A job's failure.
pub struct Fault {
    pub error: Error,
    pub cause: Cause,
    /// What the compiler printed.
    pub log: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    /// A tool said what is wrong, and exited with a status of its own.
    Rejected,
    OutOfMemory,
    /// A tool crashed, hung, or failed without a word.
    Abnormal,
    /// No tool failed.
    Other,
}

impl Run<'_> {
    /// Runs a command, and returns what it printed. The command goes through the user's wrapper
    /// only with a `cache_key`, since a wrapper has a cache of its own.
    pub fn command(
        &mut self,
        command: &Command,
        cache_key: Option<Hash>,
        extra_args: &[&str],
    ) -> Result<String, Fault> {
        let Engine {
            environment,
            wrapper,
            root,
            time_limit,
            ..
        } = *self.engine;
        let wrapper = wrapper.filter(|_| !matches!(command.wrapping, Wrapping::Never));
        let wrapped = wrapper.zip(cache_key);
        let (mut process, wrappers_args) = match wrapped {
            // A wrapper may start a server, which must not be given a folder that is about to go.
            Some((wrapper, key)) => (
                environment.wrapped_process(&wrapper.program, &command.program, key),
                wrapper.args_for(&command.wrapping),
            ),
            None => {
                let mut process = environment.process(&command.program);
                process.envs(self.folder.variables());
                (process, &[][..])
            }
        };
        let mut folder = self.folder.to_string_lossy();
        process.current_dir(root);
        if command.is_in_job_folder {
            folder = ".".into();
            process.current_dir(&*self.folder);
        }
        process
            .args(command.words(&folder))
            .args(extra_args)
            .args(wrappers_args)
            .envs(command.env.iter().cloned());
        self.work.commands.push(process::display(&process));

        let exit = process::run(&mut process, &self.folder.join("log"), time_limit)?;
        self.work.peak_memory = self.work.peak_memory.max(exit.peak_memory);
        let log = exit
            .output
            .replace(&format!("{}/", self.folder.display()), "");
        if exit.succeeded() {
            return Ok(log);
        }
        let cause = self.cause_of(&exit);
        let mut error = Error::compiler(format!("{} {}", tool_name(command), exit.ending));
        if let Some((wrapper, _)) = wrapped.filter(|_| cause == Cause::Abnormal) {
            let program = wrapper.program.display();
            error = error.note(format!("it ran through {program}, which may be at fault"));
        }
        if let Ending::TimedOut(_) = exit.ending {
            error = error.help("GPU_BUILD_TIMEOUT sets the limit in seconds, and 0 lifts it");
        } else if cause == Cause::OutOfMemory {
            error =
                error.note("it was killed even when it ran alone, most likely for lack of memory");
        }
        Err(Fault { error, cause, log })
    }

    fn cause_of(&self, exit: &Exit) -> Cause {
        let Ending::Status(status) = exit.ending else {
            return Cause::Abnormal;
        };
        if os::was_killed(status)
            || text::contains_any(&exit.output, &self.engine.out_of_memory_signs)
        {
            Cause::OutOfMemory
        } else if status.code().is_some() && !exit.output.is_empty() {
            Cause::Rejected
        } else {
            Cause::Abnormal
        }
    }
}

fn tool_name(command: &Command) -> String {
    command
        .program
        .file_name()
        .unwrap_or_default()
        .display()
        .to_string()
}

pub fn wrote_nothing(command: &Command, what: &str) -> Fault {
    Error::compiler(format!(
        "{} reported success but wrote no {what}",
        tool_name(command)
    ))
    .into()
}

pub fn keeps_changing(file: &Path) -> Fault {
    Error::input(format!(
        "{} keeps changing while it is being compiled",
        file.display()
    ))
    .into()
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self {
            error,
            cause: Cause::Other,
            log: String::new(),
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Error::from(error).into()
    }
}
