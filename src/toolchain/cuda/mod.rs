//! NVIDIA's toolchain. It runs nvcc one stage at a time, so that each stage is cached by what it
//! reads.

mod device_link;
mod diagnose;
mod dry_run;
mod emulation;
mod host_kernels;
mod library;
mod lto;
mod module;
mod nvcc;
pub(super) mod options;
mod printed;
mod printed_steps;
mod private_copies;
mod probe;
mod replay;
mod shared_ptx;
mod signatures;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use gpu_bundle::Target;
use gpu_bundle::internal::{Arch, Kind, Suffix};

use self::nvcc::Nvcc;
use super::device_archive::DeviceArchive;
use super::find::discovery::InstallLayout;
use super::host::plain_source::HostCompiler;
use super::seal::Objects;
use super::{Candidate, CompilerSetup, JobContext, Probe, Toolchain, Vendor};
use crate::image::nvidia::first_toolkit;
use crate::job::{Arg, Artifact, Command, Compiler, JobId, Jobs, Part, Recipe, Scan};
use crate::manifest::Runtime;
use crate::plan::{LibraryPlan, LibrarySource, Platform, Settings, Unit};
use crate::support::error::{Error, Result};

pub(super) static VENDOR: Vendor = Vendor {
    layout: InstallLayout {
        program_variable: "NVCC",
        root_variables: &["CUDA_HOME", "CUDA_PATH"],
        names_on_path: &["nvcc"],
        in_root: &["bin/nvcc"],
        system_roots: &["usr/local/cuda", "usr/local/cuda-*", "opt/cuda"],
        wheel: "nvidia/cu[0-9]*",
        how_to_install: "run `cargo gpu-build toolchain install cuda`",
    },
    load,
    gather_options: options::gather,
    uses_host_compiler: true,
    container_extension: "fatbin",
    default_runtime: Runtime::Static,
    shared_runtime: "cudart",
    static_runtime: Some("cudart_static"),
    harmful_variables: &[
        "NVCC_APPEND_FLAGS",
        "NVCC_PREPEND_FLAGS",
        "NVCC_CCBIN",
        "PTXAS_FLAGS",
        "NVVM_FLAGS",
        "CUDAFE_FLAGS",
        "OCG_FLAGS",
        "INCLUDES",
        "SYSTEM_INCLUDES",
        "LIBRARIES",
        "CICC_PATH",
        "NVVMIR_LIBRARY_DIR",
    ],
    signs_of_unlinked_code: &[
        "Unresolved extern function",
        "requires separate compilation mode",
        private_copies::WARNING_END,
    ],
    porting_helps: |_| Vec::new(),
    out_of_memory_signs: &[
        "Killed signal terminated program",
        "died due to signal 9",
        "Catastrophic error: out of memory",
    ],
};

struct Cuda {
    compiler: Arc<Compiler>,
    tools: probe::Tools,
    /// What `-ccbin` names, if anything.
    host_compiler: Option<PathBuf>,
}

fn load(
    candidate: &Candidate,
    host_compiler: Option<&Path>,
    probe: &Probe<'_>,
) -> Result<Box<dyn Toolchain>> {
    let installed = candidate.installed.as_ref();
    let installed_gcc = installed.and_then(|installed| installed.host_compiler.as_deref());
    let host_compiler = probe::host_compiler(host_compiler.or(installed_gcc), probe)?;
    let (compiler, tools) = probe::examine(&candidate.program, host_compiler.as_deref(), probe)?;
    Ok(Box::new(Cuda {
        compiler: Arc::new(compiler),
        tools,
        host_compiler,
    }))
}

impl Cuda {
    /// nvcc's host compiler is often a link, such as `c++`.
    fn has_clang_for_host(&self) -> bool {
        let program = self.tools.host_compiler.as_deref();
        let program = program.and_then(|path| crate::support::os::real_path(path).ok());
        let name = program.as_deref().and_then(Path::file_name);
        name.is_some_and(|name| name.to_string_lossy().contains("clang"))
    }
}

impl Toolchain for Cuda {
    fn compiler(&self) -> &Arc<Compiler> {
        &self.compiler
    }

