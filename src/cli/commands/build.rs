//! `build`, `test`, `run` and `bench`: cargo builds, and what its scripts made is written under
//! `target/gpu`.

use std::collections::BTreeSet;
use std::path::Path;

use super::emulate::Emulation;
use crate::cli::Stop;
use crate::cli::args::{Launch, Selection};
use crate::cli::cargo::{Cargo, CargoArgs, Package, Script, ScriptOutput};
use crate::cli::invocation::Invocation;
use crate::cli::output::results::ResultsFolder;
use crate::cli::output::{Terminal, shortened};
use crate::cli::project::{Project, nothing_to_build};
use crate::exec::process;
use crate::image::gpub::BundleFile;
use crate::pipeline::handover::Report;
use crate::support::env::Env;
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;

const LOADER_PATH: &str = "LD_LIBRARY_PATH";
/// The exit status of a program whose shared libraries cannot be loaded.
const LOADER_HAS_FAILED: u8 = 127;

/// A command of cargo's that builds a program and starts it.
#[derive(Clone, Copy, PartialEq)]
pub enum Launcher {
    Test,
    Run,
    Bench,
}

/// What one script has left.
struct Delivery<'a> {
    script: &'a ScriptOutput,
    bundle: BundleFile,
    /// `None` for the script of `gpu-prebuilt`, and for one with another format of the handover.
    report: Option<Report>,
}

pub fn run(
    invocation: &Invocation<'_>,
    selection: &Selection,
    terminal: &mut Terminal,
) -> Result<(), Stop> {
    let options = &invocation.options.cargo;
    let args = invocation
        .cargo_args()?
        .selecting(selection)
        .flag("--keep-going", options.keep_going);
    let mut cargo = Cargo::new(invocation, terminal)?;
    build(
        invocation,
        &mut cargo,
        "build",
        &args,
        invocation.profile(),
        None,
        terminal,
    )
    .map(drop)
}

/// The program gets the terminal to itself, so cargo runs twice: to build, and then to launch.
pub fn launch(
    invocation: &Invocation<'_>,
    launcher: Launcher,
    options: &Launch,
    terminal: &mut Terminal,
) -> Result<(), Stop> {
    let command = match launcher {
        Launcher::Test => "test",
        Launcher::Run => "run",
        Launcher::Bench => "bench",
    };
    let profile = match invocation.options.cargo.profile {
        None if launcher == Launcher::Bench => "release",
        _ => invocation.profile(),
    };
    let args = invocation.cargo_args()?.selecting(&options.selection);
    let mut cargo = Cargo::new(invocation, terminal)?;
    cargo.is_preparing = !options.no_run;
    let mut emulation = Emulation::new(invocation, options, &mut cargo)?;
    // Cargo has no `--no-run` for `run` or `--doc`.
    let (build_command, build_args) = match launcher {
        Launcher::Run => ("build", args.clone()),
        // A doc test may launch the kernels of a dev-dependency, which `build` leaves out.
        _ if options.doc && emulation.is_some() => {
            (command, args.clone().words(["--lib", "--no-run"]))
        }
        _ if options.doc => ("build", args.clone()),
        _ => (command, args.clone().words(["--no-run"])),
    };
    let scripts = build(
        invocation,
        &mut cargo,
        build_command,
        &build_args,
        profile,
        emulation.as_mut(),
        terminal,
    )?;
    if options.no_run {
        return Ok(());
    }
    if let Some(path) = loader_path(&scripts, invocation.env()) {
        cargo.set(LOADER_PATH, path);
    }
    let args = args
        .flag("--doc", options.doc)
        .flag("--no-fail-fast", options.no_fail_fast)
        .words(&options.args)
        .flag("--", !options.trailing.is_empty())
        .words(&options.trailing);
    let Some(mut emulation) = emulation else {
        let outcome = cargo.launch(command, args, terminal);
        if matches!(outcome, Err(Stop::Status(LOADER_HAS_FAILED))) {
            suggest_own_loader(&scripts, terminal);
        }
        return outcome;
    };
    emulation.start(&mut cargo, terminal)?;
    let outcome = cargo.launch(command, args, terminal);
    emulation.finish(outcome, terminal)
}

