//! The one pipeline: from a planned package, to jobs, to a bundle and archives.
//!
//! The subcommand, an xtask and a build script all come through [`run`].

mod bindings;
mod bundle;
pub mod cfgs;
pub mod codegen;
mod compile;
mod diagnostics;
mod entry_points;
pub mod handover;
mod jobs;
mod library;
mod machine;
mod outputs;
mod package;
pub mod prebuilt;
mod session;
mod surroundings;
mod watched;

use std::collections::BTreeSet;
use std::path::PathBuf;

use gpu_prebuilt::internal::{Stub, stub_warning};

pub use self::machine::ThisMachine;
pub use self::outputs::{BuiltLibrary, Container, Outputs};
pub use self::package::PlannedPackage;
use self::prebuilt::Fit;
pub use self::session::Session;
pub use self::watched::{Dependencies, Watched};
use crate::image::gpub::{BundleFile, Level};
use crate::job::{JobId, Jobs};
use crate::support::env::Env;
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;
use crate::support::stamp::Stamps;

/// How to build, as opposed to what.
#[derive(Clone, Default)]
pub struct Options {
    pub jobs: usize,
    pub jobserver: Option<jobserver::Client>,
    pub keep_going: bool,
    pub compression: Level,
    pub shard: Option<Shard>,
    /// Whether the result must be the same on every machine, so that no backend is optional.
    pub is_release: bool,
    /// Whether each module is also put into its vendors' own containers.
    pub containers: bool,
    /// Whether the libraries are also gathered with all that they link, for a prebuilt file.
    pub portable_libraries: bool,
    /// Whether the manifest's prebuilt file stands in for a build, as far as it is fresh.
    pub use_prebuilt: bool,
    /// Whether only the modules' signatures are wanted, to write the bindings from.
    pub only_signatures: bool,
    /// Whether only the front end runs, and the outputs are those of a stub.
    pub only_check: bool,
    /// Where the cache lies if the user's cache folder cannot be written.
    pub fallback_cache: Option<PathBuf>,
}

/// Share `index` of `count`, counted from 1.
#[derive(Clone, Copy, Debug)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

/// The outputs of a check that is not run, or has failed.
pub fn without_checking(package: &PlannedPackage<'_>, options: &Options) -> Result<Outputs> {
    Outputs::of_stub(&package.plan, options)
}

/// Whether the same Rust API is wanted with no images and no compiler.
pub fn wants_stub(env: &Env) -> bool {
    stub(env).is_some()
}

fn stub(env: &Env) -> Option<Stub> {
    Stub::wanted(|name| env.get(name).map(str::to_owned))
}

/// Whether the subcommand has been given `--quick`.
pub fn wants_quick(env: &Env) -> bool {
    env.is_on(handover::QUICK_VARIABLE)
}

/// Builds packages in one pool of jobs, with no prebuilt file. Unless the options say to keep going,
/// the first failure is that of all.
pub fn run_all(
    packages: &mut [&mut PlannedPackage<'_>],
    options: &Options,
    reporter: &mut dyn Reporter,
) -> Result<Vec<Result<Outputs>>> {
    if packages
        .iter()
        .any(|package| wants_stub(package.config.env))
    {
        return Ok(packages
            .iter_mut()
            .map(|package| run(package, options, reporter))
            .collect());
    }
    compile::all(packages, None, options, reporter)
}

/// Builds a package. A shard's outputs are empty, since its work is in the cache.
pub fn run(
    package: &mut PlannedPackage<'_>,
    options: &Options,
    reporter: &mut dyn Reporter,
) -> Result<Outputs> {
    if let Some(stub) = stub(package.config.env) {
        if let Some(refusal) = stub.refusal(package.config.env.get_unwatched("PROFILE")) {
            return Err(Error::input(refusal));
        }
        if let Some(warning) = stub.warning(&package.plan.package) {
            reporter.warn(warning);
        }
        for library in &package.plan.libraries {
            reporter.warn(stub_warning(&library.name, &package.plan.package));
        }
        return Outputs::of_stub(&package.plan, options);
    }
    let plan = &package.plan;
    let mut checked_files = Stamps::take(plan.bindings.iter().map(|file| plan.root.join(file)));
    let mut listed_folders = BTreeSet::new();
    let mut fit = None;
    if options.use_prebuilt {
        fit = prebuilt::fit(package, &mut checked_files, &mut listed_folders, reporter);
    }
    let unusable = |why: String| format!("the prebuilt bundle cannot be used: {why}");
    let mut outputs = match fit {
        Some(Fit::Whole(file)) => Outputs::of_prebuilt(&file, package, reporter)?,
        Some(Fit::Modules(file, why)) => {
            let bundle = BundleFile::parse(file.bundle())?;
            compile::one(package, Some(bundle), options, reporter)
                .map_err(|error| error.note(unusable(why)))?
        }
        Some(Fit::Not(why)) => compile::one(package, None, options, reporter)
            .map_err(|error| error.note(unusable(why)))?,
        None => compile::one(package, None, options, reporter)?,
    };
    outputs.dependencies.checked_files = checked_files;
    outputs.dependencies.listed_folders = listed_folders;
    Ok(outputs)
}

impl Shard {
    /// Groups of jobs are dealt to the shards in turn, like cards.
    fn jobs_of(self, jobs: &Jobs) -> Vec<JobId> {
        let groups = jobs.independent_groups().into_iter();
        let mut own: Vec<JobId> = groups
            .skip(self.index - 1)
            .step_by(self.count)
            .flatten()
            .collect();
        own.sort();
        own
    }
}
