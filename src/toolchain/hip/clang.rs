//! Clang's commands for one pass over a source: for one target's device code, or for the host.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use gpu_bundle::Target;
use gpu_bundle::internal::{Kind, Processor};

use super::farm::Shipment;
use super::pch::ClangPch;
use super::{Hip, options, setup, signatures};
use crate::job::{
    Arg, Artifact, Command, Compiler, DEPFILE, Driver, Jobs, Part, Recipe, Roots, Scan, Step,
    StepOutput, Wrapping, digest,
};
use crate::plan::{LibraryPlan, LibrarySource, Settings, Unit};
use crate::support::error::Result;
use crate::support::files::newest_first;
use crate::support::hash::Hash;
use crate::toolchain::host::plain_source::HostCompiler;
use crate::toolchain::options::flags::Flags;
use crate::toolchain::options::{CompilerOptions, Effect, Opt, OptionOrigin, Shortcut, Tool};
use crate::toolchain::signatures::verifying_step;
use crate::toolchain::{JobContext, Probe};

pub const IMAGE: &str = "image.hsaco";
const FIRST_LLVM_WITH_TWO_DRIVERS: u32 = 19;
const FIRST_LLVM_WITH_NAMED_BUNDLES: u32 = 20;

pub struct Clang<'a> {
    hip: &'a Hip,
    context: &'a JobContext<'a>,
    pub compiler: Arc<Compiler>,
    /// What every pass starts with.
    pub base: Command,
    /// The ID from which the host and device passes of a library's source derive the names of
    /// static kernels. No header depends on it, so it is left out of the command for a shared PCH.
    pub source_id: Option<String>,
    /// The code object version of the bitcode from elsewhere that the code is linked with. LLVM
    /// links only bitcode of one version.
    pub linked_version: Option<u32>,
}

impl Hip {
    pub(super) fn base_command(&self) -> Command {
        Command::new(&self.compiler.program)
            .args(["-x", "hip", "-O3"])
            .args(self.installation.flags.iter().map(Arg::path))
            .envs(&self.installation.env)
    }
}

impl<'a> Clang<'a> {
    pub fn for_modules(hip: &'a Hip, context: &'a JobContext<'a>) -> Self {
        // The default ID is a hash of the command line, output path included, and it would end up
        // in the image.
        let base = hip.base_command().arg("-fuse-cuid=none");
        Self {
            hip,
            context,
            compiler: hip.compiler.clone(),
            base,
            source_id: None,
            linked_version: None,
        }
    }

    /// Clang as it must run for code that links into a program for cargo's target.
    pub fn for_library(
        hip: &'a Hip,
        library: &LibraryPlan,
        context: &'a JobContext<'a>,
    ) -> Result<Self> {
        let platform = &context.host.platform;
        let code_model = match (platform.is_msvc(), platform.has_static_crt) {
            (true, true) => "-fms-runtime-lib=static",
            (true, false) => "-fms-runtime-lib=dll",
            (false, _) => "-fPIC",
        };
        let base = if context.is_verbatim {
            let (locating, _) = setup::split_flags(hip)?;
            let clang = Command::new(&hip.compiler.program).envs(&hip.installation.env);
            (clang.args(["-x", "hip"])).args(locating.into_iter().map(Arg::path))
        } else {
            hip.base_command().arg(code_model)
        };
        let (mut base, compiler) = for_cargos_target(base, hip, context)?;
        if library.is_relocatable() {
            // The new driver leaves the device link to a wrapper around the program's own linker.
            let has_two_drivers = hip.installation.llvm >= FIRST_LLVM_WITH_TWO_DRIVERS;
            base =
                (base.arg("-fgpu-rdc")).args(has_two_drivers.then_some("--no-offload-new-driver"));
        }
        Ok(Self {
            hip,
            context,
            compiler,
            base,
            source_id: None,
            linked_version: None,
        })
    }

    /// Whether a host-only pass obeys `-cuid`. If so, a host pass that is given no bundle refers to
    /// one by a symbol that is unique to its source.
    pub fn host_obeys_source_id(&self) -> bool {
        self.hip.installation.llvm >= FIRST_LLVM_WITH_NAMED_BUNDLES
    }

    /// Gives the ID to a host pass that would not obey it.
    pub fn with_forced_source_id(&self, pass: Command) -> Command {
        pass.forward(
            "-Xclang",
            self.source_id.iter().map(|id| format!("-cuid={id}")),
        )
    }

