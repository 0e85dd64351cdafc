//! Decides which of a source's headers can be precompiled without changing a byte of the output.
//!
//! A PCH acts as if its headers were included before the source. That is the same as including
//! them where the source does only if:
//!
//! - no code or pragma of the user's comes before them;
//! - they mention no macro that the user defined before them;
//! - they define no macro that the user tested before them;
//! - they include no file of the user's, since clang miscompiles some of those from a PCH;
//! - and each has a guard, so that the source's own `#include` then does nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow::{self, Break, Continue};
use std::path::Path;

use super::WRAPPER;
use crate::job::includes::{directives, has_guard};
use crate::job::preprocessed::{Line, Marker, lines, macro_name, reachable_macros};
use crate::job::{Header, Roots};
use crate::support::os::find_bytes;
use crate::support::text::{identifiers, is_word_byte};

/// Each of the user's macros costs a search through the headers.
const MAX_USER_MACROS: usize = 64;
/// The folders whose headers have been tested to give the same bytes from a PCH.
const KNOWN_FOLDERS: &[&str] = &["hip", "rocprim", "hipcub"];

/// `text` comes from `-E -dD -dI`. It is read up to the first thing that breaks a condition.
pub fn headers(text: &[u8], roots: &Roots, package: &Path) -> Vec<Header> {
    let mut walk = HeaderWalk {
        roots,
        package,
        accepted: Vec::new(),
        code_bytes: 0,
        last_included: "",
        open_files: Vec::new(),
        line: 0,
        read_until: BTreeMap::new(),
        user_macros: Vec::new(),
        definitions: Vec::new(),
    };
    let mut lines = lines(text);
    while let Some((_, line)) = lines.next() {
        let flow = match line {
            Line::Marker(marker)
                if marker.enters() && marker.is_system_header() && marker.is_real_file() =>
            {
                walk.toolchain_header(marker, &mut lines)
            }
            _ => walk.user_line(line),
        };
        if flow.is_break() {
            break;
        }
    }
    walk.accepted
}

struct HeaderWalk<'a> {
    roots: &'a Roots,
    package: &'a Path,
    accepted: Vec<Header>,
    /// How much code the toolchain's headers have had so far.
    code_bytes: usize,
    /// The name in the last `#include`.
    last_included: &'a str,
    /// The user's files that are being read, with the innermost last.
    open_files: Vec<&'a str>,
    /// The current line of the innermost of those.
    line: usize,
    /// The line up to which each of the user's files has been read.
    read_until: BTreeMap<&'a str, usize>,
    /// The names that the user's files have defined or undefined.
    user_macros: Vec<&'a str>,
    /// Every definition so far, the toolchain's and the user's.
    definitions: Vec<&'a str>,
}

/// A toolchain header that a file of the user's includes.
struct Inclusion<'a> {
    name: &'a str,
    /// The header itself, and then all that it includes.
    files: Vec<&'a str>,
    definitions: Vec<&'a str>,
    code_bytes: usize,
}

impl<'a> HeaderWalk<'a> {
    fn user_line(&mut self, line: Line<'a>) -> ControlFlow<()> {
        match line {
            Line::Code | Line::Pragma(_) => return Break(()),
            Line::Marker(marker) => return self.user_marker(marker),
            Line::Macro(definition) => {
                self.definitions.push(definition);
                // The command line's macros come before the wrapper, as they do in a PCH.
                if !self.accepted.is_empty() {
                    self.user_macros.push(macro_name(definition));
                }
            }
            Line::Include(name) => {
                self.last_included = name;
                self.note_position();
            }
            Line::Blank => {}
        }
        self.line += 1;
        Continue(())
    }

    fn user_marker(&mut self, marker: Marker<'a>) -> ControlFlow<()> {
        if marker.returns() {
            if let Some(finished) = self.open_files.pop() {
                self.read_until.insert(finished, usize::MAX);
            }
        } else if marker.enters() || self.open_files.is_empty() {
            self.open_files.push(marker.file);
        }
        self.line = marker.line;
        // After a `#line` that names another file, the numbers are useless.
        if self.open_files.last() == Some(&marker.file) {
            Continue(())
        } else {
            Break(())
        }
    }

    fn note_position(&mut self) {
        if let Some(file) = self.open_files.last() {
            let read_until = self.read_until.entry(file).or_default();
            *read_until = self.line.max(*read_until);
        }
    }

