//! Changes a user's text file, and keeps its byte-order mark, line ends and permissions.

use std::io;
use std::path::{Path, PathBuf};

use toml_edit::DocumentMut;

use crate::support::error::{Error, Result};
use crate::support::{files, os};

const BYTE_ORDER_MARK: char = '\u{feff}';

/// A file's new text, with Unix line ends.
pub struct Edit {
    pub path: PathBuf,
    pub text: String,
}

/// Reads a file's text in the form that an [`Edit`] has.
pub fn read(path: &Path) -> io::Result<String> {
    Ok(fs_err::read_to_string(path)?
        .trim_start_matches(BYTE_ORDER_MARK)
        .replace("\r\n", "\n"))
}

pub fn read_toml(path: &Path) -> Result<DocumentMut> {
    read(path)?
        .parse()
        .map_err(|error: toml_edit::TomlError| Error::input(error.to_string()))
}

impl Edit {
    pub fn changes_anything(&self) -> bool {
        !read(&self.path).is_ok_and(|old| old == self.text)
    }

    pub fn write(&self) -> io::Result<()> {
        // A link stays a link, since the file behind it is what gets replaced.
        let Ok(path) = os::real_path(&self.path) else {
            return files::write_atomically(&self.path, self.text.as_bytes());
        };
        let old = fs_err::read_to_string(&path)?;
        let permissions = fs_err::metadata(&path)?.permissions();
        let mut text = self.text.clone();
        if old.contains("\r\n") {
            text = text.replace('\n', "\r\n");
        }
        if old.starts_with(BYTE_ORDER_MARK) {
            text.insert(0, BYTE_ORDER_MARK);
        }
        files::write_atomically(&path, text.as_bytes())?;
        fs_err::set_permissions(&path, permissions)
    }
}