    /// With a `library`, the flags for its host code are among them.
    pub fn flags(
        &self,
        source: &Path,
        settings: &Settings,
        library: Option<&LibraryPlan>,
    ) -> Result<Flags> {
        let JobContext {
            plan, probe, host, ..
        } = self.context;
        let mut options = CompilerOptions::new(&plan.root);
        options.add_settings(settings, &options::SYNTAX)?;
        if let Some(library) = library {
            options.add_host_flags(library)?;
            let clang = Command::new(&self.compiler.program).args(target_flag(self.context));
            options.add_foreign(&host.flags, Some(&clang), probe)?;
            // A PCH can be used only with forced includes that apply to every pass.
            for option in &mut options.list {
                if option.tool == Tool::Host && !is_shared(option) {
                    option.effect = Effect::Unknown;
                }
            }
        }
        let mut appended = options::appended(probe.env, CompilerOptions::new(&plan.root))?;
        // The probe has already added these options to the installation's flags.
        appended
            .list
            .retain(|option| option.effect != Effect::Installation);
        // Only hipcc reads that variable, and another build system runs clang.
        if !self.context.is_verbatim {
            options.append(appended);
        }
        if self.context.is_quick {
            options.add(
                &["-O1".to_owned()],
                &options::SYNTAX,
                Tool::Driver,
                OptionOrigin::Compiler,
            )?;
        }
        // The last such flag wins, and the user's may ask for more than lines.
        let mut levels = (options.list.iter()).filter(|it| {
            it.effect == Effect::RecordsPositions && it.words.len() == 1 && it.tool == Tool::Driver
        });
        if self.context.tuning.has_line_info
            && levels.next_back().is_none_or(|it| it.starts_with("-g0"))
        {
            options.list.push(Opt::for_line_info("-gline-tables-only"));
        }
        options.append(self.hip.implied.clone());

        Ok(Flags::new(source, options, &self.compiler, self.context))
    }

    /// Adds the job that compiles a unit to a bare code object.
    pub fn add_image(&self, unit: &Unit, jobs: &mut Jobs) -> Result<Artifact> {
        let flags = self.flags(&unit.source, &unit.settings, None)?;
        let recipe = self.image_recipe(&flags, unit.target)?;
        Ok(jobs
            .add(&unit.source, vec![Part::Device(unit.target)], recipe)
            .file(IMAGE))
    }

    /// The same for a module, whose kernels may have bindings.
    pub fn add_module_image(&self, unit: &Unit, jobs: &mut Jobs) -> Result<Artifact> {
        let Unit { source, target, .. } = unit;
        let flags = self.flags(source, &unit.settings, None)?;
        let mut recipe = self.image_recipe(&flags, *target)?;
        if self.context.plan.bindings.is_some() {
            signatures::add_step(&mut recipe, self, &flags, *target);
            recipe.steps.push(verifying_step(IMAGE, *target));
        }
        Ok(jobs
            .add(source, vec![Part::Device(*target)], recipe)
            .file(IMAGE))
    }

    /// An image is the only output of clang that a build farm can make.
    fn image_recipe(&self, flags: &Flags, target: Target) -> Result<Recipe> {
        let pass = self.device_pass(flags, target);
        let output = || StepOutput::image(IMAGE, target);
        let mut recipe = self.recipe(pass.clone(), flags, output());
        if let Some(shipment) = Shipment::find(self.hip, self.context)? {
            let compile = self.with_source(pass, flags).arg("-c");
            recipe.steps = vec![Step::compile(shipment.offer(compile), output())];
        }
        Ok(recipe)
    }

    /// Adds the job that only parses a unit. It shares its precompiled headers with a build.
    pub fn add_check(&self, unit: &Unit, jobs: &mut Jobs) -> Result<()> {
        let flags = self.flags(&unit.source, &unit.settings, None)?;
        let pass = self.device_pass(&flags, unit.target);
        let command = self
            .with_source(pass.clone(), &flags)
            .args(["-fsyntax-only", "-Qunused-arguments"]);
        let mut recipe = self.recipe(pass, &flags, StepOutput::file(IMAGE));
        recipe.steps = vec![Step::check(command)];
        jobs.add(&unit.source, vec![Part::Check(unit.target)], recipe);
        Ok(())
    }

    pub fn add_device_job(
        &self,
        unit: &Unit,
        output: StepOutput,
        jobs: &mut Jobs,
    ) -> Result<Artifact> {
        let flags = self.flags(&unit.source, &unit.settings, None)?;
        let name = output.name.clone();
        let recipe = self.recipe(self.device_pass(&flags, unit.target), &flags, output);
        Ok(jobs
            .add(&unit.source, vec![Part::Device(unit.target)], recipe)
            .file(&name))
    }

