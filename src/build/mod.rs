//! The one pipeline: from a planned package, to jobs, to a bundle and archives.
//!
//! The subcommand, an xtask and a build script all come through [`run`].

mod bindings;
mod bundle;
pub mod cfgs;
pub mod codegen;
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

use std::path::PathBuf;

use gpu_prebuilt::internal::stub_warning;

use self::jobs::PackageJobs;
use self::library::LibraryJobs;
pub use self::machine::ThisMachine;
pub use self::outputs::{BuiltLibrary, Container, Outputs};
pub use self::package::PlannedPackage;
use self::prebuilt::Fit;
pub use self::session::Session;
pub use self::watched::{Dependencies, Watched};
use crate::engine::Results;
use crate::exec::{Memory, Scheduler};
use crate::image::gpub::{BundleFile, Level};
use crate::job::{JobId, Jobs};
use crate::support::env::Env;
use crate::support::error::Result;
use crate::support::event::Reporter;
use crate::support::stamp::Stamps;
use crate::toolchain::{self, HostTools, portable_link};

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
    /// Where the cache lies if the user's cache folder cannot be written.
    pub fallback_cache: Option<PathBuf>,
}

/// Share `index` of `count`, counted from 1.
#[derive(Clone, Copy, Debug)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

/// Whether the same Rust API is wanted with no images and no compiler.
pub fn wants_stub(env: &Env) -> bool {
    // Both variables are always read, so that cargo watches both.
    let is_asked_for = env.is_on("GPU_BUILD_STUB");
    let is_docs_rs = env.get_even_empty("DOCS_RS").is_some();
    is_asked_for || is_docs_rs
}

/// Builds a package. A shard's outputs are empty, since its work is in the cache.
pub fn run(
    package: &mut PlannedPackage<'_>,
    options: &Options,
    reporter: &mut dyn Reporter,
) -> Result<Outputs> {
    if wants_stub(package.config.env) {
        for library in &package.plan.libraries {
            reporter.warn(stub_warning(&library.name, &package.plan.package));
        }
        return Outputs::of_stub(&package.plan, options);
    }
    let plan = &package.plan;
    let mut checked_files = Stamps::take(plan.bindings.iter().map(|file| plan.root.join(file)));
    let mut fit = None;
    if options.use_prebuilt {
        fit = prebuilt::fit(package, &mut checked_files, reporter);
    }
    let unusable = |why: String| format!("the prebuilt bundle cannot be used: {why}");
    let mut outputs = match fit {
        Some(Fit::Whole(file)) => Outputs::of_prebuilt(&file, package, reporter)?,
        Some(Fit::Modules(file, why)) => {
            let bundle = BundleFile::parse(file.bundle())?;
            compile(package, Some(bundle), options, reporter)
                .map_err(|error| error.note(unusable(why)))?
        }
        Some(Fit::Not(why)) => {
            compile(package, None, options, reporter).map_err(|error| error.note(unusable(why)))?
        }
        None => compile(package, None, options, reporter)?,
    };
    outputs.dependencies.checked_files = checked_files;
    Ok(outputs)
}

/// With a `prebuilt` bundle, only the libraries are compiled.
fn compile(
    package: &mut PlannedPackage<'_>,
    prebuilt: Option<BundleFile>,
    options: &Options,
    reporter: &mut dyn Reporter,
) -> Result<Outputs> {
    let session = Session::open(
        package.machine,
        &package.plan.root,
        &package.manifest.toolchains,
        options.fallback_cache.as_deref(),
    )?;
    let outputs = package
        .prepare(&session, options.is_release, reporter)
        .and_then(|()| compile_in(&session, package, prebuilt, options, reporter));
    session.cache.close(reporter);
    outputs
}

