//! The one pipeline: from a planned package, to jobs, to a bundle and archives.
//!
//! The subcommand, an xtask and a build script all come through [`run`].

mod bindings;
mod bundle;
mod diagnostics;
mod entry_points;
pub mod handover;
mod jobs;
mod library;
mod machine;
mod package;
mod session;
mod surroundings;
mod watched;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use gpu_bundle::{Backend, Target};

use self::jobs::PackageJobs;
use self::library::LibraryJobs;
pub use self::machine::ThisMachine;
pub use self::package::PlannedPackage;
pub use self::session::Session;
pub use self::watched::{Dependencies, Watched};
use crate::bindings::Compiled;
use crate::engine::Results;
use crate::exec::{Memory, Scheduler};
use crate::image::gpub::{BundleFile, Level};
use crate::job::{Compiler, JobId, Jobs};
use crate::plan::{Plan, prebuilt};
use crate::support::env::Env;
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;
use crate::support::stamp::Stamps;
use crate::support::text;
use crate::toolchain::{self, LinkItem};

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
    /// Whether the manifest's prebuilt bundle stands in for the modules, as long as it is fresh.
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

pub struct Outputs {
    pub bundle: BundleFile,
    /// The modules and targets for which a compiler ran.
    pub compiled: BTreeSet<(String, Target)>,
    pub libraries: Vec<BuiltLibrary>,
    pub containers: Vec<Container<Vec<u8>>>,
    pub compilers: Vec<Arc<Compiler>>,
    /// It is empty unless the options ask for nothing else.
    pub signatures: Vec<Compiled>,
    pub dependencies: Dependencies,
    pub programs: handover::Programs,
}

/// A module's images in a vendor's own file.
pub struct Container<Contents> {
    pub module: String,
    pub backend: Backend,
    pub contents: Contents,
}

pub struct BuiltLibrary {
    pub name: String,
    pub backend: Backend,
    pub file_name: String,
    pub archive: Vec<u8>,
    /// Looking for these can fail, which matters only to a build that links.
    pub link: Result<Vec<LinkItem>>,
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
        return Outputs::of_stub(&package.plan, options);
    }
    let plan = &package.plan;
    let mut checked_files = Stamps::take(plan.bindings.iter().map(|file| plan.root.join(file)));
    let mut prebuilt = None;
    if options.use_prebuilt {
        prebuilt = read_prebuilt(package, &mut checked_files);
    }
    let mut outputs = match prebuilt {
        Some(Ok(bundle)) if package.plan.libraries.is_empty() => {
            package.announce(reporter);
            reporter.status(
                "Prebuilt",
                format!("the kernels of {} need no compiler", package.plan.package),
            );
            Outputs::of_bundle(bundle)
        }
        Some(Ok(bundle)) => compile(package, Some(bundle), options, reporter)?,
        Some(Err(why)) => compile(package, None, options, reporter).map_err(|error| {
            error.note(format!(
                "the prebuilt bundle cannot be used: {}",
                why.message()
            ))
        })?,
        None => compile(package, None, options, reporter)?,
    };
    outputs.dependencies.checked_files = checked_files;
    Ok(outputs)
}

/// Returns the bundle that the manifest names, or why it cannot be used. The files which that
/// answer rests on go into `stamps`.
fn read_prebuilt(package: &PlannedPackage<'_>, stamps: &mut Stamps) -> Option<Result<BundleFile>> {
    let plan = &package.plan;
    let path = plan.root.join(package.manifest.prebuilt.as_ref()?);
    stamps.add(path.clone());
    Some(BundleFile::read(&path).and_then(|bundle| {
        stamps.merge(Stamps::take(prebuilt::recorded_files(&bundle.index, plan)));
        let differences = prebuilt::differences(&bundle.index, plan);
        if !differences.is_empty() {
            return Err(Error::check(text::short_list(differences)));
        }
        Ok(bundle)
    }))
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
        outputs.libraries.push(built_library(
            library, &results, session, package, reporter,
        )?);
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

impl<Contents> Container<Contents> {
    pub fn file_name(&self) -> String {
        format!(
            "{}.{}",
            self.module,
            toolchain::vendor(self.backend).container_extension
        )
    }
}

impl Outputs {
    /// Its containers are empty, and only let `include_bytes!` succeed.
    fn of_stub(plan: &Plan, options: &Options) -> Result<Self> {
        let mut outputs = Self::of_bundle(bundle::stub(plan)?);
        if !options.containers {
            return Ok(outputs);
        }
        for module in &plan.modules {
            outputs
                .containers
                .extend(Backend::ALL.iter().map(|&backend| Container {
                    module: module.name.clone(),
                    backend,
                    contents: Vec::new(),
                }));
        }
        Ok(outputs)
    }

    fn of_bundle(bundle: BundleFile) -> Self {
        Self {
            bundle,
            compiled: BTreeSet::new(),
            libraries: Vec::new(),
            containers: Vec::new(),
            compilers: Vec::new(),
            signatures: Vec::new(),
            dependencies: Dependencies::default(),
            programs: handover::Programs::default(),
        }
    }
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
