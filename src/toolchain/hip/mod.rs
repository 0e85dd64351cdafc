//! AMD's toolchain. It runs the clang that hipcc names, with hipcc's flags, because hipcc itself
//! passes its arguments through a shell.

mod clang;
mod container;
mod device_link;
mod diagnose;
mod dry_run;
#[cfg(feature = "cli")]
mod editor;
mod embed;
mod emulation;
mod farm;
mod host_kernels;
mod library;
#[cfg(feature = "cmake")]
mod object;
pub(super) mod options;
pub mod pch;
mod porting;
mod probe;
mod setup;
mod signatures;

use std::path::Path;
use std::sync::Arc;

use gpu_bundle::Target;
use gpu_bundle::internal::Kind;

use self::clang::Clang;
use self::probe::Installation;
pub use self::probe::llvm_libraries_on_loader_path;
use super::device_archive::DeviceArchive;
use super::find::discovery::InstallLayout;
use super::host::plain_source::HostCompiler;
use super::options::CompilerOptions;
use super::seal::Objects;
use super::{Candidate, CompilerSetup, JobContext, Probe, Toolchain, Vendor};
use crate::job::{Artifact, Compiler, JobId, Jobs, Part, Recipe, Roots, Scan};
use crate::manifest::Runtime;
use crate::plan::{LibraryPlan, LibrarySource, Platform, Settings, Unit};
use crate::support::error::{Error, Result};

pub(super) static VENDOR: Vendor = Vendor {
    layout: InstallLayout {
        program_variable: "HIPCC",
        root_variables: &["ROCM_PATH", "HIP_PATH"],
        names_on_path: &["hipcc", "amdclang++"],
        in_root: &[
            "bin/hipcc",
            "bin/amdclang++",
            "llvm/bin/clang++",
            "lib/llvm/bin/clang++",
            "lib/llvm-*/bin/clang++",
            "bin/clang++",
        ],
        system_roots: &["opt/rocm", "opt/rocm/core-*", "opt/rocm-*"],
        wheel: "_rocm_sdk_core",
        how_to_install: "run `cargo gpu-build toolchain install hip`",
    },
    load,
    gather_options: options::gather,
    uses_host_compiler: false,
    container_extension: "hipfb",
    default_runtime: Runtime::Shared,
    shared_runtime: "amdhip64",
    static_runtime: None,
    harmful_variables: &[
        "CCC_OVERRIDE_OPTIONS",
        "CLANG_NO_DEFAULT_CONFIG",
        "LLVM_OVERRIDE_PRODUCER",
    ],
    signs_of_unlinked_code: &["undefined hidden symbol", "undefined protected symbol"],
    porting_helps: porting::helps,
    out_of_memory_signs: &[
        "unable to execute command: Killed",
        "LLVM ERROR: out of memory",
    ],
};

struct Hip {
    compiler: Arc<Compiler>,
    installation: Installation,
    /// The options that clang gets from its configuration files, or from a script in front of it.
    implied: CompilerOptions,
}

fn load(
    candidate: &Candidate,
    _host_compiler: Option<&Path>,
    probe: &Probe<'_>,
) -> Result<Box<dyn Toolchain>> {
    let (compiler, installation) = probe::examine(candidate, probe)?;
    Ok(Box::new(Hip {
        compiler: Arc::new(compiler),
        implied: installation.implied_options()?,
        installation,
    }))
}

impl Toolchain for Hip {
    fn compiler(&self) -> &Arc<Compiler> {
        &self.compiler
    }

    fn setup(&self, platform: &Platform, probe: &Probe<'_>) -> Result<CompilerSetup> {
        setup::of(self, platform, probe)
    }

    #[cfg(feature = "cmake")]
    fn object(
        &self,
        library: &LibraryPlan,
        source: &LibrarySource,
        context: &JobContext<'_>,
        jobs: &mut Jobs,
    ) -> Result<Artifact> {
        object::add_jobs(self, library, source, context, jobs)
    }

