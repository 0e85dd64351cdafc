//! The names of the files in a folder and below it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// What a crate and its package hold beside kernels. No `__has_include` looks for these.
const NO_HEADERS: &[&str] = &["gpub", "lock", "md", "orig", "rs", "toml"];

#[derive(Clone, Debug, PartialEq)]
pub struct Listing {
    pub of: Names,
    pub paths: BTreeSet<String>,
}

/// Which files a listing has. It has no hidden ones.
#[derive(Clone, Debug, PartialEq)]
pub enum Names {
    /// Those that a pattern could take for sources, by their extensions.
    Sources(BTreeSet<String>),
    /// Those that a `__has_include` of a macro could find.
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

impl Listing {
    /// Like a pattern, it follows links and passes over cargo's `target` folder.
    pub fn take(folder: &Path, of: Names) -> Self {
        let mut listing = Self {
            of,
            paths: BTreeSet::new(),
        };
        listing.visit(folder, "", &mut Vec::new());
        listing
    }

    /// `open` has the real paths of the folders above, which catch a link that leads back up.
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