    fn setup(&self, _platform: &Platform, _probe: &Probe<'_>) -> Result<CompilerSetup> {
        let mut folders = self.tools.headers.iter();
        let headers = folders.find(|folder| folder.join("cuda_runtime.h").is_file());
        Ok(CompilerSetup {
            compiler: self.compiler.clone(),
            flags: nvcc::ccbin(self.host_compiler.as_deref()),
            variables: Vec::new(),
            headers: (headers.map(crate::support::os::real_path).transpose()?).unwrap_or_default(),
            host_compiler: self.host_compiler.clone(),
            sysroot_prefix: None,
            hipcc_flags: Vec::new(),
        })
    }

    #[cfg(feature = "cmake")]
    fn object(
        &self,
        library: &LibraryPlan,
        source: &LibrarySource,
        context: &JobContext<'_>,
        jobs: &mut Jobs,
    ) -> Result<Artifact> {
        let mut made = library::add_object(self, library, source, context, jobs)?;
        Ok(made.objects.remove(0))
    }

    fn check_target(&self, target: Target) -> Result<()> {
        let Compiler {
            targets,
            name,
            version,
            ..
        } = &*self.compiler;
        if targets.contains(&target) {
            return Ok(());
        }
        let error = Error::input(format!("{name} cannot build {target}"));
        let (Kind::Cubin(arch) | Kind::Ptx(arch)) = target.kind() else {
            return Err(error);
        };
        if let Some(last) = arch.sm.row().and_then(|row| row.last_cuda)
            && last < *version
        {
            return Err(error.help(format!(
                "remove {target} from the list, or use CUDA {last}, the last toolkit that has it"
            )));
        }
        let Some(first) = first_toolkit(arch).filter(|first| first > version) else {
            return Err(error.suggest(&target.to_string(), targets));
        };
        let error = error
            .note("the toolkit is older than this target")
            .help(format!("use CUDA {first} or later"));
        let runs_there = |other: &&Target| match other.kind() {
            Kind::Ptx(ptx) => ptx.suffix == Suffix::Plain && ptx.sm <= arch.sm,
            _ => false,
        };
        Err(match targets.iter().rfind(runs_there) {
            Some(ptx) => error.help(format!(
                "or list {ptx}, PTX that the driver compiles for it"
            )),
            None => error,
        })
    }

    fn module(
        &self,
        units: &[&Unit],
        context: &JobContext<'_>,
        jobs: &mut Jobs,
    ) -> Result<Vec<(Target, Artifact)>> {
        module::add_images(self, &ArchGroup::of(units.iter().copied()), context, jobs)
    }

    fn emulated_module(
        &self,
        units: &[&Unit],
        wanted: &[Target],
        context: &JobContext<'_>,
        jobs: &mut Jobs,
    ) -> Result<Vec<(Target, JobId)>> {
        let groups = ArchGroup::of(units.iter().copied());
        emulation::add_jobs(self, &groups, wanted, context, jobs)
    }

    fn check(
        &self,
        unit: &Unit,
        library: Option<&LibraryPlan>,
        context: &JobContext<'_>,
        jobs: &mut Jobs,
    ) -> Result<()> {
        let nvcc = match library {
            Some(library) => {
                Nvcc::for_library(self, &unit.source, &unit.settings, library, context)?
            }
            None => Nvcc::for_module(self, &unit.source, &unit.settings, context)?,
        };
        module::add_check(&nvcc, unit, jobs)
    }

    fn library_objects(
        &self,
        library: &LibraryPlan,
        archives: &[DeviceArchive],
        context: &JobContext<'_>,
        jobs: &mut Jobs,
    ) -> Result<Objects> {
        let mut sources = Vec::new();
        for source in library.built_sources() {
            sources.push(library::add_object(self, library, source, context, jobs)?);
        }
        let mut device_link = None;
        if library.is_relocatable() && !sources.is_empty() {
            let own = sources.iter().flat_map(|it| it.objects.clone());
            let members = archives.iter().flat_map(|it| &it.members);
            let outside = members.filter(|it| it.is_relocatable);
            let objects = own.chain(outside.map(|it| it.object.clone())).collect();
            device_link = Some(device_link::add_jobs(
                self, library, objects, context, jobs,
            )?);
        }
        Ok(Objects {
            sources,
            device_link,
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

    fn host_compiler(&self, _context: &JobContext<'_>) -> Result<HostCompiler> {
        let program = self.tools.host_compiler.clone().unwrap_or_default();
        let headers = self
            .tools
            .headers
            .iter()
            .map(|folder| Arg::path(folder.to_string_lossy()));
        Ok(HostCompiler {
            is_clang: self.has_clang_for_host(),
            command: Command::new(&program).forward("-isystem", headers),
            compiler: self.compiler.clone(),
        })
    }

    fn host_scan(
        &self,
        library: &LibraryPlan,
        source: &LibrarySource,
        settings: &Settings,
        context: &JobContext<'_>,
    ) -> Result<(Recipe, Scan)> {
        let nvcc = Nvcc::for_library(self, &source.path, settings, library, context)?;
        let groups = ArchGroup::of(&source.row.units);
        let arch = groups
            .first()
            .ok_or_else(|| Error::input("a source has no target"))?
            .arch;
        Ok((nvcc.recipe(), nvcc.scan_as_host(arch)?))
    }

    fn private_copy<'l>(&self, logs: &[&'l str], archive: &[u8]) -> Option<&'l str> {
        private_copies::find(logs, archive)
    }

