//! Reads the directives of a source file as they are written, whether or not their branch is taken.

use crate::support::os::find_bytes;
use crate::support::text::is_word_character;

#[derive(Debug, PartialEq)]
pub struct Directive {
    /// The line on which the directive starts.
    pub line: usize,
    /// The directive's name, such as `include` or `if`. An empty name stands for the code between
    /// two directives.
    pub word: String,
    pub rest: String,
}

/// A file that a source may include or test for.
#[derive(Clone, Debug, PartialEq)]
pub enum Include {
    /// A name in quotes, which is looked for beside the file first.
    Quoted(String),
    Angled(String),
    /// An `#include` of a macro. The depfile lists the file that was found.
    Computed,
    /// A `__has_include` of a macro. There is no way to learn which name it tested.
    ComputedProbe,
    /// A file that inline assembly reads with `.include` or `.incbin`. No depfile lists it. If
    /// macros build the name, only a fragment is known.
    Assembly(String),
}

#[cfg(feature = "cli")]
impl Include {
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Quoted(name) | Self::Angled(name) | Self::Assembly(name) => Some(name),
            Self::Computed | Self::ComputedProbe => None,
        }
    }
}

impl Directive {
    /// Whether the directive's effect depends on the macros that it names.
    pub fn reads_macros(&self) -> bool {
        self.word.starts_with("if")
            || self.word.starts_with("elif")
            || self.include() == Some(Include::Computed)
    }

    pub fn is_pragma_once(&self) -> bool {
        self.word == "pragma" && self.rest == "once"
    }

    /// The absolute and `../` paths in a macro or a condition. A `__has_include` of a macro may
    /// test for one, and it would lie outside the include folders.
    fn outside_paths(&self) -> impl Iterator<Item = Include> {
        let may_probe = ["define", "if", "elif"].contains(&self.word.as_str());
        let strings = self.rest.split('"').skip(1).step_by(2);
        strings
            .filter(move |text| may_probe && (text.starts_with('/') || text.contains("../")))
            .filter(|text| {
                text.ends_with(char::is_alphanumeric)
                    && std::path::Path::new(text).extension().is_some()
            })
            .map(|text| Include::Quoted(text.to_owned()))
    }

    fn include(&self) -> Option<Include> {
        ["include", "include_next", "import", "embed"]
            .contains(&self.word.as_str())
            .then(|| request(&self.rest))
    }
}

/// Every file that a source may ask for.
pub fn requests(text: &[u8]) -> Vec<Include> {
    let directives = directives(text);
    let mut found: Vec<Include> = directives.iter().filter_map(Directive::include).collect();
    found.extend(directives.iter().flat_map(Directive::outside_paths));
    found.extend(probes(text));
    if find_bytes(text, b".inc").is_some() {
        for (_, line) in logical_lines(text) {
            found.extend(assembly_requests(&String::from_utf8_lossy(&line)));
        }
    }
    found
}

/// The files that a source may take as bytes, by `#embed` or `.incbin`, and not as text.
#[cfg(feature = "cli")]
pub fn embedded(text: &[u8]) -> Vec<Include> {
    let embeds = directives(text)
        .into_iter()
        .filter(|each| each.word == "embed");
    let mut found = requests(text);
    found.retain(|request| matches!(request, Include::Assembly(_)));
    found.extend(embeds.map(|each| request(&each.rest)));
    found
}

/// The files named by `__has_include` or `__has_embed`. No depfile lists one that was not found.
pub fn probes(mut text: &[u8]) -> Vec<Include> {
    const PREFIX: &[u8] = b"__has_";
    let mut found = Vec::new();
    while let Some(at) = find_bytes(text, PREFIX) {
        text = &text[at + PREFIX.len()..];
        let after = String::from_utf8_lossy(&text[..text.len().min(512)]);
        if let Some((word, argument)) = after.split_once('(')
            && ["include", "include_next", "embed"].contains(&word.trim_end())
        {
            found.push(match request(argument) {
                Include::Computed => Include::ComputedProbe,
                named => named,
            });
        }
    }
    found
}

fn assembly_requests(line: &str) -> Vec<Include> {
    let line = line
        .replace("\\n", " ")
        .replace("\\t", " ")
        .replace("\\\"", "\"");
    let mut found = Vec::new();
    for (at, word) in line
        .match_indices(".incbin")
        .chain(line.match_indices(".include"))
    {
        let is_member = line[..at].ends_with(is_word_character);
        if !is_member && let Some(rest) = line[at + word.len()..].trim_start().strip_prefix('"') {
            let name = rest.split('"').next().unwrap_or_default();
            found.push(Include::Assembly(name.to_owned()));
        }
    }
    found
}

fn request(text: &str) -> Include {
    let between = |open: char, close: char| {
        let (name, _) = text.trim_start().strip_prefix(open)?.split_once(close)?;
        Some(name.to_owned())
    };
    match (between('"', '"'), between('<', '>')) {
        (Some(name), _) => Include::Quoted(name),
        (None, Some(name)) => Include::Angled(name),
        (None, None) => Include::Computed,
    }
}

/// Whether including the file a second time does nothing.
pub fn has_guard(text: &[u8]) -> bool {
    let all = directives(text);
    match &all[..] {
        [first, ..] if first.is_pragma_once() => true,
        [first, second, ..] if first.word == "ifndef" && second.word == "define" => {
            let defines_its_guard = second.rest.split_whitespace().next() == Some(&first.rest);
            defines_its_guard && end_of_first_branch(&all) == Some(all.len() - 1)
        }
        _ => false,
    }
}

