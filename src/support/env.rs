//! A snapshot of the environment. [`Env`] records which variables were read, so that a build script
//! can tell cargo to watch exactly those.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

pub use gpu_prebuilt::internal::means_off;

use super::{lock, os};

#[derive(Debug, Default)]
pub struct Env {
    variables: BTreeMap<String, String>,
    consulted: Mutex<BTreeSet<String>>,
    programs: Mutex<FoundPrograms>,
}

/// Each bare name that was looked for on `PATH`, and where it was found.
pub type FoundPrograms = BTreeMap<String, Option<PathBuf>>;

impl Env {
    #[allow(
        clippy::disallowed_methods,
        reason = "all other code reads variables through `Env`"
    )]
    pub fn capture() -> Self {
        let mut env = Self::default();
        for (name, value) in std::env::vars_os() {
            env.set(&name.to_string_lossy(), value.to_string_lossy());
        }
        env
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.variables.insert(key(name), value.into());
    }

    /// Reads a variable that the result depends on. An empty one counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.get_even_empty(name).filter(|value| !value.is_empty())
    }

    pub fn get_even_empty(&self, name: &str) -> Option<&str> {
        lock(&self.consulted).insert(name.to_owned());
        self.variables.get(&key(name)).map(String::as_str)
    }

    /// Reads a variable whose change is no reason to run a build script again, such as `PATH`.
    pub fn get_unwatched(&self, name: &str) -> Option<&str> {
        let value = self.variables.get(&key(name)).map(String::as_str);
        value.filter(|value| !value.is_empty())
    }

    /// Whether a variable is set to something other than `0`, `false`, `no` or `off`.
    pub fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| !means_off(value))
    }

    /// The words of a variable that holds flags.
    pub fn words(&self, name: &str) -> Vec<String> {
        self.get(name)
            .unwrap_or_default()
            .split_whitespace()
            .map(str::to_owned)
            .collect()
    }

    /// Every variable. This does not record any of them as read.
    pub fn all(&self) -> impl Iterator<Item = (&str, &str)> {
        self.variables
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn consulted(&self) -> BTreeSet<String> {
        lock(&self.consulted).clone()
    }

    pub fn found_programs(&self) -> FoundPrograms {
        lock(&self.programs).clone()
    }

    /// The absolute folders in a variable such as `PATH`.
    pub fn folders(&self, name: &str) -> Vec<PathBuf> {
        std::env::split_paths(self.get_unwatched(name).unwrap_or_default())
            .filter(|folder| folder.is_absolute())
            .collect()
    }

    /// Finds a program by its path, or by a bare name on `PATH`.
    pub fn find_program(&self, name: &str) -> Option<PathBuf> {
        match Path::new(name).components().count() {
            1 => {
                let folders = self.folders("PATH");
                let found = folders.iter().find_map(|folder| program_in(folder, name));
                lock(&self.programs).insert(name.to_owned(), found.clone());
                found
            }
            _ => Some(self.absolute(name)).filter(|path| is_program(path)),
        }
    }

    /// Resolves a path from a variable against the folder in which the user typed the command.
    pub fn absolute(&self, path: &str) -> PathBuf {
        // Cargo runs a build script in the package's folder, but leaves `PWD` as it was.
        let is_build_script = self.get_unwatched("NUM_JOBS").is_some();
        match self.get_unwatched("PWD") {
            Some(folder) if is_build_script => Path::new(folder).join(path),
            _ => std::path::absolute(path).unwrap_or_else(|_| path.into()),
        }
    }

    /// The first of these folders whose variable is set. Each place is a variable's name and a path
    /// below its value.
    pub fn user_folder(&self, places: &[(&str, &str)]) -> Option<PathBuf> {
        places
            .iter()
            .filter_map(|(name, below)| Some(Path::new(self.get_unwatched(name)?).join(below)))
            .find(|folder| folder.is_absolute())
    }

    /// A fixed system path, such as `/opt/rocm`. Tests redirect these paths into a folder of their
    /// own.
    pub fn system_path(&self, path: &str) -> PathBuf {
        let root = self.get_unwatched("__GPU_BUILD_TEST_ROOT").unwrap_or("/");
        Path::new(root).join(path.trim_start_matches('/'))
    }

    #[cfg(test)]
    pub fn of(variables: &[(&str, &str)]) -> Self {
        let mut env = Self::default();
        for (name, value) in variables {
            env.set(name, *value);
        }
        env
    }
}

/// Windows ignores the case of names.
fn key(name: &str) -> String {
    if cfg!(windows) {
        name.to_ascii_uppercase()
    } else {
        name.to_owned()
    }
}

/// The program `name` in `folder`, if it is there.
pub fn program_in(folder: &Path, name: &str) -> Option<PathBuf> {
    let with_suffix = format!("{name}{}", std::env::consts::EXE_SUFFIX);
    [folder.join(with_suffix), folder.join(name)]
        .into_iter()
        .find(|path| is_program(path))
}

fn is_program(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|metadata| metadata.is_file() && os::is_executable(&metadata))
}
