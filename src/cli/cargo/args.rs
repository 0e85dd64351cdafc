//! Turns our options back into cargo's arguments.

use std::ffi::{OsStr, OsString};

use crate::cli::args::{CargoOptions, Selection};

#[derive(Clone, Default)]
pub struct CargoArgs(pub Vec<OsString>);

impl CargoArgs {
    /// The options that every cargo command takes.
    pub fn for_any_command(options: &CargoOptions) -> Self {
        Self::default()
            .flag("--locked", options.locked)
            .flag("--offline", options.offline)
            .flag("--frozen", options.frozen)
            .option("--config", &options.config)
    }

    pub fn for_building(options: &CargoOptions) -> Self {
        Self::for_any_command(options)
            .option("--manifest-path", &options.manifest.manifest_path)
            .option("--package", &options.packages.package)
            .flag("--workspace", options.packages.workspace)
            .option("--exclude", &options.packages.exclude)
            .option("--features", &options.features.features)
            .flag("--all-features", options.features.all_features)
            .flag(
                "--no-default-features",
                options.features.no_default_features,
            )
            .flag("--release", options.release)
            .option("--profile", &options.profile)
            .option("--target", &options.target)
            .option("--target-dir", &options.target_dir)
            .option("--jobs", options.jobs.map(|jobs| jobs.to_string()))
    }

    pub fn selecting(self, selection: &Selection) -> Self {
        self.flag("--lib", selection.lib)
            .flag("--bins", selection.bins)
            .flag("--examples", selection.examples)
            .flag("--tests", selection.tests)
            .flag("--benches", selection.benches)
            .flag("--all-targets", selection.all_targets)
            .option("--bin", &selection.bin)
            .option("--example", &selection.example)
            .option("--test", &selection.test)
            .option("--bench", &selection.bench)
    }

    pub fn words(mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.0
            .extend(words.into_iter().map(|word| word.as_ref().to_owned()));
        self
    }

    /// Removes an option and its value.
    pub fn without(mut self, name: &str) -> Self {
        if let Some(position) = self.0.iter().position(|word| word == name) {
            self.0.drain(position..position + 2);
        }
        self
    }

    pub fn flag(self, name: &str, is_set: bool) -> Self {
        if is_set { self.words([name]) } else { self }
    }

    /// Adds the option once for each value.
    pub fn option(
        mut self,
        name: &str,
        values: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Self {
        for value in values {
            self.0.extend([name.into(), value.as_ref().to_owned()]);
        }
        self
    }
}
