//! The results of the goals that build, and how each is made from a package's finished jobs.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::rc::Rc;

use gpu_bundle::{Backend, Target};
use gpu_prebuilt::internal::{Archive, PrebuiltFile};
use serde::{Deserialize, Serialize};

use crate::image::gpub::BundleFile;
use crate::pipeline::compile::Finished;
use crate::pipeline::library::LibraryJobs;
use crate::pipeline::prebuilt::Fit;
use crate::pipeline::resolve::Resolved;
use crate::pipeline::{Dependencies, bindings, bundle};
use crate::plan::{Configuration, Plan};
use crate::support::error::Result;
use crate::support::event::Reporter;
use crate::toolchain::{self, CompilerSetup, LinkItem, loader};

pub struct Built {
    /// The final plan.
    pub plan: Rc<Plan>,
    pub bundle: BundleFile,
    /// The modules and targets for which a compiler ran.
    pub compiled: BTreeSet<(String, Target)>,
    pub libraries: Vec<BuiltLibrary>,
    /// The libraries that come from the package's prebuilt file, in place of built ones.
    pub prebuilt_libraries: Vec<Archive>,
    pub compilers: Vec<CompilerSetup>,
    pub dependencies: Dependencies,
}

pub struct WithContainers {
    pub built: Built,
    pub containers: Vec<Container<Vec<u8>>>,
}

/// A package whose sources have no error.
pub struct Checked {
    /// The final plan.
    pub plan: Rc<Plan>,
    pub dependencies: Dependencies,
}

/// A module's images in a vendor's own file.
pub struct Container<Contents> {
    pub module: String,
    pub backend: Backend,
    pub contents: Contents,
}

pub struct BuiltLibrary {
    pub file: LibraryFile,
    pub archive: Vec<u8>,
    /// What must be linked beside it. The search can fail, which matters only to a build that links.
    pub link: Result<Vec<LinkItem>>,
}

/// A library, and the name of its archive.
#[derive(Clone, Serialize, Deserialize)]
pub struct LibraryFile {
    pub name: String,
    /// `None` for a library of plain C and C++.
    pub backend: Option<Backend>,
    pub file_name: String,
}

impl Built {
    /// A stub: a bundle that names the plan's modules and has no image.
    pub fn empty(plan: &Rc<Plan>) -> Result<Self> {
        Ok(Self::of_bundle(bundle::stub(plan)?, plan))
    }

    pub(super) fn compiled(finished: Finished<'_>, reporter: &mut dyn Reporter) -> Result<Self> {
        let Finished { jobs, results, .. } = &finished;
        let plan = &finished.resolved.package.plan;
        bindings::check(&finished, reporter)?;
        let bundle = match &finished.resolved.prebuilt {
            Fit::Whole(file) | Fit::ModulesOnly(file, _) => BundleFile::parse(file.bundle())?,
            Fit::Unused | Fit::Stale(_) => bundle::pack(&finished, reporter)?,
        };
        let new_images = jobs.images.iter().filter(|it| results.was_made(&it.file));
        let libraries = jobs.libraries.iter();
        let platform = &finished.resolved.package.config.platform;
        let probe = &finished.session.toolchains.probe;
        let compilers = (jobs.toolchains.iter()).map(|it| it.toolchain.setup(platform, probe));
        let without_libraries = Self::of_bundle(bundle::with_libraries(bundle, plan)?, plan);
        Ok(Self {
            compiled: new_images
                .map(|image| (plan.modules[image.module].name.clone(), image.target))
                .collect(),
            libraries: libraries
                .map(|library| BuiltLibrary::new(library, &finished))
                .collect::<Result<_>>()?,
            compilers: compilers.collect::<Result<_>>()?,
            dependencies: finished.into_dependencies(),
            ..without_libraries
        })
    }

