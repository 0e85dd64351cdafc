//! Splits a file or a variable of options into words, as the compiler that it is meant for would.

use std::path::Path;

use crate::support::error::{Error, Result};
use crate::support::files;

/// Unlike a shell, both kinds treat a backslash as an escape even inside quotes.
#[derive(Clone, Copy, PartialEq)]
pub enum Quoting {
    /// gcc and clang know both kinds of quotes.
    Gnu,
    /// nvcc knows only double quotes.
    Nvcc,
}

impl Quoting {
    pub fn split(self, text: &str) -> Vec<String> {
        let mut words = Vec::new();
        let mut word = String::new();
        let mut open_quote = None;
        let mut chars = text.chars();
        while let Some(c) = chars.next() {
            match (c, open_quote) {
                ('\\', _) if !cfg!(windows) => word.extend(chars.next()),
                (_, Some(quote)) if c == quote => open_quote = None,
                ('"', None) => open_quote = Some(c),
                ('\'', None) if self == Self::Gnu => open_quote = Some(c),
                (_, None) if c.is_ascii_whitespace() => words.push(std::mem::take(&mut word)),
                _ => word.push(c),
            }
        }
        words.push(word);
        words.retain(|word| !word.is_empty());
        words
    }
}

pub fn read(path: &Path) -> Result<String> {
    files::require_file(path).map_err(|error| Error::input(error.to_string()))?;
    let text = fs_err::read_to_string(path)?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// A configuration file of clang's also has comments and continued lines, and can name its folder.
pub fn split_configuration(text: &str, folder: &Path) -> Vec<String> {
    let mut words = Vec::new();
    for line in text.replace("\\\r\n", "").replace("\\\n", "").lines() {
        if !line.trim_start().starts_with('#') {
            words.extend(Quoting::Gnu.split(line));
        }
    }
    let folder = folder.to_string_lossy();
    words
        .iter()
        .map(|word| word.replace("<CFGDIR>", &folder))
        .collect()
}
