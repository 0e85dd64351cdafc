//! Repeats the preprocessor's search for headers, and notes each place where it finds none.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use super::inputs::{Inputs, State};
use crate::job::Roots;
use crate::support::os;

pub struct HeaderSearch<'a> {
    package: &'a Path,
    pub roots: &'a Roots,
    folders: &'a [String],
    /// The files that the preprocessor has read.
    read: &'a [String],
    /// gcc resolves the links in a system header's path, but prints its search path as given.
    real_folders: Vec<Option<String>>,
    exists: HashMap<String, bool>,
    /// The files that were found, and the folders that led to a file by a link.
    pub found: BTreeSet<String>,
}

impl<'a> HeaderSearch<'a> {
    pub fn new(
        package: &'a Path,
        roots: &'a Roots,
        folders: &'a [String],
        read: &'a [String],
    ) -> Self {
        let real = |folder: &String| {
            os::real_path(package.join(folder))
                .ok()?
                .into_os_string()
                .into_string()
                .ok()
        };
        Self {
            package,
            roots,
            folders,
            read,
            real_folders: folders.iter().map(real).collect(),
            exists: HashMap::new(),
            found: BTreeSet::new(),
        }
    }

    /// Looks in `first`, and then along the search path, up to the first folder that has `name`.
    pub fn follow(
        &mut self,
        first: Option<&str>,
        name: &str,
        inputs: &mut Inputs,
    ) -> Option<String> {
        if name.is_empty() {
            return None;
        }
        for folder in first
            .into_iter()
            .chain(self.folders.iter().map(String::as_str))
        {
            if let Some(found) = self.look_in(folder, name, inputs) {
                inputs
                    .entry(self.roots.portable(&found))
                    .or_insert(State::Present);
                self.found.insert(found.clone());
                return Some(found);
            }
        }
        None
    }

    /// However a file was asked for, one of its name in an earlier folder would take its place.
    pub fn note_shadows(&mut self, file: &str, inputs: &mut Inputs) {
        for (position, name) in self.names_of(file) {
            for earlier in &self.folders[..position] {
                self.look_in(earlier, name, inputs);
            }
        }
    }

    /// An `#include` of a macro may have led to any file that was read, and looks in the including
    /// file's `folder` first.
    pub fn note_shadows_in(&mut self, folder: &str, inputs: &mut Inputs) {
        for file in self.read {
            for (_, name) in self.names_of(file) {
                self.look_in(folder, name, inputs);
            }
        }
    }

    /// The position of each folder of the search path that holds `file`, with its name there.
    fn names_of<'f>(&mut self, file: &'f str) -> Vec<(usize, &'f str)> {
        let below = |folder: &String| {
            let folder = if folder == "." {
                ""
            } else {
                folder.trim_start_matches("./")
            };
            let name = Path::new(file).strip_prefix(folder).ok()?;
            name.to_str().filter(|_| name.is_relative())
        };
        let mut names = Vec::new();
        for (position, folder) in self.folders.iter().enumerate() {
            if let Some(name) = below(folder) {
                names.push((position, name));
            } else if let Some(name) = self.real_folders[position].as_ref().and_then(below) {
                self.found.insert(folder.clone());
                names.push((position, name));
            }
        }
        names
    }

    /// Returns the path if it exists. If not, its first missing part is noted, which stands for all
    /// that could be below it.
    fn look_in(&mut self, folder: &str, name: &str, inputs: &mut Inputs) -> Option<String> {
        let mut path = match folder.trim_start_matches("./") {
            _ if name.starts_with('/') => "/".to_owned(),
            "." => String::new(),
            folder => folder.to_owned(),
        };
        for part in name.split('/').filter(|part| !part.is_empty()) {
            if !path.is_empty() && !path.ends_with('/') {
                path.push('/');
            }
            path.push_str(part);
            if !self.exists(&path) {
                inputs.insert(self.roots.portable(&path), State::Absent);
                return None;
            }
        }
        Some(path)
    }

    fn exists(&mut self, path: &str) -> bool {
        if let Some(known) = self.exists.get(path) {
            return *known;
        }
        let exists = self.package.join(path).exists();
        self.exists.insert(path.to_owned(), exists);
        exists
    }
}
