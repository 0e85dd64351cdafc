//! The progress and messages of a build. A build never prints. It sends events to a reporter
//! instead.

use std::time::Duration;

use gpu_prebuilt::internal::hide_credentials;
use serde::{Deserialize, Serialize};

use super::error::Details;

pub trait Reporter {
    fn report(&mut self, event: Event);

    fn status(&mut self, verb: &str, text: String) {
        let (verb, text) = (verb.to_owned(), hide_credentials(&text));
        self.report(Event::Status { verb, text });
    }

    fn verbose(&mut self, verb: &str, text: String) {
        let (verb, text) = (verb.to_owned(), hide_credentials(&text));
        self.report(Event::Verbose { verb, text });
    }

    fn warn(&mut self, text: String) {
        self.report(Event::Warning(hide_credentials(&text)));
    }
}

/// Build scripts send events to the subcommand, so a change here needs a new handover format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Event {
    /// A line in cargo's style.
    Status {
        verb: String,
        text: String,
    },
    /// A line in cargo's style that only `-v` shows.
    Verbose {
        verb: String,
        text: String,
    },
    Warning(String),
    Failed(Details),
    /// This many more tasks are about to run.
    Queued(usize),
    /// The task with this label has started.
    Started(String),
    Finished(FinishedTask),
    Diagnostic(Diagnostic),
}

/// One message of a compiler, for all the targets that share it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Diagnostic {
    /// The paths in the text are relative to this.
    pub package_folder: String,
    pub source: String,
    pub targets: Vec<String>,
    pub text: String,
    pub is_error: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FinishedTask {
    pub label: String,
    /// Whether [`Event::Queued`] counted this task.
    pub is_counted: bool,
    /// The verb of the task's status line, such as "Compiled". `None` means that no line is shown.
    pub verb: Option<String>,
    /// Why the task had to run.
    pub reason: Option<String>,
    pub commands: Vec<String>,
    /// The time since the Unix epoch, so that the tasks of several build scripts fit one timeline.
    pub started: Duration,
    pub elapsed: Duration,
    /// The time that an earlier task spent on this task's job. The status line includes it.
    pub time_ahead: Duration,
    pub peak_memory: u64,
}

impl Reporter for Vec<Event> {
    fn report(&mut self, event: Event) {
        self.push(event);
    }
}

/// A reporter that discards every event.
pub struct Silent;

impl Reporter for Silent {
    fn report(&mut self, _event: Event) {}
}