    fn container(
        &self,
        module: &str,
        images: Vec<(Target, Artifact)>,
        jobs: &mut Jobs,
    ) -> Artifact {
        module::add_fatbin(self, module, images, jobs)
    }

    #[cfg(feature = "cli")]
    fn editor_command(&self, unit: &Unit, context: &JobContext<'_>) -> Result<Vec<String>> {
        let flags = Nvcc::for_module(self, &unit.source, &unit.settings, context)?.flags;
        let arch = unit.target.to_string().replace("compute_", "sm_");
        let toolkit = self.compiler.roots.first();
        let command = Command::new(Path::new("clang++"))
            .args([
                "-x",
                "cuda",
                "--cuda-device-only",
                "-nocudalib",
                "-Wno-unknown-cuda-version",
            ])
            .arg(format!("--cuda-gpu-arch={arch}"))
            .args(toolkit.map(|root| format!("--cuda-path={}", root.display())));
        // Of nvcc's own flags, clang understands only the language standard.
        Ok(flags.editor_command(command, |option| {
            option.effect.only_preprocesses() || option.starts_with("-std=")
        }))
    }

    fn self_test(&self, probe: &Probe<'_>) -> Result<()> {
        diagnose::self_test(self, probe)
    }
}

/// The units of one source that share a run of nvcc's front end: a cubin, its PTX, or both.
struct ArchGroup<'a> {
    arch: Arch,
    source: &'a Path,
    settings: &'a Settings,
    targets: Vec<Target>,
    /// Under `share-ptx`, the other cubins that may come from the same PTX as this group's.
    ptx_peers: &'a [Target],
}

impl<'a> ArchGroup<'a> {
    fn of(units: impl IntoIterator<Item = &'a Unit>) -> Vec<Self> {
        let parts = |unit: &'a Unit| {
            (
                unit.target,
                &*unit.source,
                &*unit.settings,
                &*unit.ptx_peers,
            )
        };
        Self::gather(units.into_iter().map(parts))
    }

    fn of_targets(
        targets: impl IntoIterator<Item = Target>,
        source: &'a Path,
        settings: &'a Settings,
    ) -> Vec<Self> {
        Self::gather(
            targets
                .into_iter()
                .map(|target| (target, source, settings, &[][..])),
        )
    }

    fn gather(
        units: impl Iterator<Item = (Target, &'a Path, &'a Settings, &'a [Target])>,
    ) -> Vec<Self> {
        let mut groups: Vec<Self> = Vec::new();
        for (target, source, settings, ptx_peers) in units {
            let (Kind::Cubin(arch) | Kind::Ptx(arch)) = target.kind() else {
                continue;
            };
            match groups
                .iter_mut()
                .find(|group| group.arch == arch && group.settings == settings)
            {
                Some(group) => group.targets.push(target),
                None => groups.push(Self {
                    arch,
                    source,
                    settings,
                    targets: vec![target],
                    ptx_peers,
                }),
            }
        }
        groups
    }

    fn cubin(&self) -> Target {
        Kind::Cubin(self.arch).into()
    }

    fn ptx(&self) -> Target {
        Kind::Ptx(self.arch).into()
    }

    fn has_cubin(&self) -> bool {
        self.targets.contains(&self.cubin())
    }

    fn has_ptx(&self) -> bool {
        self.targets.contains(&self.ptx())
    }

    fn parts(&self) -> Vec<Part> {
        self.targets.iter().copied().map(Part::Device).collect()
    }
}