/// The position of the directive that ends the branch which the first one opens.
fn end_of_first_branch(directives: &[Directive]) -> Option<usize> {
    let mut depth = 0;
    for (position, Directive { word, .. }) in directives.iter().enumerate() {
        if word.starts_with("if") {
            depth += 1;
        } else if word == "endif" {
            depth -= 1;
        }
        if depth == 0 || (depth == 1 && word.starts_with("el")) {
            return Some(position);
        }
    }
    None
}

pub fn directives(text: &[u8]) -> Vec<Directive> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let mut found: Vec<Directive> = Vec::new();
    for (line, text) in logical_lines(text) {
        let text = String::from_utf8_lossy(&text);
        let follows_code = found.last().is_some_and(|last| last.word.is_empty());
        if let Some(directive) = text.trim().strip_prefix('#').map(str::trim_start) {
            let rest = directive.trim_start_matches(|c: char| c.is_ascii_alphabetic() || c == '_');
            let word = &directive[..directive.len() - rest.len()];
            found.push(Directive {
                line,
                word: word.to_owned(),
                rest: rest.trim().to_owned(),
            });
        } else if !text.trim().is_empty() && !follows_code {
            found.push(Directive {
                line,
                word: String::new(),
                rest: String::new(),
            });
        }
    }
    found
}

#[derive(Clone, Copy)]
enum Within {
    Code,
    Quotes(u8),
    LineComment,
    BlockComment,
}

/// Joins continued lines and removes comments. Each line has the number at which it starts.
fn logical_lines(mut text: &[u8]) -> Vec<(usize, Vec<u8>)> {
    let mut lines = Vec::new();
    let mut current = Vec::new();
    let mut first_number = 1;
    let mut number = 1;
    let mut within = Within::Code;
    loop {
        let consumed = match (within, text) {
            (_, []) => break,
            (_, [b'\\', b'\n', ..]) => 2,
            (_, [b'\\', b'\r', b'\n', ..]) => 3,
            (Within::BlockComment, [b'*', b'/', ..]) => {
                within = Within::Code;
                current.push(b' ');
                2
            }
            (Within::BlockComment, _) => 1,
            (_, [b'\n', ..]) => {
                lines.push((first_number, std::mem::take(&mut current)));
                first_number = number + 1;
                within = Within::Code;
                1
            }
            (Within::LineComment, _) => 1,
            (Within::Code, [b'/', b'/', ..]) => {
                within = Within::LineComment;
                2
            }
            (Within::Code, [b'/', b'*', ..]) => {
                within = Within::BlockComment;
                2
            }
            (Within::Quotes(_), [b'\\', escaped, ..]) => {
                current.extend([b'\\', *escaped]);
                2
            }
            (_, [byte, ..]) => {
                within = match (within, *byte) {
                    (Within::Code, b'"' | b'\'') => Within::Quotes(*byte),
                    (Within::Quotes(quote), _) if quote == *byte => Within::Code,
                    _ => within,
                };
                current.push(*byte);
                1
            }
        };
        if text[consumed - 1] == b'\n' {
            number += 1;
        }
        text = &text[consumed..];
    }
    lines.push((first_number, current));
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_are_found_however_they_are_written() {
        let text = "\u{feff}# include \"a.h\" // <no.h>\r\n/* #include <no.h>\n */ #include \\\n <b/c.h>\n\
                    char *s = \"/*\";\n#if __has_include ( \"d.h\" )\n#include NAME\n";
        let quoted = |name: &str| Include::Quoted(name.into());
        assert_eq!(
            requests(text.as_bytes()),
            [
                quoted("a.h"),
                Include::Angled("b/c.h".into()),
                Include::Computed,
                quoted("d.h")
            ]
        );
    }

    #[test]
    fn a_path_in_a_macro_is_a_request_if_it_leaves_the_searched_folders() {
        let text = "#define A \"../a.h\"\n#if HAS(\"/b.h\") || HAS(\"c.h\")\n#define SLASH \"/\"\n";
        assert_eq!(
            requests(text.as_bytes()),
            ["../a.h", "/b.h"].map(|name| Include::Quoted(name.into()))
        );
    }

    #[test]
    fn assembly_names_files_but_members_and_comments_do_not() {
        let text = r#"asm("a:\n\t.incbin \"a.bin\"\n"); // .incbin "no"
            x.include("no"); puts("path.include"); asm(R"(.include "b.s")");
            asm(".incbin \"" NAME "\"");"#;
        let names = ["a.bin", "b.s", ""].map(|name| Include::Assembly(name.into()));
        assert_eq!(requests(text.as_bytes()), names);
    }

    #[test]
    fn a_guard_must_enclose_the_whole_file() {
        for (text, guarded) in [
            (
                "/* c */\n#ifndef A\n#define A 1\n#if B\n#else\n#endif\nint x;\n#endif // A\n",
                true,
            ),
            ("#pragma once\nint x;", true),
            ("#ifndef A\n#define A\n#endif\nint x;\n", false),
            ("#ifndef A\n#define A\n#else\nint x;\n#endif\n", false),
            ("#ifndef A\n#define B\n#endif\n", false),
        ] {
            assert_eq!(has_guard(text.as_bytes()), guarded, "{text}");
        }
    }
}
