//! Work on the toolchain's headers that many jobs can share: a precompiled header (PCH) for their
//! steps, and a prelude for their scans.

use std::path::Path;

use super::Recipe;
use crate::support::hash::Hash;

/// Makes the recipes for that shared work.
pub trait PchBuilder: Send + Sync {
    /// The jobs that agree on this key can share a PCH and a prelude.
    fn group(&self) -> Hash;

    /// The text of a file that includes `headers`.
    fn source(&self, headers: &[Header]) -> String;

    /// The recipe whose one output is the PCH of the file at `source`.
    fn recipe(&self, source: &Path) -> Recipe;

    /// The flag that precedes the path of a PCH.
    fn flag(&self) -> &'static str;

    fn prelude(&self) -> Prelude;
}

/// A header that a source starts with.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Header {
    /// The header's name in an `#include`, or `None` for the one that the compiler includes by
    /// itself.
    pub name: Option<String>,
    /// The size of this header and those before it, as an estimate of the time to parse them.
    pub total_bytes: usize,
}

/// What the compiler reads before every source, preprocessed once so that scans can skip it.
pub struct Prelude {
    /// The recipe that writes [`Self::TEXT`] and [`Self::MACROS`].
    pub recipe: Recipe,
    /// The flag that precedes the path of the macros.
    pub flag: &'static str,
    /// Joins the prelude's text with that of a scan which skipped the prelude, to give the text of
    /// a full scan.
    pub splice: fn(&[u8], &[u8]) -> Option<Vec<u8>>,
}

impl Prelude {
    pub const TEXT: &str = "prelude.i";
    pub const MACROS: &str = "prelude.h";
}
