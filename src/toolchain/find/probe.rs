//! Runs probes, which are short runs of a compiler, and caches their results.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::environment;
use crate::cache::{Cache, Section};
use crate::exec::Scratch;
use crate::exec::process::{self, Exit};
use crate::job::Environment;
use crate::support;
use crate::support::env::Env;
use crate::support::error::{Error, Result};
use crate::support::files;
use crate::support::hash::Hash;
use crate::support::stamp::Stamps;

const TIME_LIMIT: Duration = Duration::from_secs(120);

pub struct Probe<'a> {
    pub env: &'a Env,
    pub environment: Environment,
    pub scratch: &'a Scratch,
    cache: Arc<Cache>,
    time_limit: Duration,
    compiler_files: RefCell<Stamps>,
}

/// A probe's result, and the files whose change would make it stale.
pub struct Probed<T> {
    pub value: T,
    pub depends_on: BTreeSet<PathBuf>,
}

impl<T> Probed<T> {
    pub fn new(value: T, depends_on: impl IntoIterator<Item = PathBuf>) -> Self {
        let depends_on = depends_on.into_iter().collect();
        Self { value, depends_on }
    }
}

impl<'a> Probe<'a> {
    pub fn new(
        env: &'a Env,
        scratch: &'a Scratch,
        cache: Arc<Cache>,
        time_limit: Duration,
    ) -> Self {
        Self {
            env,
            environment: environment::for_compilers(env),
            scratch,
            cache,
            time_limit: time_limit.min(TIME_LIMIT),
            compiler_files: RefCell::default(),
        }
    }

    /// The files and folders that the probes so far depend on.
    pub fn compiler_files(&self) -> Stamps {
        self.compiler_files.borrow().clone()
    }

    pub fn command(&self, program: &Path) -> Command {
        self.environment.process(program)
    }

    /// Runs a short command in a new folder that holds `files`, given by name and contents.
    pub(in crate::toolchain) fn run(
        &self,
        command: &mut Command,
        files: &[(&str, &str)],
    ) -> Result<Exit> {
        let folder = self.scratch.folder()?;
        for (name, contents) in files {
            files::write(folder.join(name), contents)?;
        }
        self.run_in(&folder, command)
    }

    pub fn run_in(&self, working_folder: &Path, command: &mut Command) -> Result<Exit> {
        let folder = self.scratch.folder()?;
        command.current_dir(working_folder).envs(folder.variables());
        let exit = process::run(command, &folder.join("log"), self.time_limit)?;
        if !exit.succeeded() {
            self.scratch.check_space()?;
        }
        Ok(exit)
    }

    /// Returns the cached result for `question` if the files that it depends on are unchanged.
    /// Otherwise calls `ask`.
    pub(in crate::toolchain) fn remember<T: Serialize + DeserializeOwned>(
        &self,
        question: &impl Serialize,
        ask: impl FnOnce() -> Result<Probed<T>>,
    ) -> Result<T> {
        // The loader's path decides which shared libraries a compiler is made of.
        let names = environment::LOCATING.iter().chain(&["LD_LIBRARY_PATH"]);
        let places: Vec<Option<&str>> = names.map(|name| self.env.get_unwatched(name)).collect();
        let key = Hash::of(&(question, places, self.environment.key()));
        let store = &self.cache.store;
        let (value, stamps) = match store.get::<(T, Stamps)>(Section::Local, key) {
            Some((value, stamps)) if stamps.first_changed().is_none() => (value, stamps),
            _ => {
                let start = support::now();
                let probed = ask()?;
                let stamps = Stamps::take(probed.depends_on);
                if stamps.settled_before(start) {
                    store
                        .put(Section::Local, key, &(&probed.value, &stamps))
                        .ok();
                }
                (probed.value, stamps)
            }
        };
        self.compiler_files.borrow_mut().merge(stamps);
        Ok(value)
    }

    /// One hash of the names and contents of files, wherever they lie.
    pub(in crate::toolchain) fn hash_files(&self, files: &BTreeSet<PathBuf>) -> Result<Hash> {
        const LARGE_BYTES: u64 = 8 << 20;
        let cache = &*self.cache;
        let is_large = |file: &&PathBuf| file.metadata().is_ok_and(|it| it.len() > LARGE_BYTES);
        let (large, small): (Vec<_>, Vec<_>) = files.iter().partition(is_large);
        // Most of a compiler is in a few large files, so those are hashed side by side.
        let mut hashes = vec![None; large.len()];
        std::thread::scope(|scope| {
            for (file, hash) in large.iter().zip(&mut hashes) {
                scope.spawn(|| *hash = cache.hash_of_shared_file(file));
            }
        });
        hashes.extend(small.iter().map(|file| cache.hashes.get(file)));
        let mut parts = BTreeSet::new();
        for (file, hash) in large.iter().chain(&small).zip(hashes) {
            let Some(hash) = hash else {
                return Err(Error::io(format!(
                    "cannot read {}, a part of the compiler",
                    file.display()
                )));
            };
            parts.insert((file.file_name().unwrap_or_default().to_string_lossy(), hash));
        }
        Ok(Hash::of(&parts))
    }
}