    pub(super) fn prebuilt(file: &PrebuiltFile, resolved: &Resolved<'_>) -> Result<Self> {
        let plan = &resolved.package.plan;
        let triple = &resolved.package.config.platform.triple;
        let libraries = plan.libraries.iter();
        let archives = libraries.filter_map(|library| file.archive(&library.name, triple));
        let bundle = bundle::with_libraries(BundleFile::parse(file.bundle())?, plan)?;
        Ok(Self {
            prebuilt_libraries: archives.cloned().collect(),
            dependencies: Dependencies::without_jobs(resolved),
            ..Self::of_bundle(bundle, plan)
        })
    }

    fn of_bundle(bundle: BundleFile, plan: &Rc<Plan>) -> Self {
        Self {
            plan: plan.clone(),
            bundle,
            compiled: BTreeSet::new(),
            libraries: Vec::new(),
            prebuilt_libraries: Vec::new(),
            compilers: Vec::new(),
            dependencies: Dependencies::default(),
        }
    }

    /// Where a program's loader must look for the linked libraries, and for a runtime for the modules.
    pub fn loader_folders(&self, config: &Configuration<'_>) -> Vec<PathBuf> {
        let Configuration { platform, env, .. } = config;
        if platform.is_another_machine() {
            return Vec::new();
        }
        let links = self.libraries.iter().flat_map(|it| &it.link);
        let compilers = self.compilers.iter();
        let runtimes =
            compilers.filter_map(|it| loader::runtime_for_modules(&it.compiler, platform, env));
        let items = links
            .flatten()
            .chain(&self.dependencies.runtime_of_another_build)
            .cloned()
            .chain(runtimes);
        items.filter_map(|item| loader::folder_of(&item)).collect()
    }

    /// The loader that the linked HIP runtime needs in place of the system's.
    pub fn own_loader(&self) -> Option<PathBuf> {
        let links = self.libraries.iter().flat_map(|it| &it.link).flatten();
        let mut items = links.chain(&self.dependencies.runtime_of_another_build);
        items.find_map(loader::own_loader_of)
    }

    /// The name and bytes of the bundle and of each archive.
    #[cfg(feature = "cli")]
    pub fn files(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let archives = self.libraries.iter();
        [(&*self.bundle.index.package, &*self.bundle.bytes)]
            .into_iter()
            .chain(archives.map(|library| (&*library.file.name, &*library.archive)))
    }
}

impl WithContainers {
    pub(super) fn compiled(finished: Finished<'_>, reporter: &mut dyn Reporter) -> Result<Self> {
        let mut containers = Vec::new();
        for container in &finished.jobs.containers {
            containers.push(Container {
                module: container.module.clone(),
                backend: container.backend,
                contents: finished.read(&container.contents)?,
            });
        }
        Ok(Self {
            built: Built::compiled(finished, reporter)?,
            containers,
        })
    }
}

impl Container<Vec<u8>> {
    /// The containers of a stub. They are empty, and only let `include_bytes!` succeed.
    pub fn empty(plan: &Plan) -> Vec<Self> {
        let mut containers = Vec::new();
        for module in &plan.modules {
            containers.extend(Backend::ALL.iter().map(|&backend| Self {
                module: module.name.clone(),
                backend,
                contents: Vec::new(),
            }));
        }
        containers
    }

    pub fn file_name(&self) -> String {
        let extension = toolchain::vendor(self.backend).container_extension;
        format!("{}.{extension}", self.module)
    }
}

impl BuiltLibrary {
    fn new(jobs: &LibraryJobs<'_>, finished: &Finished<'_>) -> Result<Self> {
        let library = jobs.library;
        let archive = finished.read(&jobs.archive)?;
        jobs.check(&archive, &finished.results, &finished.session.cache.store)?;
        let compiler = &finished.results.jobs[jobs.archive.job].recipe.compiler;
        let config = &finished.resolved.package.config;
        Ok(Self {
            file: LibraryFile {
                name: library.name.clone(),
                backend: library.backend,
                file_name: jobs.archive.name.clone(),
            },
            archive,
            link: toolchain::link_items(
                library,
                &jobs.merged,
                compiler,
                &config.platform,
                config.env,
            ),
        })
    }
}
