//! The crate's error type: what went wrong, where, and what to do about it. Credentials in URLs are
//! masked as text is added to an error.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use gpu_prebuilt::internal::{hide_credentials, hide_credentials_around};
use serde::{Deserialize, Serialize};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why kernels could not be built. Displaying the error gives a complete message for a person.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Details {
    pub kind: ErrorKind,
    pub message: String,
    pub location: Option<Location>,
    pub notes: Vec<String>,
    pub help: Vec<String>,
}

/// The kind decides the exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum ErrorKind {
    /// Coverage, size or freshness is not as required.
    Check,
    /// The request, the manifest, an input file or an installation is at fault.
    Input,
    /// The system could not read, write or start something.
    Io,
    /// A backend has no compiler on this machine.
    NoCompiler,
    /// A compiler ran and failed.
    Compiler,
    Interrupted,
}

/// A range within one line of a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Location {
    pub file: PathBuf,
    pub line: usize,
    pub text: String,
    /// The bytes of `text` to point at.
    pub span: Range<usize>,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::from_details(Details {
            kind,
            message: hide_credentials(&message.into()),
            location: None,
            notes: Vec::new(),
            help: Vec::new(),
        })
    }

    pub(crate) fn from_details(details: Details) -> Self {
        Self(Box::new(details))
    }

    pub(crate) fn check(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Check, message)
    }

    pub(crate) fn input(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Input, message)
    }

    pub(crate) fn io(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Io, message)
    }

    pub(crate) fn compiler(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Compiler, message)
    }

    pub(crate) fn interrupted() -> Self {
        Self::new(ErrorKind::Interrupted, "the build was interrupted")
    }

    /// Sets the error's location, unless it has a more precise one already.
    pub(crate) fn at(mut self, location: &Location) -> Self {
        self.0.location.get_or_insert_with(|| location.clone());
        self
    }

    /// Gives the error a new message. The old one becomes the first note.
    pub(crate) fn context(mut self, message: impl Into<String>) -> Self {
        let cause = std::mem::replace(&mut self.0.message, hide_credentials(&message.into()));
        self.0.notes.insert(0, cause);
        self
    }

    /// Adds a note, unless it is empty. Some notes quote a program's output, and the program may
    /// have printed nothing.
    pub(crate) fn note(mut self, note: impl Into<String>) -> Self {
        let note = note.into();
        if !note.trim().is_empty() {
            self.0.notes.push(hide_credentials(&note));
        }
        self
    }

    pub(crate) fn notes(self, notes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        notes.into_iter().fold(self, Self::note)
    }

    pub(crate) fn help(mut self, help: impl Into<String>) -> Self {
        self.0.help.push(hide_credentials(&help.into()));
        self
    }

    /// If `typed` looks like a typo of a word in `known`, suggests that word.
    pub(crate) fn suggest(
        self,
        typed: &str,
        known: impl IntoIterator<Item = impl fmt::Display>,
    ) -> Self {
        match super::text::nearest(typed, known) {
            Some(word) if word != typed => self.help(format!("did you mean `{word}`?")),
            _ => self,
        }
    }

    pub(crate) fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    pub(crate) fn message(&self) -> &str {
        &self.0.message
    }

    pub(crate) fn details(&self) -> &Details {
        &self.0
    }
}

impl Location {
    /// The first line of `span`, which is a range of bytes in `contents`.
    pub fn new(file: &Path, contents: &str, span: Range<usize>) -> Self {
        let before = contents.get(..span.start).unwrap_or_default();
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let text = contents[line_start..].lines().next().unwrap_or_default();
        let column = |offset: usize| offset.saturating_sub(line_start).min(text.len());
        let span = column(span.start)..column(span.end.max(span.start));
        let (text, span) = hide_credentials_around(text, span);
        Self {
            file: file.to_owned(),
            line: before.matches('\n').count() + 1,
            text,
            span,
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width =
            |range: Range<usize>| self.text.get(range).map_or(0, |part| part.chars().count());
        let indent = width(0..self.span.start);
        let marks = "^".repeat(width(self.span.clone()).max(1));
        writeln!(
            f,
            " --> {}:{}:{}",
            self.file.display(),
            self.line,
            indent + 1
        )?;
        writeln!(f, "  | {}", self.text)?;
        write!(f, "  | {:indent$}{marks}", "")
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        if let Some(location) = &self.0.location {
            write!(f, "\n{location}")?;
        }
        for note in &self.0.notes {
            write!(f, "\nnote: {note}")?;
        }
        for help in &self.0.help {
            write!(f, "\nhelp: {help}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}

/// File operations go through `fs_err`, whose errors name the file.
#[doc(hidden)]
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::io(error.to_string())
    }
}

#[doc(hidden)]
impl From<gpu_bundle::Error> for Error {
    fn from(error: gpu_bundle::Error) -> Self {
        Self::input(error.to_string())
    }
}

#[doc(hidden)]
impl From<gpu_bundle::ParseError> for Error {
    fn from(error: gpu_bundle::ParseError) -> Self {
        Self::input(error.to_string())
    }
}