    pub fn device_pass(&self, flags: &Flags, target: Target) -> Command {
        let pass = self
            .base
            .clone()
            .args(["--cuda-device-only", "--no-gpu-bundle-output"])
            .arg(format!("--offload-arch={target}"));
        let version = self.code_object_version(&[target]);
        // This pass writes no offload bundle, so clang would warn of a flag that compresses one.
        let own = flags.args(|option| {
            option.tool == Tool::Driver
                && is_shared(option)
                && !option.starts_with("--offload-compress")
        });
        // The user's flags may choose another version, unless the target needs this one.
        if needs_version_6(target) {
            pass.args(own).args(version)
        } else {
            pass.args(version).args(own)
        }
    }

    /// The host pass names no target, so a change to the list does not rebuild it.
    pub fn host_pass(&self, flags: &Flags) -> Command {
        let pass = self
            .base
            .clone()
            .args(["--cuda-host-only", "-Qunused-arguments"]);
        pass.args(flags.args(is_shared))
    }

    /// Clang's default is version 6, which ROCm before 6.4 does not load.
    pub fn code_object_version(&self, targets: &[Target]) -> Option<String> {
        let version = if targets.iter().copied().any(needs_version_6) {
            6
        } else {
            let is_lowered = self.hip.installation.writes_version_5 && !self.context.is_verbatim;
            self.linked_version.or(is_lowered.then_some(5))?
        };
        Some(format!("-mcode-object-version={version}"))
    }

    /// The recipe that runs `pass` on the source, with the shortcuts that are allowed.
    pub fn recipe(&self, pass: Command, flags: &Flags, output: StepOutput) -> Recipe {
        let whole = self.with_source(pass.clone(), flags);
        let mut scan = scan(whole.clone(), flags.forced_includes());
        let mut recipe = flags.recipe(&self.compiler);
        recipe.obstacle = flags.explain(&[Shortcut::EarlyCutoff, Shortcut::Pch]);
        if flags.allows(Shortcut::EarlyCutoff) {
            scan.summarise = Some(summarise);
        }
        if let Some(pch) = self.pch(pass, flags) {
            // A project's header may change bytes, so a build without the key takes none of these.
            recipe.salt += if pch.has_project_headers() {
                "precompile"
            } else {
                ""
            };
            recipe.pch = Some(Box::new(pch));
        }
        recipe.scans = vec![scan];
        // Compiling the preprocessed text would exit 0 and write no kernels, so the step reads the
        // source again.
        let command = whole.arg("-c").output(&output.name);
        let command = command.wrapped(Wrapping::Local(Driver::Clang));
        recipe.steps = vec![Step::compile(command, output)];
        recipe
    }

    /// As [`Self::recipe`], for a host pass. Only a device pass shows whether a project's header
    /// can be precompiled, so the source's first target is asked.
    pub fn host_recipe(
        &self,
        pass: Command,
        source: &LibrarySource,
        flags: &Flags,
        output: StepOutput,
    ) -> Result<Recipe> {
        let mut recipe = self.recipe(pass.clone(), flags, output);
        let mut of_device = None;
        if let Some(unit) = source.row.units.first() {
            let flags = self.flags(&unit.source, &unit.settings, None)?;
            of_device = self.pch(self.device_pass(&flags, unit.target), &flags);
        }
        recipe.pch = self
            .pch(pass, flags)
            .map(|pch| Box::new(pch.for_host(of_device)) as _);
        Ok(recipe)
    }

    fn pch(&self, pass: Command, flags: &Flags) -> Option<ClangPch> {
        let is_allowed = flags.allows(Shortcut::Pch) && self.context.wrapper.is_none();
        is_allowed.then(|| {
            let command = pass.args(flags.prefix_map_args());
            ClangPch::new(command, &flags.recipe(&self.compiler), self.context.plan)
        })
    }

    /// Completes a pass with all that a precompiled header must not have.
    pub fn with_source(&self, pass: Command, flags: &Flags) -> Command {
        pass.args(flags.prefix_map_args())
            .args(flags.args(|option| !is_shared(option)))
            .args(self.source_id.iter().map(|id| format!("-cuid={id}")))
            .arg(flags.source_arg())
    }
}