/// The user's own path, and then the folders of the shared libraries that the scripts have found.
/// Returns `None` if there are no such folders.
fn loader_path(scripts: &BTreeSet<ScriptOutput>, env: &Env) -> Option<String> {
    let reports = scripts.iter().filter_map(|script| script.out_dir.report());
    let found = reports.flat_map(|report| report.loader_folders);
    // The loader would split a folder's name at these characters.
    let found = found.filter_map(|it| {
        it.to_str()
            .filter(|it| !it.contains([':', ';']))
            .map(String::from)
    });
    let mut folders = Vec::from_iter(found);
    let mut seen = BTreeSet::new();
    folders.retain(|folder| seen.insert(folder.clone()));
    if folders.is_empty() {
        return None;
    }
    folders.splice(..0, env.get_unwatched(LOADER_PATH).map(String::from));
    Some(folders.join(":"))
}

/// Says how to start a program that links the HIP runtime of a toolchain from Debian. The tool does
/// not use that toolchain's loader unasked, since it would replace the user's own runner, and
/// `std::env::current_exe` would then name the loader.
fn suggest_own_loader(scripts: &BTreeSet<ScriptOutput>, terminal: &mut Terminal) {
    let mut reports = scripts.iter().filter_map(|script| script.out_dir.report());
    let Some(loader) = reports.find_map(|report| report.own_loader) else {
        return;
    };
    let folder = loader.parent().unwrap_or(&loader);
    let words = [loader.as_path(), Path::new("--library-path"), folder];
    let runner = toml_edit::Array::from_iter(words.map(|it| it.display().to_string()));
    let setting = format!("target.\"cfg(unix)\".runner={runner}");
    terminal.error(
        &Error::input("the program links a HIP runtime that this system's loader cannot load")
            .note("that runtime is from Debian's packages, and needs their own C library")
            .help(format!(
                "to start the program with that C library, add --config {}",
                process::quote(&setting)
            ))
            .help("or build with AMD's toolchain: pin `toolchain.hip = \"10\"`, and run `cargo gpu-build toolchain install`"),
    );
}

/// Returns the scripts that have built kernels.
fn build(
    invocation: &Invocation<'_>,
    cargo: &mut Cargo<'_>,
    command: &str,
    args: &CargoArgs,
    profile: &str,
    mut emulation: Option<&mut Emulation<'_>>,
    terminal: &mut Terminal,
) -> Result<BTreeSet<ScriptOutput>, Stop> {
    let packages = invocation.kernel_packages_for_cargo()?;
    let mut has_built = false;
    for package in packages
        .iter()
        .filter(|package| package.script != Script::Ours)
    {
        has_built |= build_without_script(invocation, package, emulation.as_deref_mut(), terminal)?;
    }
    let mut scripts = cargo.build(command, args, terminal)?;
    if request_missed_reruns(&scripts, invocation.env(), terminal)? {
        scripts = cargo.build(command, args, terminal)?;
    }
    has_built |= write_results(
        invocation,
        &scripts,
        profile,
        cargo.listener_folder(),
        terminal,
    )?;

    if let Some(emulation) = emulation {
        emulation.add_scripts(&scripts)?;
    }

    let mut silent = packages.iter().filter(|package| {
        package.script == Script::Ours && scripts.iter().all(|script| script.package != package.id)
    });
    if has_built {
        for package in silent {
            terminal.warn(did_not_call_us(package));
        }
        return Ok(scripts);
    }
    Err(Stop::Error(match silent.next() {
        Some(package) => Error::input(did_not_call_us(package))
            .help("call it from the main function of build.rs"),
        None if scripts.is_empty() && packages.is_empty() => invocation.no_kernels(),
        None => nothing_to_build(),
    }))
}

fn did_not_call_us(package: &Package) -> String {
    format!(
        "the build script of `{}` did not call `cargo_gpu_build::build_script()`",
        package.name
    )
}

/// Returns whether there was anything to build.
fn build_without_script(
    invocation: &Invocation<'_>,
    package: &Package,
    emulation: Option<&mut Emulation<'_>>,
    terminal: &mut Terminal,
) -> Result<bool, Stop> {
    let project = Project::load_to_build(invocation, package, terminal)?;
    let built = project.build(terminal)?;
    let has_work = built.plan.has_work();
    if let Some(emulation) = emulation {
        emulation.add_project(&project, &built, terminal)?;
    }
    project.write_results(built, terminal)?;
    terminal.warn(format!(
        "`{}` has no build script that embeds its kernels; `cargo gpu-build init` adds one",
        package.name
    ));
    Ok(has_work)
}

