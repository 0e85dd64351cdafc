//! Gathers the packages' jobs, runs them in one pool, and makes each package's outputs.

use super::jobs::PackageJobs;
use super::library::LibraryJobs;
use super::{
    BuiltLibrary, Container, Dependencies, Options, Outputs, PlannedPackage, Session, bindings,
    bundle, diagnostics, handover, wants_quick,
};
use crate::engine::{self, Batch, Results};
use crate::exec::{Memory, Scheduler};
use crate::image::gpub::BundleFile;
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;
use crate::toolchain::{self, HostTools, portable_link};

/// With a `prebuilt` bundle, only the libraries are compiled.
pub fn one(
    package: &mut PlannedPackage<'_>,
    prebuilt: Option<BundleFile>,
    options: &Options,
    reporter: &mut dyn Reporter,
) -> Result<Outputs> {
    all(&mut [package], prebuilt, options, reporter)?.remove(0)
}

pub fn all(
    packages: &mut [&mut PlannedPackage<'_>],
    prebuilt: Option<BundleFile>,
    options: &Options,
    reporter: &mut dyn Reporter,
) -> Result<Vec<Result<Outputs>>> {
    let mut sessions = Vec::new();
    for package in &*packages {
        sessions.push(Session::open(
            package.machine,
            &package.plan.root,
            &package.manifest.toolchains,
            options.fallback_cache.as_deref(),
        )?);
    }
    let outputs = in_sessions(&sessions, packages, prebuilt, options, reporter);
    // Only one that no other session holds the cache against can trim it.
    for session in &sessions {
        session.cache.store.release();
    }
    for session in &sessions {
        session.cache.close(reporter);
    }
    outputs
}

fn in_sessions(
    sessions: &[Session<'_>],
    packages: &mut [&mut PlannedPackage<'_>],
    mut prebuilt: Option<BundleFile>,
    options: &Options,
    reporter: &mut dyn Reporter,
) -> Result<Vec<Result<Outputs>>> {
    let mut planned = Vec::new();
    let mut batches = Vec::new();
    for (package, session) in packages.iter_mut().zip(sessions) {
        let prepared = package.prepare(session, options.is_release, reporter);
        let package = &**package;
        let mut work = match prepared
            .and_then(|()| gather(package, session, prebuilt.is_some(), options, reporter))
        {
            Err(error) if !options.keep_going => return Err(error),
            work => work,
        };
        if let Ok(work) = &mut work {
            let jobs = std::mem::take(&mut work.jobs);
            let wanted = match options.shard {
                Some(shard) => shard.jobs_of(&jobs),
                None => jobs.iter().map(|(id, _)| id).collect(),
            };
            batches.push(Batch {
                engine: session.engine(&package.plan),
                jobs,
                wanted,
            });
        }
        planned.push((package, session, work));
    }
    let Some((first, ..)) = planned.first() else {
        return Ok(Vec::new());
    };
    let scheduler = Scheduler {
        jobs: options.jobs,
        jobserver: options.jobserver.clone(),
        memory: Memory::new(first.config.env),
        keep_going: options.keep_going,
    };
    let all_results = engine::run(batches, &scheduler, reporter)?;

    let has_faults = |results: &Results| results.faults().next().is_some();
    let is_cut_short = !options.keep_going && all_results.iter().any(has_faults);
    let mut all_results = all_results.into_iter();
    let mut all_outputs = Vec::new();
    for (package, session, work) in planned {
        let outputs = work.and_then(|work| {
            let results = all_results.next().unwrap_or_default();
            if is_cut_short && !has_faults(&results) {
                return Ok(None);
            }
            let finished = Finished {
                package,
                session,
                work,
                results,
            };
            finished
                .into_outputs(prebuilt.take(), options, &scheduler, reporter)
                .map(Some)
        });
        match outputs {
            Err(error) if !options.keep_going => return Err(error),
            outputs => all_outputs.extend(outputs.transpose()),
        }
    }
    Ok(all_outputs)
}

fn gather<'a>(
    package: &'a PlannedPackage<'_>,
    session: &'a Session<'a>,
    has_prebuilt_modules: bool,
    options: &Options,
    reporter: &mut dyn Reporter,
) -> Result<PackageJobs<'a>> {
    if options.is_release && wants_quick(package.config.env) {
        return Err(Error::input("a release cannot be built with `--quick`").help("leave it out"));
    }
    toolchain::check_flags(&package.plan, package.config.env)?;
    let mut work = PackageJobs::new(package, session);
    if options.only_check {
        work.add_checks(reporter)?;
    } else {
        if !has_prebuilt_modules {
            work.add_modules(options.containers, reporter)?;
        }
        if !options.only_signatures {
            work.add_libraries(reporter)?;
        }
    }
    work.report_notes(reporter);
    if options.is_release {
        for selected in &work.toolchains {
            selected.check_pin(&package.manifest.toolchains)?;
        }
    }
    Ok(work)
}

/// A package whose jobs have run.
struct Finished<'a> {
    package: &'a PlannedPackage<'a>,
    session: &'a Session<'a>,
    work: PackageJobs<'a>,
    results: Results,
}

impl Finished<'_> {
    fn into_outputs(
        self,
        prebuilt: Option<BundleFile>,
        options: &Options,
        scheduler: &Scheduler,
        reporter: &mut dyn Reporter,
    ) -> Result<Outputs> {
        let Self {
            package,
            session,
            work,
            results,
        } = self;
        let PackageJobs {
            images,
            containers,
            libraries,
            toolchains,
            ..
        } = work;
        let plan = &package.plan;
        diagnostics::report(
            plan,
            &results,
            &toolchains,
            &libraries,
            &session.toolchains.probe,
            reporter,
        )?;
        package.refuse_lfs_pointers(&results)?;
        if options.shard.is_some() {
            return Ok(Outputs::of_bundle(bundle::stub(plan)?));
        }

        if options.only_check {
            let mut outputs = Outputs::of_stub(plan, options)?;
            outputs.programs = handover::Programs::new(&toolchains, package);
            outputs.dependencies = Dependencies::new(results, session);
            return Ok(outputs);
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
                let bundle = packer.pack(&images, scheduler, reporter)?;
                if wants_quick(package.config.env) {
                    bundle.marked_as_quick()?
                } else {
                    bundle
                }
            }
        };
        let mut outputs = Outputs::of_bundle(bundle::with_libraries(bundle, plan)?);
        for image in images.iter().filter(|image| results.was_made(&image.file)) {
            outputs
                .compiled
                .insert((plan.modules[image.module].name.clone(), image.target));
        }
        for library in &libraries {
            let built = built_library(library, &results, session, package)?;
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
}

fn built_library(
    jobs: &LibraryJobs<'_>,
    results: &Results,
    session: &Session<'_>,
    package: &PlannedPackage<'_>,
) -> Result<BuiltLibrary> {
    let LibraryJobs {
        library,
        archive: file,
        ..
    } = jobs;
    let archive = session.cache.store.known_blob(results.hash(file)?)?;
    jobs.check(&archive, results, &session.cache.store)?;
    let compiler = &results.jobs[file.job].recipe.compiler;
    let config = &package.config;
    Ok(BuiltLibrary {
        name: library.name.clone(),
        backend: library.backend,
        archive,
        file_name: file.name.clone(),
        link: toolchain::link_items(library, compiler, &config.platform, config.env),
    })
}
