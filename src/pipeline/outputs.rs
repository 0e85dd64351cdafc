//! What a build gives back.

use std::collections::BTreeSet;
use std::sync::Arc;

use gpu_bundle::{Backend, Target};
use gpu_prebuilt::internal::{Archive, PrebuiltFile};

use super::{Dependencies, Options, PlannedPackage, bundle, handover};
use crate::bindings::Compiled;
use crate::image::gpub::BundleFile;
use crate::job::Compiler;
use crate::plan::Plan;
use crate::support::error::Result;
use crate::support::event::Reporter;
use crate::toolchain::{self, LinkItem};

pub struct Outputs {
    pub bundle: BundleFile,
    /// The modules and targets for which a compiler ran.
    pub compiled: BTreeSet<(String, Target)>,
    pub libraries: Vec<BuiltLibrary>,
    /// The libraries as a prebuilt file has them: read from one, or gathered for one.
    pub archives: Vec<Archive>,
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
    /// The name and bytes of the bundle and of each archive.
    pub fn files(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let archives = self
            .libraries
            .iter()
            .map(|library| (&*library.name, &*library.archive));
        [(&*self.bundle.index.package, &*self.bundle.bytes)]
            .into_iter()
            .chain(archives)
    }

    /// Its containers are empty, and only let `include_bytes!` succeed.
    pub(super) fn of_stub(plan: &Plan, options: &Options) -> Result<Self> {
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

    pub(super) fn of_prebuilt(
        file: &PrebuiltFile,
        package: &PlannedPackage<'_>,
        reporter: &mut dyn Reporter,
    ) -> Result<Self> {
        let plan = &package.plan;
        package.announce(reporter);
        reporter.status(
            "Prebuilt",
            format!("the kernels of {} need no compiler", plan.package),
        );
        let triple = &package.config.platform.triple;
        let archives = plan
            .libraries
            .iter()
            .filter_map(|library| file.archive(&library.name, triple));
        Ok(Self {
            archives: archives.cloned().collect(),
            programs: handover::Programs::new(&[], package),
            ..Self::of_bundle(bundle::with_libraries(
                BundleFile::parse(file.bundle())?,
                plan,
            )?)
        })
    }

    pub(super) fn of_bundle(bundle: BundleFile) -> Self {
        Self {
            bundle,
            compiled: BTreeSet::new(),
            libraries: Vec::new(),
            archives: Vec::new(),
            containers: Vec::new(),
            compilers: Vec::new(),
            signatures: Vec::new(),
            dependencies: Dependencies::default(),
            programs: handover::Programs::default(),
        }
    }
}
