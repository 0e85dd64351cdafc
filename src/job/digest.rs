//! Early cutoff: a digest of preprocessed text, so that an edit which cannot change the output
//! compiles nothing.
//!
//! The digest leaves out blank lines and line markers, unless the code can observe its position.

use std::collections::BTreeSet;

use super::Roots;
use super::preprocessed::{Line, lines, macro_name};
use crate::support::hash::Hash;
use crate::support::os::find_bytes;
use crate::support::text::{identifiers, is_word_byte};

/// The builtins that expand to the current line or file.
const SEE_LINES: &[&str] = &["__builtin_LINE", "__builtin_FILE"];
/// The builtins that reveal the column too.
const SEE_COLUMNS: &[&str] = &["__builtin_COLUMN", "__builtin_source_location"];
/// In clang, `__PRETTY_FUNCTION__` names a lambda by its line and column. It is not listed for
/// nvcc, which does not do that, because every `assert` uses it.
pub const SEE_COLUMNS_IN_CLANG: &[&str] = &["__PRETTY_FUNCTION__"];

pub struct Digest {
    pub hash: Hash,
    /// Whether the code can observe columns, which preprocessed text does not keep.
    pub sees_columns: bool,
    /// Whether a pragma names a macro, which preprocessed text leaves unexpanded.
    pub has_macro_in_pragma: bool,
}

/// `also_see_columns` lists further names through which this compiler reveals a column.
pub fn of(text: &[u8], roots: &Roots, also_see_columns: &[&str]) -> Digest {
    let mut code = Vec::with_capacity(text.len());
    let mut macros = Vec::new();
    let mut names_in_pragmas = BTreeSet::new();
    for (line, kind) in lines(text) {
        match kind {
            Line::Code => code.extend_from_slice(line),
            Line::Pragma(words) => {
                code.extend_from_slice(line);
                let outside_strings = words.split('"').step_by(2);
                names_in_pragmas.extend(outside_strings.flat_map(identifiers));
            }
            Line::Macro(definition) => macros.push(definition),
            Line::Blank | Line::Marker(_) | Line::Include(_) => {}
        }
    }

    let mentions = |words: &[&str]| {
        words
            .iter()
            .any(|word| find_bytes(&code, word.as_bytes()).is_some())
    };
    let sees_columns = mentions(SEE_COLUMNS) || mentions(also_see_columns);
    let sees_positions = sees_columns || mentions(SEE_LINES) || has_raw_string(&code);
    let is_built_in = |name: &&str| name.starts_with("__") && name.ends_with("__");
    Digest {
        hash: if sees_positions {
            with_positions(text, roots)
        } else {
            Hash::of_bytes(&code)
        },
        sees_columns,
        has_macro_in_pragma: names_in_pragmas.iter().any(is_built_in)
            || macros
                .iter()
                .any(|definition| names_in_pragmas.contains(macro_name(definition))),
    }
}

fn with_positions(text: &[u8], roots: &Roots) -> Hash {
    let mut other_lines = Vec::with_capacity(text.len());
    let mut markers = Vec::new();
    for (line, kind) in lines(text) {
        match kind {
            Line::Marker(marker) => markers.push((
                other_lines.len(),
                marker.line,
                roots.portable(marker.file),
                marker.flags,
            )),
            _ => other_lines.extend_from_slice(line),
        }
    }
    Hash::of(&("with positions", Hash::of_bytes(&other_lines), markers))
}

/// Within a raw string, a blank line or one that looks like a marker is data.
fn has_raw_string(mut code: &[u8]) -> bool {
    while let Some(at) = find_bytes(code, b"R\"") {
        let prefix = code[..at].rsplit(|byte| !is_word_byte(byte)).next();
        if matches!(prefix, Some(b"" | b"L" | b"u" | b"U" | b"u8")) {
            return true;
        }
        code = &code[at + 2..];
    }
    false
}