fn compile_in(
    session: &Session<'_>,
    package: &PlannedPackage<'_>,
    prebuilt: Option<BundleFile>,
    options: &Options,
    reporter: &mut dyn Reporter,
) -> Result<Outputs> {
    let plan = &package.plan;
    toolchain::check_flags(plan, package.config.env)?;
    let mut work = PackageJobs::new(package, session);
    if prebuilt.is_none() {
        work.add_modules(options.containers, reporter)?;
    }
    if !options.only_signatures {
        work.add_libraries(reporter)?;
    }
    work.report_notes(reporter);
    let PackageJobs {
        jobs,
        images,
        containers,
        libraries,
        toolchains,
        ..
    } = work;

    if options.is_release {
        for selected in &toolchains {
            selected.check_pin(&package.manifest.toolchains)?;
        }
    }
    let scheduler = Scheduler {
        jobs: options.jobs,
        jobserver: options.jobserver.clone(),
        memory: Memory::new(package.config.env),
        keep_going: options.keep_going,
    };
    let wanted = match options.shard {
        Some(shard) => shard.jobs_of(&jobs),
        None => jobs.iter().map(|(id, _)| id).collect(),
    };
    let results = session
        .engine(plan)
        .run(jobs, &wanted, &scheduler, reporter)?;
    diagnostics::report(
        &plan.package,
        &results,
        &toolchains,
        &libraries,
        &session.toolchains.probe,
        reporter,
    )?;
    if options.shard.is_some() {
        return Ok(Outputs::of_bundle(bundle::stub(plan)?));
    }

    let store = &session.cache.store;
    if let Some(file) = &plan.bindings
        && prebuilt.is_none()
    {
        let signatures = bindings::gather(package, &images, &results, store)?;
        if options.only_signatures {
            let outputs = Outputs::of_bundle(bundle::stub(plan)?);
            return Ok(Outputs {
                signatures,
                ..outputs
            });
        }
        crate::bindings::check(&plan.root, file, &signatures, reporter)?;
    }
    let bundle = match prebuilt {
        Some(bundle) => bundle,
        None => {
            let packer = bundle::Packer {
                plan,
                results: &results,
                store,
                level: options.compression,
            };
            packer.pack(&images, &scheduler, reporter)?
        }
    };
    let mut outputs = Outputs::of_bundle(bundle::with_libraries(bundle, plan)?);
    for image in images.iter().filter(|image| results.was_made(&image.file)) {
        outputs
            .compiled
            .insert((plan.modules[image.module].name.clone(), image.target));
    }
    for library in &libraries {
        let built = built_library(library, &results, session, package, reporter)?;
        if options.portable_libraries {
            let host = HostTools::for_libraries(&package.config.platform, package.config.env)?;
            let context = session.job_context(plan, &host);
            let toolchain = &*library.selected.toolchain;
            outputs.archives.push(portable_link::gather(
                library.library,
                &built.archive,
                &built.link.clone()?,
                toolchain,
                &context,
            )?);
        }
        outputs.libraries.push(built);
    }
    for Container {
        module,
        backend,
        contents,
    } in containers
    {
        let contents = store.known_blob(results.hash(&contents)?)?;
        outputs.containers.push(Container {
            module,
            backend,
            contents,
        });
    }
    outputs.compilers = toolchains
        .iter()
        .map(|selected| selected.toolchain.compiler().clone())
        .collect();
    outputs.programs = handover::Programs::new(&toolchains, package);
    outputs.dependencies = Dependencies::new(results, session);
    Ok(outputs)
}

fn built_library(
    jobs: &LibraryJobs<'_>,
    results: &Results,
    session: &Session<'_>,
    package: &PlannedPackage<'_>,
    reporter: &mut dyn Reporter,
) -> Result<BuiltLibrary> {
    let LibraryJobs {
        library,
        archive: file,
        ..
    } = jobs;
    let archive = session.cache.store.known_blob(results.hash(file)?)?;
    jobs.check_for_private_copies(&archive, results)?;
    jobs.warn_of_disputed_host_code(results, reporter);
    let compiler = &results.jobs[file.job].recipe.compiler;
    let config = &package.config;
    Ok(BuiltLibrary {
        name: library.name.clone(),
        backend: library.backend,
        archive,
        file_name: file.name.clone(),
        link: toolchain::link_items(library, compiler, &config.platform, config.env, reporter),
    })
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
