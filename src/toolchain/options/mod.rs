//! Compiler options, parsed once into typed values that remember where they came from.
//!
//! Each vendor has a table that says what its options are. An option that is in no table is passed
//! on, and its job gets the vendor's plain command.

pub mod flags;
mod foreign;
pub mod gnu;
pub mod include_folders;
mod parse;
mod response_file;
mod table;
#[cfg(test)]
mod tests;
pub mod values;

use std::fmt;
use std::path::PathBuf;

pub use self::parse::Options;
pub use self::response_file::Quoting;
pub use self::table::{Spec, Syntax, Value, spec};

/// One option, with its value.
#[derive(Clone, Debug)]
pub struct Opt {
    /// The words that are passed for it.
    pub words: Vec<String>,
    pub value: String,
    pub effect: Effect,
    pub tool: Tool,
    pub origin: Origin,
}

/// What an option that is passed on means to us.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// `-D` or `-U`.
    Macro,
    /// `-I` or `-isystem`.
    Search,
    ForcedInclude,
    /// It reads and writes no file, and every shortcut gives the plain command's bytes with it.
    Safe,
    /// It is safe, except that a precompiled header changes the output.
    NoPch,
    /// The output records lines or columns, so no edit can be known to be harmless.
    RecordsPositions,
    /// Its value is a folder with parts of the compiler.
    Installation,
    /// Nothing is known of it. Any file that it names is taken to be read.
    Unknown,
    /// It makes the compiler read files that nothing lists, so the result is never cached.
    Untracked,
}

/// What is done with an option when it is parsed.
#[derive(Clone, Copy)]
pub enum Role {
    Passed(Effect),
    /// Its value is a list of response files, whose options take its place.
    ResponseFiles,
    /// Its value is a file of options that clang reads by itself.
    ConfigurationFile,
    /// Its value holds options for another tool, which has this syntax.
    Forward(&'static Syntax),
    /// Its value is nvcc's host compiler.
    HostCompiler,
    /// It asks for relocatable device code, unless its value is `false`.
    Relocatable,
    /// It chooses a target, which only the list may do.
    Target,
    /// It asks for what is done anyway, so it is dropped without a word.
    Redundant,
    /// It is redundant with this value, and is refused with any other, with this help.
    RedundantIf(&'static str, &'static str),
    /// It is dropped with a warning, for this reason.
    LeftOut(&'static str),
    /// It is an error, with this help.
    Refused(&'static str),
}

/// Which program gets an option.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tool {
    /// The GPU compiler, for every pass.
    Driver,
    /// The compiler of host code.
    Host,
    /// None gets it from us, since the compiler reads it from a file by itself.
    Implied,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    /// This key of the manifest.
    Manifest(&'static str),
    Variable(String),
    /// A response file or a configuration file.
    File(PathBuf),
    /// Our own defaults, or a script that stands in front of the compiler.
    Compiler,
}

/// A way to do less than the vendor's plain command does.
#[derive(Clone, Copy, PartialEq)]
pub enum Shortcut {
    Pch,
    /// Not compiling preprocessed text that has been compiled before.
    EarlyCutoff,
    /// Running nvcc's preprocessor, front end and ptxas for a module apart.
    SplitSteps,
    /// Compiling a library's host code and each of its targets apart.
    FanOut,
}

impl Effect {
    pub fn allows(self, shortcut: Shortcut) -> bool {
        match self {
            Self::Macro | Self::Search | Self::ForcedInclude | Self::Safe => true,
            Self::NoPch => shortcut != Shortcut::Pch,
            Self::RecordsPositions => shortcut == Shortcut::FanOut,
            Self::Installation | Self::Unknown | Self::Untracked => false,
        }
    }

    /// Whether all that it does shows in the preprocessed text.
    pub fn only_preprocesses(self) -> bool {
        matches!(self, Self::Macro | Self::Search | Self::ForcedInclude)
    }
}

impl Opt {
    /// The name that a `-D` or `-U` is about.
    fn macro_name(&self) -> Option<&str> {
        match self.effect {
            Effect::Macro => self.value.split(['=', '(']).next(),
            _ => None,
        }
    }

    pub fn starts_with(&self, prefix: &str) -> bool {
        self.words[0].starts_with(prefix)
    }
}

impl fmt::Display for Opt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` from {}", self.words.join(" "), self.origin)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Manifest(key) => write!(f, "the manifest's `{key}`"),
            Self::Variable(name) => f.write_str(name),
            Self::File(path) => path.display().fmt(f),
            Self::Compiler => f.write_str("the compiler itself"),
        }
    }
}