    fn check_target(&self, target: Target) -> Result<()> {
        let Kind::Amd(id) = target.kind() else {
            return Err(Error::input(format!("{target} cannot be built")));
        };
        if self
            .compiler
            .targets
            .contains(&Kind::Amd(id.processor.into()).into())
        {
            return Ok(());
        }
        let error = Error::input(format!("{} cannot build {target}", self.compiler.name));
        let Some(row) = id.processor.row() else {
            return Err(error.suggest(&target.to_string(), &self.compiler.targets));
        };
        Err(match (row.first_llvm, row.first_rocm) {
            (None, _) => error.note("no released compiler is known to support this target"),
            (Some(llvm), _) if llvm < self.installation.llvm => error.help(format!(
                "LLVM has had this target since version {llvm}, so this compiler has dropped it or \
                 lacks its device library; install rocm-device-libs, or use an older ROCm"
            )),
            (Some(_), Some(rocm)) if rocm > self.compiler.release => error.help(format!(
                "use ROCm {rocm} or later, which `cargo gpu-build toolchain install hip` gets"
            )),
            (Some(llvm), _) => error.help(format!(
                "use LLVM {llvm} or later, with device libraries that support {target}"
            )),
        })
    }

    fn module(
        &self,
        units: &[&Unit],
        context: &JobContext<'_>,
        jobs: &mut Jobs,
    ) -> Result<Vec<(Target, Artifact)>> {
        let clang = Clang::for_modules(self, context);
        units
            .iter()
            .map(|unit| Ok((unit.target, clang.add_module_image(unit, jobs)?)))
            .collect()
    }

    fn emulated_module(
        &self,
        units: &[&Unit],
        wanted: &[Target],
        context: &JobContext<'_>,
        jobs: &mut Jobs,
    ) -> Result<Vec<(Target, JobId)>> {
        let clang = Clang::for_modules(self, context);
        let mut added = Vec::new();
        for unit in units.iter().filter(|unit| wanted.contains(&unit.target)) {
            added.push((
                unit.target,
                emulation::add_job(&clang, unit, context.plan, jobs)?,
            ));
        }
        Ok(added)
    }

    fn check(
        &self,
        unit: &Unit,
        library: Option<&LibraryPlan>,
        context: &JobContext<'_>,
        jobs: &mut Jobs,
    ) -> Result<()> {
        match library {
            Some(library) => Clang::for_library(self, library, context)?.add_check(unit, jobs),
            None => Clang::for_modules(self, context).add_check(unit, jobs),
        }
    }

    fn library_objects(
        &self,
        library: &LibraryPlan,
        archives: &[DeviceArchive],
        context: &JobContext<'_>,
        jobs: &mut Jobs,
    ) -> Result<Objects> {
        if library.is_relocatable() && library.units().next().is_some() {
            return device_link::add_jobs(self, library, archives, context, jobs);
        }
        let sources = library.built_sources();
        let sources = sources.map(|it| library::add_objects(self, library, it, context, jobs));
        Ok(Objects {
            sources: sources.collect::<Result<_>>()?,
            device_link: None,
        })
    }

    fn functions(
        &self,
        library: &LibraryPlan,
        source: &LibrarySource,
        context: &JobContext<'_>,
    ) -> Result<Recipe> {
        library::describe_functions(self, library, source, context)
    }

    fn host_compiler(&self, context: &JobContext<'_>) -> Result<HostCompiler> {
        clang::host_compiler(self, context)
    }

    fn host_scan(
        &self,
        library: &LibraryPlan,
        source: &LibrarySource,
        settings: &Settings,
        context: &JobContext<'_>,
    ) -> Result<(Recipe, Scan)> {
        let clang = Clang::for_library(self, library, context)?;
        let flags = clang.flags(&source.path, settings, Some(library))?;
        let pass = clang.with_source(clang.host_pass(&flags), &flags);
        Ok((
            flags.recipe(&clang.compiler),
            clang::scan(pass, flags.forced_includes()),
        ))
    }

    /// Clang's linker refuses a variable that no source defines.
    fn private_copy<'l>(&self, _logs: &[&'l str], _archive: &[u8]) -> Option<&'l str> {
        None
    }

    fn container(
        &self,
        module: &str,
        images: Vec<(Target, Artifact)>,
        jobs: &mut Jobs,
    ) -> Artifact {
        let mut recipe = Recipe::new(&self.compiler, Roots::default());
        container::add_step(&mut recipe, images);
        jobs.add(Path::new(module), vec![Part::Container("hipfb")], recipe)
            .file(container::FILE)
    }

    #[cfg(feature = "cli")]
    fn editor_command(&self, unit: &Unit, context: &JobContext<'_>) -> Result<Vec<String>> {
        editor::command(self, unit, context)
    }

    fn self_test(&self, probe: &Probe<'_>) -> Result<()> {
        diagnose::self_test(self, probe)
    }
}