/// Cargo compares only modification times. This finds the scripts whose inputs have changed in
/// other ways, and asks cargo to run them again. Returns whether there are any.
pub fn request_missed_reruns(
    scripts: &BTreeSet<ScriptOutput>,
    env: &Env,
    terminal: &mut Terminal,
) -> Result<bool> {
    let mut has_requested = false;
    for ScriptOutput { out_dir, .. } in scripts {
        let Some(report) = out_dir.report() else {
            continue;
        };
        let file = report.stamps.first_changed().map(shortened);
        if let Some(changed) = file.or_else(|| report.programs.first_changed(env)) {
            terminal.status("Dirty", format!("{}: {changed} changed", report.package));
            out_dir.request_rerun()?;
            has_requested = true;
        }
    }
    Ok(has_requested)
}

/// Returns whether any script has built something.
fn write_results(
    invocation: &Invocation<'_>,
    scripts: &BTreeSet<ScriptOutput>,
    profile: &str,
    listener: &Path,
    terminal: &mut Terminal,
) -> Result<bool> {
    let mut has_built = false;
    let mut deliveries = Vec::new();
    for script in scripts {
        deliveries.push(Delivery {
            script,
            bundle: BundleFile::read(&script.out_dir.bundle())?,
            report: script.out_dir.report(),
        });
    }
    let members = &invocation.workspace()?.members;
    check_tuning(invocation, &deliveries, members)?;
    for delivery in &deliveries {
        let is_member = members
            .iter()
            .any(|member| member.id == delivery.script.package);
        let has_namesake = deliveries.iter().any(|other| {
            other.package() == delivery.package() && other.script.package != delivery.script.package
        });
        let version = (has_namesake && !is_member).then(|| delivery.script.version());
        let folder = ResultsFolder::new(
            &invocation.profile_folder(profile)?,
            delivery.package(),
            version,
        );
        has_built |= delivery.write(&folder, listener, terminal)?;
    }
    Ok(has_built)
}

/// Refuses a program whose kernels have not got the command's `-D`, `--module` or `--line-info`.
fn check_tuning(
    invocation: &Invocation<'_>,
    deliveries: &[Delivery<'_>],
    members: &[Package],
) -> Result<()> {
    let tuning = &invocation.tuning;
    if tuning.is_empty() || deliveries.is_empty() {
        return Ok(());
    }
    let is_own = |it: &&Delivery<'_>| members.iter().any(|member| member.id == it.script.package);
    let mut own = deliveries.iter().filter(is_own).peekable();
    if own.peek().is_none() {
        return Err(Error::input(format!(
            "`{tuning}` is for the workspace's own kernels, but all kernels of this build belong \
             to dependencies"
        )));
    }
    match own.find(|it| !it.bundle.is_tuned() && !it.bundle.index.stub) {
        Some(delivery) => {
            let name = delivery.package();
            Err(Error::input(format!(
                "the build script of `{name}` has not built it with `{tuning}`"
            ))
            .help(format!(
                "if it takes a prebuilt file, select it too, with `-p {name}`"
            )))
        }
        None => Ok(()),
    }
}

impl Delivery<'_> {
    fn package(&self) -> &str {
        match &self.report {
            Some(report) => &report.package,
            None => &self.bundle.index.package,
        }
    }

    /// Returns whether the script has built something.
    fn write(
        &self,
        folder: &ResultsFolder,
        listener: &Path,
        terminal: &mut Terminal,
    ) -> Result<bool> {
        let nothing_compiled = BTreeSet::new();
        let Some(report) = &self.report else {
            folder.write(&self.bundle, &nothing_compiled, Vec::new(), terminal)?;
            return Ok(true);
        };
        let mut compiled = &report.compiled;
        let ran_in_this_build = report.listener.as_deref() == Some(listener);
        if !ran_in_this_build {
            compiled = &nothing_compiled;
            for event in &report.standing_events {
                terminal.report(event.clone());
            }
        }
        let mut libraries = Vec::new();
        for library in &report.libraries {
            let path = self.script.out_dir.libraries().join(&library.file_name);
            libraries.push((library.clone(), fs_err::read(path)?));
        }
        folder.write(&self.bundle, compiled, libraries, terminal)?;
        let index = &self.bundle.index;
        let has_code = !index.images.is_empty() || !report.libraries.is_empty();
        Ok(index.stub || has_code || report.has_handed_over)
    }
}
