//! Sorts the GPU sources that a crate has already into modules and a library.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{MAIN_SEPARATOR, Path, PathBuf};

use crate::job::includes::{self, Include};
use crate::support::{files, os, text};

/// The folder that a manifest with no `sources` searches.
pub const KERNELS: &str = "kernels";
const LAUNCHES: &[&str] = &["<<<", "LaunchKernel", "LaunchCooperativeKernel"];

/// Patterns for the manifest.
#[derive(Default)]
pub struct Adopted {
    pub modules: Vec<String>,
    pub library: Vec<String>,
    pub file_count: usize,
    /// The sources that other files include.
    pub parts: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
enum SourceKind {
    Module,
    Library,
    /// The source's text does not show its kind, as when all of its code comes from a header.
    Unclear,
    /// Another file includes this one, so it is not compiled by itself.
    Included,
}

pub fn find(root: &Path) -> Adopted {
    let mut texts = BTreeMap::new();
    read_below(root, Path::new(""), &mut BTreeSet::new(), &mut texts);
    let included = included_names(&texts);
    let mut by_pattern: BTreeMap<String, Vec<(&Path, SourceKind)>> = BTreeMap::new();
    for (path, text) in texts
        .iter()
        .filter(|(path, _)| has_extension(path, &["cu", "hip"]))
    {
        let is_included = included.iter().any(|name| path.ends_with(name));
        let kind = if is_included {
            SourceKind::Included
        } else {
            kind_of(text)
        };
        let extension = path.extension().unwrap_or_default().display();
        let pattern = format!("{}*.{extension}", literal(&path.with_file_name("")));
        by_pattern.entry(pattern).or_default().push((path, kind));
    }
    let mut adopted = Adopted::default();
    for (pattern, files) in by_pattern {
        adopted.add_folder(pattern, files);
    }
    adopted
}

impl Adopted {
    /// `pattern` matches all of `files`.
    fn add_folder(&mut self, pattern: String, mut files: Vec<(&Path, SourceKind)>) {
        let has = |wanted: SourceKind| files.iter().any(|(_, kind)| *kind == wanted);
        let parts = files
            .iter()
            .filter(|(_, kind)| *kind == SourceKind::Included);
        self.parts.extend(parts.map(|(path, _)| path.to_path_buf()));
        let usual = if has(SourceKind::Library) && !has(SourceKind::Module) {
            SourceKind::Library
        } else {
            SourceKind::Module
        };
        for (_, kind) in files
            .iter_mut()
            .filter(|(_, kind)| *kind == SourceKind::Unclear)
        {
            *kind = usual;
        }
        for (wanted, patterns) in [
            (SourceKind::Module, &mut self.modules),
            (SourceKind::Library, &mut self.library),
        ] {
            let (own, others): (Vec<&(&Path, SourceKind)>, Vec<_>) =
                files.iter().partition(|(_, kind)| *kind == wanted);
            self.file_count += own.len();
            if own.len() > others.len() {
                patterns.push(pattern.clone());
                patterns.extend(others.iter().map(|(path, _)| format!("!{}", literal(path))));
            } else {
                patterns.extend(own.iter().map(|(path, _)| literal(path)));
            }
        }
    }

    /// Whether a build will find something to compile. If every source is included by another, the
    /// manifest gets no `sources` key, and the default pattern finds those in `kernels/`.
    pub fn has_kernels(&self) -> bool {
        self.file_count > 0 || self.parts.iter().any(|path| path.starts_with(KERNELS))
    }

    /// Whether every source lies directly in `kernels/`.
    pub fn are_beside_the_header(&self) -> bool {
        let mut patterns = self.modules.iter().chain(&self.library);
        patterns.all(|pattern| {
            Path::new(pattern.trim_start_matches('!')).parent() == Some(Path::new(KERNELS))
        })
    }

    /// Whether the manifest's default finds the same files.
    pub fn are_the_default(&self) -> bool {
        let is_in_kernels = |pattern: &String| Path::new(pattern).starts_with(KERNELS);
        let are_plain_modules = self.library.is_empty() && self.parts.is_empty();
        self.file_count == 0 || (are_plain_modules && self.modules.iter().all(is_in_kernels))
    }
}

fn kind_of(source: &str) -> SourceKind {
    let lines = source
        .lines()
        .map(|line| line.split("//").next().unwrap_or(line));
    let code: String = lines.collect::<Vec<_>>().join("\n");
    let exports = code.split("extern \"C\"").skip(1);
    let heads: Vec<&str> = exports
        .filter_map(|rest| rest.split(['(', '{', ';']).next())
        .collect();
    let is_for_the_host = |head: &&str| !head.trim().is_empty() && !head.contains("__");
    if text::contains_any(&code, LAUNCHES) || heads.iter().any(is_for_the_host) {
        SourceKind::Library
    } else if heads.iter().any(|head| head.contains("__global__")) {
        SourceKind::Module
    } else {
        SourceKind::Unclear
    }
}

fn included_names(texts: &BTreeMap<PathBuf, String>) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for request in texts
        .values()
        .flat_map(|text| includes::requests(text.as_bytes()))
    {
        if let Include::Quoted(name) | Include::Angled(name) = request {
            names.insert(
                name.trim_start_matches("../")
                    .trim_start_matches("./")
                    .to_owned(),
            );
        }
    }
    names
}

/// Reads the sources and headers, but not those of a build's output or of another package. In
/// `kernels/` it reads all that a build would find, even in a submodule or behind a link.
fn read_below(
    root: &Path,
    folder: &Path,
    seen: &mut BTreeSet<PathBuf>,
    texts: &mut BTreeMap<PathBuf, String>,
) {
    if !os::real_path(root.join(folder)).is_ok_and(|real| seen.insert(real)) {
        return;
    }
    let mut entries = files::entries(&root.join(folder));
    // Each folder is read once. If `kernels` is a link to another, that is the name to use.
    entries.sort_by_key(|entry| (entry.file_name() != KERNELS, entry.file_name()));
    for entry in entries {
        let path = folder.join(entry.file_name());
        let is_in_kernels = path.starts_with(KERNELS);
        let has = |mark: &str| entry.path().join(mark).exists();
        let is_apart =
            has("CACHEDIR.TAG") || (!is_in_kernels && (has("Cargo.toml") || has(".git")));
        if is_apart
            || path == Path::new("target")
            || entry.file_name().as_encoded_bytes().starts_with(b".")
        {
            continue;
        }
        if entry.path().is_dir() && (is_in_kernels || !entry.path().is_symlink()) {
            read_below(root, &path, seen, texts);
        } else if has_extension(&path, &["cu", "hip", "cuh", "h", "hpp"])
            && entry.path().is_file()
            && let Ok(bytes) = fs_err::read(entry.path())
        {
            texts.insert(path, String::from_utf8_lossy(&bytes).into_owned());
        }
    }
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    extensions
        .iter()
        .any(|extension| path.extension() == Some(extension.as_ref()))
}

/// A pattern that matches just this path.
fn literal(path: &Path) -> String {
    glob::Pattern::escape(&path.to_string_lossy().replace(MAIN_SEPARATOR, "/"))
}
