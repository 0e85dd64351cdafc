//! The programs of a release. Cargo builds the binaries once for each set of `programs`, and each
//! binary is then compared with what the pipeline makes for that set.

use std::collections::BTreeSet;

use gpu_bundle::Target;
use gpu_bundle::internal::Index;

use crate::cli::Stop;
use crate::cli::args::Common;
use crate::cli::cargo::{Cargo, CargoArgs, Package, ScriptOutput};
use crate::cli::commands::build::request_missed_reruns;
use crate::cli::commands::release;
use crate::cli::invocation::Invocation;
use crate::cli::output::Terminal;
use crate::cli::project::Project;
use crate::image::gpub::BundleFile;
use crate::image::inspect::{self, Depth, GpuCode};
use crate::manifest::{Manifest, ProgramSet};
use crate::pipeline::handover::FROM_SOURCE_VARIABLE;
use crate::pipeline::{Built, goals};
use crate::plan::expand_sets;
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;
use crate::support::{os, text};

/// The folder of a release that has one folder for each set.
pub const FOLDER: &str = "programs";

/// A set of `programs` whose targets and binaries are known to exist.
pub struct PlannedSet<'a> {
    pub set: &'a ProgramSet,
    pub targets: BTreeSet<Target>,
    /// Each binary's name, with the member that has it.
    binaries: Vec<(&'a str, &'a Package)>,
}

pub struct Program {
    /// The path within the release.
    pub path: String,
    pub bytes: Vec<u8>,
}

pub fn targets_of(set: &ProgramSet, manifest: &Manifest) -> Result<BTreeSet<Target>> {
    let items = expand_sets(manifest, &set.archs)?;
    let targets: Option<_> = items.iter().map(|item| item.target()).collect();
    targets.ok_or_else(|| {
        Error::input("a release's programs cannot be built from a detected list")
            .at(&set.location)
            .help("name the targets")
    })
}

impl<'a> PlannedSet<'a> {
    pub fn new(set: &'a ProgramSet, project: &'a Project<'_>) -> Result<Self> {
        let members = project.invocation.workspace()?.members.iter();
        let all = Vec::from_iter(members.flat_map(|member| {
            let binaries = member.targets.iter().filter(|target| target.is_bin());
            binaries.map(move |binary| (binary.name.as_str(), member))
        }));
        let (own, others): (Vec<_>, Vec<_>) =
            (all.iter().copied()).partition(|(_, member)| member.id == project.package.id);
        let mut binaries = Vec::new();
        for name in &set.bins {
            let mut known = own.iter().chain(&others);
            binaries.push(*known.find(|(it, _)| *it == name.value).ok_or_else(|| {
                let typed = name.value.escape_debug();
                let error = Error::input(format!("the workspace has no binary `{typed}`"));
                name.blame(error.suggest(&name.value, all.iter().map(|(it, _)| *it)))
            })?);
        }
        if binaries.is_empty() {
            binaries = own;
        }
        if binaries.is_empty() {
            let message = format!("`{}` has no binary to release", project.package.name);
            return Err(Error::input(message).at(&set.location).help(format!(
                "name another member's, as in `{} = {{ archs = [...], bins = [\"{}\"] }}`",
                set.name,
                others.first().map_or("NAME", |(name, _)| name)
            )));
        }
        Ok(Self {
            set,
            targets: targets_of(set, project.manifest())?,
            binaries,
        })
    }

    /// Builds the binaries, and returns them once each is known to hold this set's kernels.
    pub fn build(
        &self,
        project: &Project<'_>,
        terminal: &mut Terminal,
    ) -> Result<Vec<Program>, Stop> {
        let package = project.package;
        let (name, targets) = (&self.set.name, text::short_list(&self.targets));
        terminal.status("Building", format!("the programs `{name}` for {targets}"));

        let mut options = self.options(project.invocation);
        let owners = BTreeSet::from_iter(self.binaries.iter().map(|(_, it)| &it.name));
        options.cargo.packages.package = text::strings(owners);
        options.cargo.features.features = self.set.features.clone();
        options.cargo.features.no_default_features = !self.set.default_features;
        let from_source = package.feature_for_source();
        let from_source = from_source.map(|feature| format!("{}/{feature}", package.name));
        options.cargo.features.features.extend(from_source);
        let invocation = project.invocation.with_options(&options)?;
        // Unlike `--bin`, `--bins` passes over a binary whose required features are off.
        let args = CargoArgs::for_building(&options.cargo)
            .flag("--bins", self.set.bins.is_empty())
            .option("--bin", self.set.bins.iter().map(|it| &it.value));
        let mut cargo = Cargo::new(&invocation, terminal)?;
        let members = invocation.workspace()?.members.iter();
        let names = Vec::from_iter(members.map(|member| member.name.as_str()));
        cargo.set(FROM_SOURCE_VARIABLE, names.join(","));
        let mut scripts = cargo.build("build", &args, terminal)?;
        if request_missed_reruns(&scripts, invocation.env(), terminal)? {
            scripts = cargo.build("build", &args, terminal)?;
        }

        let mut artifacts = cargo.artifacts.iter();
        let own = artifacts.rfind(|artifact| artifact.package_id == package.id);
        let own = own.ok_or_else(|| {
            self.error(format!("they do not depend on `{}`", package.name))
                .help("correct `bins`, or add the feature that makes them use it to `features`")
        })?;
        let expected = self.expected(project, own.features.clone(), terminal)?;
        let bundle = self.embedded_bundle(&expected, &scripts, package)?;

        let mut programs = Vec::new();
        for (binary, owner) in &self.binaries {
            let mut artifacts = cargo.artifacts.iter().rev();
            let file = artifacts.find_map(|artifact| {
                let is_it = artifact.package_id == owner.id && artifact.target.name == *binary;
                artifact.executable.as_ref().filter(|_| is_it)
            });
            let Some(file) = file else { continue };
            let bytes = fs_err::read(file)?;
            if let Some(part) = missing_part(&bytes, &bundle, &expected)? {
                let error = self.error(format!("the binary `{binary}` does not hold {part}"));
                return Err(error
                    .note("the linker leaves out the kernels that a binary does not use")
                    .help("list the binaries that use the kernels in this set's `bins`")
                    .into());
            }
            let path = format!("{FOLDER}/{name}/{}", file.file_name().unwrap_or(binary));
            programs.push(Program { path, bytes });
        }
        if programs.is_empty() {
            let error = self.error("each binary requires a feature that is off".to_owned());
            return Err(error.help("add it to this set's `features`").into());
        }
        Ok(programs)
    }

