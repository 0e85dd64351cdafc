//! The names of the files in a folder and below it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Extensions of a crate's other files. No `__has_include` is expected to look for these.
const NO_HEADERS: &[&str] = &["gpub", "lock", "md", "orig", "rs", "toml"];

#[derive(Clone, Debug, PartialEq)]
pub struct FolderListing {
    pub of: Names,
    pub paths: BTreeSet<String>,
}

/// Which files a listing includes. Hidden files are never included.
#[derive(Clone, Debug, PartialEq)]
pub enum Names {
    /// Files with one of these extensions, which a pattern for sources could match.
    Sources(BTreeSet<String>),
    /// Any file that `__has_include(MACRO)` could find.
    Headers,
}

impl Names {
    pub fn sources<'a>(more_extensions: impl IntoIterator<Item = &'a str>) -> Self {
        let usual = ["cu", "hip", "c", "cc", "cpp", "cxx"];
        let all = usual.into_iter().chain(more_extensions);
        Self::Sources(all.map(str::to_owned).collect())
    }

    fn include(&self, name: &str) -> bool {
        let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
        match self {
            Self::Sources(extensions) => extensions.contains(extension),
            Self::Headers => !NO_HEADERS.contains(&extension),
        }
    }
}

impl FolderListing {
    /// Lists a folder as a pattern would search it: follows links, and skips cargo's `target`
    /// folder.
    pub fn take(folder: &Path, of: Names) -> Self {
        let mut listing = Self {
            of,
            paths: BTreeSet::new(),
        };
        listing.visit(folder, "", &mut Vec::new());
        listing
    }

    /// `open` holds the real paths of the parent folders, to detect a loop of links.
    fn visit(&mut self, folder: &Path, prefix: &str, open: &mut Vec<PathBuf>) {
        match folder.canonicalize() {
            Ok(real) if !open.contains(&real) => open.push(real),
            _ => return,
        }
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let path = entry.path();
            if name.starts_with('.') || name.contains('\n') || path.join("CACHEDIR.TAG").exists() {
                continue;
            }
            if path.is_dir() {
                self.visit(&path, &format!("{prefix}{name}/"), open);
            } else if self.of.include(&name) {
                self.paths.insert(format!("{prefix}{name}"));
            }
        }
        open.pop();
    }
}