    /// Reads the header that starts at `start` to its end, and accepts it if it can be precompiled.
    fn toolchain_header(
        &mut self,
        start: Marker<'a>,
        lines: &mut impl Iterator<Item = (&'a [u8], Line<'a>)>,
    ) -> ControlFlow<()> {
        self.note_position();
        let Some(header) = self.read_inclusion(start, lines) else {
            return Break(());
        };
        if !self.is_a_repeat(&header) {
            let name = match self.accepted.is_empty() {
                true if header.name == WRAPPER => None,
                false if self.can_be_hoisted(&header) == Some(true) => Some(header.name.to_owned()),
                _ => return Break(()),
            };
            self.code_bytes += header.code_bytes;
            self.accepted.push(Header {
                name,
                total_bytes: self.code_bytes,
            });
        }
        self.definitions.extend(header.definitions);
        Continue(())
    }

    /// Returns `None` if the header leads to a file of the user's, or has no end.
    fn read_inclusion(
        &mut self,
        start: Marker<'a>,
        lines: &mut impl Iterator<Item = (&'a [u8], Line<'a>)>,
    ) -> Option<Inclusion<'a>> {
        let mut header = Inclusion {
            name: self.last_included,
            files: vec![start.file],
            definitions: Vec::new(),
            code_bytes: 0,
        };
        let mut depth = 1;
        while depth > 0 {
            match lines.next()? {
                (_, Line::Marker(marker)) if marker.enters() => {
                    header.files.push(marker.file);
                    depth += 1;
                }
                (_, Line::Marker(marker)) if marker.returns() => {
                    self.line = marker.line;
                    depth -= 1;
                }
                (_, Line::Macro(definition)) => header.definitions.push(definition),
                (text, Line::Code) => header.code_bytes += text.len(),
                _ => {}
            }
        }
        let is_toolchain = |file: &&str| self.roots.is_toolchain(&self.roots.portable(file));
        header.files.iter().all(is_toolchain).then_some(header)
    }

    /// Whether a header does nothing here, and so would do nothing after any later header.
    fn is_a_repeat(&self, header: &Inclusion<'a>) -> bool {
        if self.accepted.is_empty() || header.code_bytes > 0 {
            return false;
        }
        if header.name == "stddef.h" {
            // `stddef.h` has no guard and redefines its macros, but the C standard says that
            // including it again has no effect.
            let known: BTreeSet<&str> = self.definitions.iter().copied().map(macro_name).collect();
            let mut names = header.definitions.iter().copied().map(macro_name);
            return self.user_macros.is_empty() && names.all(|name| known.contains(name));
        }
        header.definitions.is_empty()
            && self
                .read(header.files[0])
                .is_some_and(|text| has_guard(&text))
    }

    /// Returns `None` if a file cannot be read.
    fn can_be_hoisted(&self, header: &Inclusion<'a>) -> Option<bool> {
        let is_known = header
            .name
            .split_once('/')
            .is_none_or(|(folder, _)| KNOWN_FOLDERS.contains(&folder));
        Some(
            is_known
                && has_guard(&self.read(header.files[0])?)
                && !self.may_use_a_user_macro(header)?
                && !self.defines_a_tested_macro(header)?,
        )
    }

    fn may_use_a_user_macro(&self, header: &Inclusion<'a>) -> Option<bool> {
        if self.user_macros.is_empty() {
            return Some(false);
        }
        if self.user_macros.len() > MAX_USER_MACROS {
            return Some(true);
        }
        // The header can also reach a name through one of the toolchain's earlier macros.
        let mut toolchains = self.definitions.clone();
        toolchains.retain(|definition| !self.user_macros.contains(&macro_name(definition)));
        let mut text = toolchains.join("\n").into_bytes();
        for file in BTreeSet::from_iter(&header.files) {
            text.extend_from_slice(&self.read(file)?);
        }
        Some(self.user_macros.iter().any(|name| has_word(&text, name)))
    }

    fn defines_a_tested_macro(&self, header: &Inclusion<'a>) -> Option<bool> {
        let mut conditions = String::new();
        for (file, last_line) in self
            .read_until
            .iter()
            .filter(|(file, _)| !file.starts_with('<'))
        {
            for directive in directives(&self.read(file)?) {
                if directive.line <= *last_line && directive.reads_macros() {
                    conditions.extend([&directive.rest, " "]);
                }
            }
        }
        let tested = reachable_macros(
            identifiers(&conditions).collect(),
            self.definitions.iter().copied(),
        );
        let mut defined = header.definitions.iter().copied().map(macro_name);
        // Any header may increment `__COUNTER__`, so a test of it counts too.
        Some(tested.contains("__COUNTER__") || defined.any(|name| tested.contains(name)))
    }

    fn read(&self, file: &str) -> Option<Vec<u8>> {
        fs_err::read(self.package.join(file)).ok()
    }
}

fn has_word(mut text: &[u8], word: &str) -> bool {
    while let Some(at) = find_bytes(text, word.as_bytes()) {
        let neighbours = [text[..at].last(), text.get(at + word.len())];
        if !neighbours.into_iter().flatten().any(is_word_byte) {
            return true;
        }
        text = &text[at + word.len()..];
    }
    false
}