/// Generic targets exist only in code object version 6. From gfx1250 a kernel may have clusters,
/// whose sizes an older version leaves out with no warning.
fn needs_version_6(target: Target) -> bool {
    let Kind::Amd(id) = target.kind() else {
        return false;
    };
    match id.processor {
        Processor::Generic { .. } => true,
        Processor::Specific { major, minor, .. } => (major, minor) >= (12, 5),
    }
}

/// Whether an option also applies when a header is precompiled for the job.
pub fn is_shared(option: &Opt) -> bool {
    option.effect != Effect::ForcedInclude
}

/// Clang as a compiler of plain C and C++, which may include the runtime's headers.
pub fn host_compiler(hip: &Hip, context: &JobContext<'_>) -> Result<HostCompiler> {
    let clang = Command::new(&hip.compiler.program)
        .envs(&hip.installation.env)
        .args(["-Qunused-arguments", "-D__HIP_PLATFORM_AMD__"]);
    let (mut command, compiler) = for_cargos_target(clang, hip, context)?;
    if !hip.installation.has_own_sysroot {
        let headers = hip.installation.headers.to_string_lossy();
        command = command.arg("-idirafter").arg(Arg::path(headers));
    }
    Ok(HostCompiler {
        command,
        compiler,
        is_clang: true,
    })
}

/// Adds the flags for the platform. The compiler that it returns has a root for what they name.
fn for_cargos_target(
    command: Command,
    hip: &Hip,
    context: &JobContext<'_>,
) -> Result<(Command, Arc<Compiler>)> {
    let mut compiler = hip.compiler.clone();
    let mut command = command.args(target_flag(context));
    if hip.installation.has_own_sysroot {
        // Its own C headers would leave symbols that the host's C library lacks, so the host's are
        // used. ROCm's headers must still come ahead of another version's in /usr/include.
        let rocm_headers = link_rocm_headers(hip, context.probe)?;
        command = command
            .args(["--sysroot=/", "-isystem"])
            .arg(Arg::path(rocm_headers.to_string_lossy()));
        Arc::make_mut(&mut compiler).roots.push(rocm_headers);
    }
    Ok((command, compiler))
}

pub fn target_flag(context: &JobContext<'_>) -> Option<String> {
    let platform = &context.host.platform;
    platform
        .is_cross()
        .then(|| format!("--target={}", platform.triple))
}

/// Makes a folder that holds ROCm's headers and none of the C library's.
pub fn link_rocm_headers(hip: &Hip, probe: &Probe<'_>) -> Result<PathBuf> {
    let mut links = Vec::new();
    for pattern in [
        "hip*",
        "roc*",
        "thrust",
        "amd_comgr",
        "hsa",
        "miopen",
        "rccl",
    ] {
        for path in newest_first(&hip.installation.headers, pattern) {
            links.push((
                path.file_name().unwrap_or_default().display().to_string(),
                path,
            ));
        }
    }
    probe.scratch.links(&links)
}

/// The file that a scan writes its text to.
pub const PREPROCESSED: &str = "source.hipi";

/// Turns a command that has its source into a scan.
pub fn scan(command: Command, forced_includes: Vec<String>) -> Scan {
    // For device code clang ignores -MD and exits 0, so its front end is asked directly.
    let command = command
        .args(["-E", "-dD", "-dI", "-Qunused-arguments"])
        .forward(
            "-Xclang",
            ["-dependency-file".into(), Arg::job_file(DEPFILE)],
        )
        .forward("-Xclang", ["-MT", "x", "-sys-header-deps", "-v"])
        .output(PREPROCESSED);
    Scan {
        command,
        output: PREPROCESSED.to_owned(),
        forced_includes,
        summarise: None,
    }
}

/// Clang compiles the sources, and not the preprocessed text. So the digest is unusable if the code
/// can see columns, which preprocessing loses, or if a pragma names a macro, which is expanded only
/// later.
fn summarise(text: &[u8], roots: &Roots) -> Option<Hash> {
    let digest = digest::of(text, roots, digest::SEE_COLUMNS_IN_CLANG);
    (!digest.sees_columns && !digest.has_macro_in_pragma).then_some(digest.hash)
}

#[cfg(test)]
mod tests {
    #[test]
    fn generic_targets_and_those_with_clusters_need_version_6() {
        let needs = |name: &str| super::needs_version_6(name.parse().unwrap());
        assert_eq!(
            ["gfx11-generic", "gfx1250", "gfx1310"].map(needs),
            [true; 3]
        );
        assert_eq!(["gfx950", "gfx1151", "gfx1201"].map(needs), [false; 3]);
    }
}
