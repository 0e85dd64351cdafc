//! Lists, sizes, tables and suggestions, as they appear in messages.

use std::fmt::Display;

pub fn strings<T: Display>(items: impl IntoIterator<Item = T>) -> Vec<String> {
    items.into_iter().map(|item| item.to_string()).collect()
}

/// Joins items as `a, b, c`.
pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    strings(items).join(", ")
}

/// Joins items as [`list`] does, but ends a long list in `and 12 more`.
pub fn short_list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 6;
    let items = strings(items);
    if items.len() <= SHOWN {
        return items.join(", ");
    }
    format!(
        "{} and {} more",
        items[..SHOWN].join(", "),
        items.len() - SHOWN
    )
}

/// Writes `1 image` or `2 images`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Writes `512 B` or `1.5 MiB`.
pub fn bytes(size: u64) -> String {
    for (unit, name) in [(1_u64 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")] {
        if size >= unit {
            return format!("{:.1} {name}", size as f64 / unit as f64);
        }
    }
    format!("{size} B")
}

/// Reads `8 MiB`, `1.5GB` or `4096`.
pub fn parse_bytes(text: &str) -> Option<u64> {
    let text = text.trim();
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number: f64 = text.strip_suffix(unit)?.parse().ok()?;
    let factor: u64 = match unit.trim().to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "kb" => 1_000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        "k" | "kib" => 1 << 10,
        "m" | "mib" => 1 << 20,
        "g" | "gib" => 1 << 30,
        _ => return None,
    };
    Some((number * factor as f64) as u64)
}

/// Whether `name` is a valid identifier in both C and Rust.
pub fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The words in source code that could be identifiers.
pub fn identifiers(code: &str) -> impl Iterator<Item = &str> {
    code.split(|c| !is_word_character(c))
        .filter(|word| word.starts_with(|c: char| !c.is_ascii_digit()))
}

/// Makes a path safe as an argument, so that it is not mistaken for a flag or a response file.
pub fn path_argument(path: &str) -> String {
    if path.starts_with(['-', '@', '=']) {
        format!("./{path}")
    } else {
        path.to_owned()
    }
}

/// Whether a character can be part of a name in C or Rust.
pub fn is_word_character(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// [`is_word_character`] for one byte of text that need not be UTF-8.
pub fn is_word_byte(byte: &u8) -> bool {
    byte.is_ascii() && is_word_character(char::from(*byte))
}

pub fn contains_any(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase))
}

pub fn starts_with_any(text: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| text.starts_with(prefix))
}

/// The known word that is fewest edits from `typed`, if it is near enough to be a typo.
pub fn nearest<T: Display>(typed: &str, known: impl IntoIterator<Item = T>) -> Option<String> {
    let typed = typed.get(..64).unwrap_or(typed).to_ascii_lowercase();
    let most_edits = (typed.len() / 3).max(1);
    strings(known)
        .into_iter()
        .min_by_key(|word| strsim::levenshtein(&typed, word))
        .filter(|word| strsim::levenshtein(&typed, word) <= most_edits)
}

/// Turns rows of cells into lines whose columns are aligned.
pub fn columns(rows: &[Vec<String>]) -> Vec<String> {
    let count = rows.iter().map(Vec::len).max().unwrap_or(0);
    let widths: Vec<usize> = (0..count)
        .map(|column| column_width(rows, column))
        .collect();
    let mut lines = Vec::new();
    for row in rows {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(&widths) {
            line += &format!("{cell:width$}  ");
        }
        lines.push(line.trim_end().to_owned());
    }
    lines
}

pub fn column_width(rows: &[Vec<String>], column: usize) -> usize {
    let cells = rows.iter().filter_map(|row| row.get(column));
    cells.map(|cell| cell.chars().count()).max().unwrap_or(0)
}