    /// The command's options that say how to build. The manifest alone says what to build.
    fn options(&self, invocation: &Invocation<'_>) -> Common {
        let typed = &invocation.options.cargo;
        let mut options = Common::default();
        options.lists.arch = text::strings(&self.targets);
        options.output.verbose = invocation.options.output.verbose;
        options.output.quiet = invocation.options.output.quiet;
        let cargo = &mut options.cargo;
        cargo.manifest.clone_from(&typed.manifest);
        cargo.release = typed.profile.is_none();
        cargo.profile.clone_from(&typed.profile);
        cargo.target.clone_from(&typed.target);
        cargo.target_dir.clone_from(&typed.target_dir);
        cargo.config.clone_from(&typed.config);
        (cargo.jobs, cargo.locked) = (typed.jobs, typed.locked);
        (cargo.offline, cargo.frozen) = (typed.offline, typed.frozen);
        options
    }

    /// Builds the package's kernels as a release, for this set and the features that cargo resolved.
    /// The build script has filled the cache. Unlike that script, this enforces pins and limits.
    fn expected(
        &self,
        project: &Project<'_>,
        features: Vec<String>,
        terminal: &mut Terminal,
    ) -> Result<Built, Stop> {
        let mut options = self.options(project.invocation);
        options.cargo.packages.package = vec![project.package.name.clone()];
        options.cargo.features.features = features;
        options.cargo.features.no_default_features = true;
        let invocation = project.invocation.with_options(&options)?;
        let project = Project::load_to_release(&invocation, project.package, terminal)?;
        let planned = BTreeSet::from_iter(project.plan().targets.iter().copied());
        if !planned.is_superset(&self.targets) {
            let left_out = text::short_list(&self.targets - &planned);
            let package = &project.package.name;
            return Err(self
                .error(format!("`{package}` builds nothing for {left_out}"))
                .help("if a feature turns that backend on, add it to this set's `features`")
                .help("if GPU_BUILD_BACKEND is set, unset it")
                .into());
        }
        let built = project.run(goals::dist, terminal)?.built;
        release::check_size(&built.bundle, project.manifest())?;
        Ok(built)
    }

    /// The bundle that the build script gave to rustc. Its compression follows the profile, so its
    /// images are compared and not its bytes.
    fn embedded_bundle(
        &self,
        expected: &Built,
        scripts: &BTreeSet<ScriptOutput>,
        package: &Package,
    ) -> Result<BundleFile> {
        let images = |index: &Index| {
            let all = index.images.iter();
            Vec::from_iter(all.map(|it| (index.modules[it.module].clone(), it.target, it.hash)))
        };
        let mut error = self
            .error(format!(
                "no build script embeds the kernels of `{}`",
                package.name
            ))
            .help("`cargo gpu-build init` adds one");
        for script in scripts.iter().filter(|it| it.package == package.id) {
            let bundle = BundleFile::read(&script.out_dir.bundle())?;
            let (found, wanted) = (&bundle.index, &expected.bundle.index);
            if !found.stub && found.targets == wanted.targets && images(found) == images(wanted) {
                return Ok(bundle);
            }
            error = self
                .error(format!("the build script of `{}` made other kernels than `dist` does", package.name))
                .help("check that Cargo.toml takes cargo-gpu-build from the same source as this command");
        }
        Err(error)
    }

    fn error(&self, cause: String) -> Error {
        let name = &self.set.name;
        Error::input(format!("cannot release the programs `{name}`: {cause}"))
            .at(&self.set.location)
    }
}

/// Names a part of the package's GPU code that the binary lacks. A binary may have more, from its
/// dependencies.
fn missing_part(binary: &[u8], bundle: &BundleFile, expected: &Built) -> Result<Option<String>> {
    let package = &expected.plan.package;
    if !bundle.index.images.is_empty() && os::find_bytes(binary, &bundle.bytes).is_none() {
        return Ok(Some(format!("the bundle of `{package}`")));
    }
    let images = |code: GpuCode| Vec::from_iter(code.images().map(|(_, it)| (it.target, it.bytes)));
    let mut held = images(inspect::read(binary, package, Depth::Images)?);
    // Another build system has made the code, and its build script has checked the targets.
    if expected.plan.only_lists_targets && held.is_empty() {
        return Ok(Some("any GPU code".to_owned()));
    }
    for library in &expected.libraries {
        let name = &library.file.name;
        for image in images(inspect::read(&library.archive, name, Depth::Images)?) {
            match held.iter().position(|it| *it == image) {
                Some(position) => drop(held.swap_remove(position)),
                None => return Ok(Some(format!("the library `{name}` for {}", image.0))),
            }
        }
    }
    Ok(None)
}
