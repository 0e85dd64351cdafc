//! Reads the lines of a preprocessor's output.

use std::collections::BTreeSet;

use crate::support::os::find_bytes;
use crate::support::text::identifiers;

pub enum Line<'a> {
    Blank,
    Marker(Marker<'a>),
    /// A `#define` or `#undef`, which `-dD` keeps. The field is the text after the directive's
    /// name.
    Macro(&'a str),
    /// The name in an `#include`, which `-dI` keeps.
    Include(&'a str),
    Pragma(&'a str),
    Code,
}

/// A line such as `# 12 "file" 1 3`, which says where the next line comes from.
#[derive(Clone, Copy)]
pub struct Marker<'a> {
    pub line: usize,
    pub file: &'a str,
    pub flags: &'a str,
}

impl Marker<'_> {
    /// Whether an included file starts here.
    pub fn enters(self) -> bool {
        self.flags.starts_with(" 1")
    }

    /// Whether an included file has ended, and the one that included it goes on.
    pub fn returns(self) -> bool {
        self.flags.starts_with(" 2")
    }

    pub fn is_system_header(self) -> bool {
        self.flags.contains('3')
    }

    /// Whether the marker names a file, as opposed to `<built-in>` or `<command line>`.
    pub fn is_real_file(self) -> bool {
        !self.file.starts_with('<')
    }
}

/// Each line, including its line break, with its kind.
pub fn lines(mut text: &[u8]) -> impl Iterator<Item = (&[u8], Line<'_>)> {
    std::iter::from_fn(move || {
        let end = find_bytes(text, b"\n").map_or(text.len(), |newline| newline + 1);
        let line = text.split_off(..end)?;
        let kind = match line {
            [] => return None,
            [b'#', ..] => str::from_utf8(line)
                .ok()
                .and_then(directive)
                .unwrap_or(Line::Code),
            [b'\n'] => Line::Blank,
            [.., b' ', _] if line.trim_ascii().is_empty() => Line::Blank,
            _ => Line::Code,
        };
        Some((line, kind))
    })
}

fn directive(line: &str) -> Option<Line<'_>> {
    let (word, rest) = line.trim_end().split_once(' ')?;
    Some(match word {
        "#define" | "#undef" => Line::Macro(rest),
        "#include" | "#include_next" => Line::Include(
            rest.strip_suffix(" /* clang -E -dI */")?
                .trim_matches(['<', '>', '"']),
        ),
        "#pragma" => Line::Pragma(rest),
        "#" => {
            let (number, rest) = rest.split_once(' ')?;
            let (file, flags) = rest.strip_prefix('"')?.rsplit_once('"')?;
            Line::Marker(Marker {
                line: number.parse().ok()?,
                file,
                flags,
            })
        }
        _ => return None,
    })
}

pub fn macro_name(definition: &str) -> &str {
    let name = definition
        .split_once(' ')
        .map_or(definition, |(name, _)| name);
    name.split_once('(').map_or(name, |(name, _)| name)
}

/// Returns `names`, and every name that their definitions lead to.
pub fn reachable_macros<'a>(
    mut names: BTreeSet<&'a str>,
    definitions: impl Iterator<Item = &'a str>,
) -> BTreeSet<&'a str> {
    let mut unreached: Vec<(&str, &str)> = definitions
        .map(|definition| (macro_name(definition), definition))
        .collect();
    loop {
        let reached: Vec<_> = unreached
            .extract_if(.., |(name, _)| names.contains(name))
            .collect();
        if reached.is_empty() {
            return names;
        }
        for (_, definition) in reached {
            names.extend(identifiers(definition));
        }
    }
}
