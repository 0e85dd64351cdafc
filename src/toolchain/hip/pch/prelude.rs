//! Lets scans skip the wrapper: the header that clang includes before every HIP source.
//! Preprocessing it is most of a scan's work.
//!
//! The wrapper is preprocessed once. A scan then starts from the macros that the wrapper defined,
//! so the wrapper's include guard skips it. Only scans do this. Compilations read the real header.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::WRAPPER;
use crate::job::includes::{Directive, directives};
use crate::job::preprocessed::{Line, lines, macro_name};
use crate::job::{Action, Arg, Command, Prelude, Recipe, SourceUse, Step, StepOutput};
use crate::support::error::{Error, Result};
use crate::support::files;
use crate::support::os::find_bytes;
use crate::toolchain::hip::clang::{self, PREPROCESSED};

const SOURCE: &str = "empty.hip";
const FINAL_MACROS: &str = "macros.txt";

/// `command` lacks only a source, and `recipe` has no scan or step yet.
pub(super) fn new(command: Command, mut recipe: Recipe, package: PathBuf) -> Prelude {
    let command = command.arg(Arg::job_file(SOURCE));
    // A file of macros cannot restore `__COUNTER__`. So print it, to check that the wrapper has
    // left it at 0.
    recipe.files = vec![(SOURCE.to_owned(), "__COUNTER__\n".to_owned())];
    recipe.scans = vec![clang::scan(command.clone(), Vec::new())];
    // The scan's own list of definitions does not show what `#pragma pop_macro` restores.
    let list_macros = command
        .args(["-E", "-dM", "-Qunused-arguments"])
        .output(FINAL_MACROS);
    let write = Action::call("write the prelude", move |folder| {
        write_files(folder, &package)
    });
    recipe.steps = vec![Step {
        actions: vec![Action::Run(list_macros), write],
        sources: SourceUse::All,
        reads: Vec::new(),
        writes: vec![
            StepOutput::file(Prelude::TEXT),
            StepOutput::file(Prelude::MACROS),
        ],
    }];
    Prelude {
        recipe,
        flag: "-imacros",
        splice,
    }
}

fn write_files(folder: &Path, package: &Path) -> Result<()> {
    let text = fs_err::read(folder.join(PREPROCESSED))?;
    let final_macros = fs_err::read(folder.join(FINAL_MACROS))?;
    let Some(sections) = Sections::of(&text).filter(|sections| sections.leave_only_macros(package))
    else {
        return Err(Error::compiler(
            "the compiler's own header cannot be skipped",
        ));
    };
    files::write(
        folder.join(Prelude::TEXT),
        [sections.before, sections.wrapper].concat(),
    )?;
    files::write(
        folder.join(Prelude::MACROS),
        restore_macros(sections.wrapper, &final_macros),
    )?;
    Ok(())
}

/// A file that leaves each macro which `wrapper` touches as it is in `final_macros`.
fn restore_macros(wrapper: &[u8], final_macros: &[u8]) -> Vec<u8> {
    let final_lines = macro_lines(final_macros);
    let mut text = Vec::new();
    for name in macro_lines(wrapper).into_keys() {
        text.extend_from_slice(format!("#undef {name}\n").as_bytes());
        text.extend_from_slice(final_lines.get(name).copied().unwrap_or_default());
    }
    text
}

/// The last line that defines or undefines each macro.
fn macro_lines(text: &[u8]) -> BTreeMap<&str, &[u8]> {
    let mut found = BTreeMap::new();
    for (line, kind) in lines(text) {
        if let Line::Macro(definition) = kind {
            found.insert(macro_name(definition), line);
        }
    }
    found
}

/// Makes the text of a whole scan from the prelude's and from that of a scan which skipped it.
pub fn splice(prelude: &[u8], scanned: &[u8]) -> Option<Vec<u8>> {
    let sections = Sections::of(scanned)?;
    let was_skipped = code_of(sections.wrapper).is_empty();
    was_skipped.then(|| [sections.title, prelude, sections.after].concat())
}

/// A preprocessed text, cut around the wrapper.
struct Sections<'a> {
    /// The first line, which names the source.
    title: &'a [u8],
    before: &'a [u8],
    wrapper: &'a [u8],
    after: &'a [u8],
}

impl<'a> Sections<'a> {
    fn of(text: &'a [u8]) -> Option<Self> {
        let (title, text) = text.split_at(find_bytes(text, b"\n")? + 1);
        let mut position = 0;
        let mut start = 0;
        let mut depth = 0;
        for (line, kind) in lines(text) {
            if let Line::Marker(marker) = kind {
                match depth {
                    0 if marker.enters() && marker.file.ends_with(WRAPPER) => {
                        start = position;
                        depth = 1;
                    }
                    1 if marker.returns() => {
                        return Some(Self {
                            title,
                            before: &text[..start],
                            wrapper: &text[start..position],
                            after: &text[position..],
                        });
                    }
                    1.. if marker.enters() => depth += 1,
                    2.. if marker.returns() => depth -= 1,
                    _ => {}
                }
            }
            position += line.len();
        }
        None
    }

    /// Whether the wrapper is the only header here, and affects later text only through macros. A
    /// `#pragma once` would also affect it, in a way that macros cannot reproduce.
    fn leave_only_macros(&self, package: &Path) -> bool {
        let can_be_skipped =
            |file: &str| fs_err::read(package.join(file)).is_ok_and(|text| !has_pragma_once(&text));
        files_entered(self.before).is_empty()
            && files_entered(self.after).is_empty()
            && code_of(self.after).trim_ascii() == b"0"
            && files_entered(self.wrapper).into_iter().all(can_be_skipped)
    }
}

fn has_pragma_once(text: &[u8]) -> bool {
    // The search for the word spares most files the slower parse.
    find_bytes(text, b"once").is_some() && directives(text).iter().any(Directive::is_pragma_once)
}

fn files_entered(text: &[u8]) -> BTreeSet<&str> {
    let files = lines(text).filter_map(|(_, kind)| match kind {
        Line::Marker(marker) if marker.enters() && marker.is_real_file() => Some(marker.file),
        _ => None,
    });
    files.collect()
}

fn code_of(text: &[u8]) -> Vec<u8> {
    let mut code = Vec::new();
    for (line, kind) in lines(text) {
        if matches!(kind, Line::Code | Line::Pragma(_)) {
            code.extend_from_slice(line);
        }
    }
    code
}
