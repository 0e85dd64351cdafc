//! Parses a preprocessor's depfile and its printed search path.

use crate::support::text;

/// The prerequisites of a Makefile rule as gcc and clang write it, or `None` if there is no rule.
pub fn parse(text: &str) -> Option<Vec<String>> {
    // Compilers do not escape colons in paths. But only the colon after the target is followed by a
    // space or a line break.
    let (_, prerequisites) = text.split_once(": ").or_else(|| text.split_once(":\\"))?;
    let mut paths = Vec::new();
    let mut path = String::new();
    let mut chars = prerequisites.chars().peekable();
    while let Some(c) = chars.next() {
        match (c, chars.peek()) {
            ('\\', Some(' ' | '#')) | ('$', Some('$')) => path.extend(chars.next()),
            ('\\', Some('\n' | '\r')) => {}
            (' ' | '\t' | '\n' | '\r', _) => paths.push(std::mem::take(&mut path)),
            _ => path.push(c),
        }
    }
    paths.push(path);
    paths.retain(|path| !path.is_empty());
    Some(paths)
}

/// The folders that `-v` makes a preprocessor print.
#[derive(Debug, Default, PartialEq)]
pub struct SearchPath {
    pub folders: Vec<String>,
    /// The folders that would be searched if they existed.
    pub missing: Vec<String>,
}

/// Splits a preprocessor's output into its search path, if it printed one, and its diagnostics.
pub fn split_search_path(output: &str) -> (Option<SearchPath>, String) {
    const NOISE: &[&str] = &[
        "ignoring duplicate directory",
        "  as it is a non-system directory",
        "clang -cc1 version",
    ];
    let mut complete = None;
    let mut current = SearchPath::default();
    let mut is_in_list = false;
    let mut diagnostics = String::new();
    for line in output.lines() {
        if let Some(folder) = line.strip_prefix("ignoring nonexistent directory \"") {
            current
                .missing
                .push(folder.strip_suffix('"').unwrap_or(folder).to_owned());
        } else if line.starts_with("#include ") && line.ends_with("search starts here:") {
            is_in_list = true;
        } else if line == "End of search list." {
            complete = Some(std::mem::take(&mut current));
            is_in_list = false;
        } else if is_in_list {
            current
                .folders
                .push(line.strip_prefix(' ').unwrap_or(line).to_owned());
        } else if !text::starts_with_any(line, NOISE) {
            diagnostics.extend([line, "\n"]);
        }
    }
    (complete, diagnostics)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_undone() {
        let paths = parse("x: a\\ b.cu \\\n h\\#x.h d$$x.h \\\r\n c:d.h back\\slash.h\n").unwrap();
        assert_eq!(
            paths,
            ["a b.cu", "h#x.h", "d$x.h", "c:d.h", "back\\slash.h"]
        );
        assert_eq!(parse(""), None);
    }
}
