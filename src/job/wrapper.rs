//! The program that the user has put in front of the compilers, and which commands it is given.
//!
//! sccache may send a command to a *worker*: a machine of a build farm. A worker gets only the
//! compiler and the preprocessed text, which is not enough for every command.

use std::path::{Path, PathBuf};

use super::Command;
use crate::support::error::Result;

pub struct Wrapper {
    pub program: PathBuf,
}

/// How a command goes through the wrapper.
#[derive(Clone, Default)]
pub enum Wrapping {
    #[default]
    Never,
    /// The command gives the same bytes on a worker.
    Anywhere,
    /// The wrapper may cache the result, but must run the command on this machine.
    Local(Driver),
    /// Like `Local`, but there is another command that a worker can run.
    LocalOr(Driver, Box<WorkerCommand>),
}

/// Whose command line a command has.
#[derive(Clone, Copy)]
pub enum Driver {
    Clang,
    Gcc,
}

/// A command that a worker can run in place of another. Both lead to the same bytes, as long as the
/// preprocessed text shows all that the compiler would see in the sources.
#[derive(Clone)]
pub struct WorkerCommand {
    pub command: Command,
    /// Makes the other command's output from this one's, in the job's folder.
    pub finish: fn(&Path) -> Result<()>,
}

impl Wrapper {
    /// sccache knows nvcc's own tools. It runs compilers from its server or on other machines, and
    /// limits them itself.
    pub fn is_sccache(&self) -> bool {
        self.program
            .file_stem()
            .is_some_and(|name| name == "sccache")
    }

    /// Any other wrapper may change the compiler's output, as a script that adds a flag does.
    pub fn is_only_a_cache(&self) -> bool {
        self.is_sccache()
            || self
                .program
                .file_stem()
                .is_some_and(|name| name == "ccache")
    }

    /// The arguments that keep a command from the workers, if it must stay on this machine.
    ///
    /// sccache has no switch for that, but it never sends a command that has the word `-v`. Here
    /// that word is the value of an option with no effect, so the compiler prints nothing more.
    pub fn args_for(&self, wrapping: &Wrapping) -> &'static [&'static str] {
        match wrapping {
            Wrapping::Local(driver) | Wrapping::LocalOr(driver, _) if self.is_sccache() => {
                match driver {
                    Driver::Clang => &["-iprefix", "-v"],
                    Driver::Gcc => &["-Xlinker", "-v"],
                }
            }
            _ => &[],
        }
    }

    /// Whether a failed command ran on a worker. sccache takes such a failure for the source's.
    pub fn has_failed_on_worker(&self, log: &str) -> bool {
        self.is_sccache() && log.contains("sccache: Job failed on server")
    }
}
