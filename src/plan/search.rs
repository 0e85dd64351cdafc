//! Finds the files that the manifest's patterns match.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Component, Path, PathBuf};

use super::{Configuration, VariableValues};
use crate::manifest::{Located, Pattern};
use crate::support::error::{Error, Result};
use crate::support::{files, limits, os};

/// Maps each matching file to its path below the base of the first pattern that matched it.
pub type Matches = BTreeMap<PathBuf, PathBuf>;

pub struct Search<'a> {
    root: &'a Path,
    config: &'a Configuration<'a>,
    /// The folders in which a new file could match, and the paths at which one would.
    pub watched: BTreeSet<PathBuf>,
    /// The extensions that a match could have, as far as they can be listed.
    pub extensions: BTreeSet<String>,
    pub variables: VariableValues,
}

/// Whether it is an error for a pattern to match nothing.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Required,
    Optional,
}

impl<'a> Search<'a> {
    pub fn new(root: &'a Path, config: &'a Configuration<'a>) -> Self {
        Self {
            root,
            config,
            watched: BTreeSet::new(),
            extensions: BTreeSet::new(),
            variables: VariableValues::default(),
        }
    }

    pub fn find(&mut self, patterns: &[Located<Pattern>], need: Need) -> Result<Matches> {
        let mut found = Matches::new();
        let mut excluded = Matches::new();
        for pattern in patterns {
            let matches = self
                .find_one(&pattern.value, need)
                .map_err(|error| pattern.blame(error))?;
            let destination = if pattern.value.excludes {
                &mut excluded
            } else {
                &mut found
            };
            for (path, below_base) in matches {
                destination.entry(path).or_insert(below_base);
            }
            limits::check(found.len(), limits::SOURCES, "sources")?;
        }
        found.retain(|path, _| !excluded.contains_key(path));
        Ok(found)
    }

    fn find_one(&mut self, pattern: &Pattern, need: Need) -> Result<Matches> {
        if !self.config.can_expand(&pattern.base) {
            // The configuration decides whether an unset variable is an error.
            if need == Need::Required {
                self.config.expand(&pattern.base, &mut self.variables)?;
            }
            return Ok(Matches::new());
        }
        let base = self.config.expand(&pattern.base, &mut self.variables)?;
        let base: PathBuf = Path::new(&base)
            .components()
            .filter(|part| *part != Component::CurDir)
            .collect();
        let folder: PathBuf = self.root.join(&base).components().collect();

        let mut walk = PatternWalk {
            pattern,
            open: Vec::new(),
            folders: Vec::new(),
            found: Vec::new(),
        };
        walk.visit(&folder, Path::new(""))?;
        let of_matches = walk
            .found
            .iter()
            .filter_map(|path| path.extension()?.to_str());
        let extensions = pattern.extensions().chain(of_matches);
        self.extensions.extend(extensions.map(str::to_owned));
        match pattern.literal_paths() {
            Some(paths) => self
                .watched
                .extend(paths.into_iter().map(|path| folder.join(path))),
            None => self.watched.extend(walk.folders),
        }
        if walk.found.is_empty() && need == Need::Required {
            let error = Error::input(format!("the pattern `{}` matches no file", pattern.text));
            let nearest = folder.ancestors().find(|each| each.is_dir());
            return Err(
                match nearest.filter(|each| files::entries(each).is_empty()) {
                    Some(empty) => error.note(format!("{} is empty", empty.display())).help(
                        "if it is a submodule, run `git submodule update --init --recursive`",
                    ),
                    None => error,
                },
            );
        }
        Ok(walk
            .found
            .into_iter()
            .map(|path| (base.join(&path), path))
            .collect())
    }
}

/// The search for one pattern in the folders below its base.
struct PatternWalk<'a> {
    pattern: &'a Pattern,
    /// The real paths of the folders that are being read, to detect a loop of links.
    open: Vec<PathBuf>,
    /// The folders that were searched, or that would have been if they existed.
    folders: Vec<PathBuf>,
    /// The matches, relative to the base.
    found: Vec<PathBuf>,
}

impl PatternWalk<'_> {
    fn visit(&mut self, folder: &Path, below_base: &Path) -> Result<()> {
        self.folders.push(folder.to_owned());
        let real = match os::real_path(folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            result => result?,
        };
        if self.open.contains(&real) {
            let message = format!(
                "{} is a symbolic link loop: it leads to {}",
                folder.display(),
                real.display()
            );
            return Err(Error::input(message)
                .help("remove the link, or narrow `sources` so that it is not searched"));
        }
        self.open.push(real);
        for entry in fs_err::read_dir(folder)? {
            let entry = entry?;
            let path = entry.path();
            let name = below_base.join(entry.file_name());
            let file_type = entry.file_type()?;
            if file_type.is_dir() || (file_type.is_symlink() && path.is_dir()) {
                if self.open.len() <= self.pattern.depth() && !is_hidden_or_a_cache(&path) {
                    self.visit(&path, &name)?;
                }
            } else if self.pattern.matches(&name) {
                check_name(&path)?;
                if !file_type.is_file() {
                    files::require_file(&path)?;
                }
                self.found.push(name);
                limits::check(self.found.len(), limits::SOURCES, "sources")?;
            }
        }
        self.open.pop();
        Ok(())
    }
}

/// Cargo tags its `target` folder as a cache.
fn is_hidden_or_a_cache(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default();
    name.as_encoded_bytes().starts_with(b".") || folder.join("CACHEDIR.TAG").exists()
}

/// File names appear in `cargo::` lines and depfiles, which cannot escape a line break or a
/// backslash.
fn check_name(path: &Path) -> Result<()> {
    let is_unsafe = |c: char| c.is_control() || (cfg!(unix) && c == '\\');
    if path.to_str().is_none_or(|text| text.contains(is_unsafe)) {
        let message =
            format!("the name {path:?} has a control character or a backslash, or is not UTF-8");
        return Err(Error::input(message).help("rename it"));
    }
    Ok(())
}
