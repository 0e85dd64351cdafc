//! Turns the plan that was asked for into the plan that is built. Nothing plans again after this.
//!
//! Three things can make the two differ: a prebuilt file that serves the list with other targets, an
//! optional backend with no compiler, and a detected GPU that no compiler here can build for.

mod announce;
mod external;
mod machine;
mod package;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use gpu_bundle::{Backend, Target};

pub use self::machine::ThisMachine;
pub use self::package::PlannedPackage;
use super::prebuilt::{self, Fit};
use super::{Goal, Session, wants_quick};
use crate::bindings;
use crate::support::error::{Error, Result};
use crate::support::event::{Reporter, Silent};
use crate::support::stamp::Stamps;
use crate::support::text;
use crate::toolchain;

/// A package with its final plan.
pub struct Resolved<'a> {
    pub package: PlannedPackage<'a>,
    pub goal: Goal,
    /// How much of the plan needs no compiler.
    pub prebuilt: Fit,
    pub checked: CheckedInputs,
    /// The images of [`Goal::Emulation`], each as a position in the plan's modules and a target.
    pub emulated: BTreeSet<(usize, Target)>,
    /// What [`Goal::Images`] compiles, each as a source and a target.
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    pub selected: BTreeSet<(Arc<Path>, Target)>,
}

/// The inputs that a build checks although no job reads them.
#[derive(Clone, Default)]
pub struct CheckedInputs {
    /// The bindings, and a prebuilt file with all the files that it records.
    pub files: Stamps,
    /// The folders whose listings a prebuilt file records.
    pub listed_folders: BTreeSet<PathBuf>,
}

/// Resolves the plan, announces it, and downloads the pinned sources that it needs.
pub fn resolve<'a>(
    planned: &PlannedPackage<'a>,
    goal: Goal,
    reporter: &mut dyn Reporter,
) -> Result<Resolved<'a>> {
    let resolved = choose_targets(planned, goal, reporter)?;
    if matches!(resolved.prebuilt, Fit::Whole(_)) {
        return Ok(resolved);
    }
    let why_unusable = resolved.prebuilt.why_unusable();
    let fetched = resolved.package.fetch(reporter);
    (fetched.and_then(|()| check_flags_and_mark_relocatable(resolved)))
        .map_err(|error| error.notes(why_unusable))
}

/// The same for `--dry-run`, without the downloads. A flag may name a file in a folder that is not
/// known or not fetched yet, and the flags are then left unread.
#[cfg(feature = "cli")]
pub fn preview<'a>(
    planned: &PlannedPackage<'a>,
    goal: Goal,
    reporter: &mut dyn Reporter,
) -> Result<Resolved<'a>> {
    let resolved = choose_targets(planned, goal, reporter)?;
    let is_prebuilt = matches!(resolved.prebuilt, Fit::Whole(_));
    if is_prebuilt || !resolved.package.plan.variables.are_all_available() {
        return Ok(resolved);
    }
    check_flags_and_mark_relocatable(resolved)
}

fn choose_targets<'a>(
    planned: &PlannedPackage<'a>,
    goal: Goal,
    reporter: &mut dyn Reporter,
) -> Result<Resolved<'a>> {
    if goal.is_release() && wants_quick(planned.config.env) {
        return Err(Error::input("a release cannot be built with `--quick`").help("leave it out"));
    }
    let (plan, tuning) = (&planned.plan, &planned.config.tuning);
    // The bindings may be written for `-D`, so that Rust can be built with it.
    if goal.is_release() && goal != Goal::Signatures {
        tuning.refuse_for_release()?;
    }
    if let Some(file) = plan.bindings.as_ref().filter(|_| tuning.is_linked) {
        bindings::check_defines(&plan.root, file, &tuning.defines)?;
    }
    let mut checked = CheckedInputs {
        files: Stamps::take(plan.bindings.iter().map(|file| plan.root.join(file))),
        ..CheckedInputs::default()
    };
    let (mut package, prebuilt) = match goal {
        Goal::Embed if !tuning.is_empty() && planned.manifest.prebuilt.is_some() => (
            planned.clone(),
            Fit::Stale(format!("it was not built with `{tuning}`")),
        ),
        Goal::Embed if !must_compile(planned) => prebuilt::fit(planned, &mut checked, reporter),
        _ => (planned.clone(), Fit::Unused),
    };
    let is_prebuilt = matches!(prebuilt, Fit::Whole(_));
    if !is_prebuilt && goal != Goal::Stub {
        if !goal.is_release() {
            package = without_missing_backends(package, &prebuilt, reporter)?;
        }
        package = without_unservable_gpus(package, reporter)?;
    }
    package.announce(reporter);
    if is_prebuilt {
        let text = format!("the kernels of {} need no compiler", plan.package);
        reporter.status("Prebuilt", text);
    }
    Ok(Resolved {
        package,
        goal,
        prebuilt,
        checked,
        emulated: BTreeSet::new(),
        selected: BTreeSet::new(),
    })
}

fn must_compile(package: &PlannedPackage<'_>) -> bool {
    let PlannedPackage {
        manifest, config, ..
    } = package;
    manifest.prebuilt.is_some()
        && (config.env.get(super::handover::FROM_SOURCE_VARIABLE))
            .is_some_and(|names| names.split(',').any(|name| name == manifest.package))
}

/// Leaves out each optional backend that is needed and has no compiler. A library may then turn to
/// another backend, which may be missing too.
fn without_missing_backends<'a>(
    mut package: PlannedPackage<'a>,
    prebuilt: &Fit,
    reporter: &mut dyn Reporter,
) -> Result<PlannedPackage<'a>> {
    loop {
        let is_compiled = |backend: &Backend| {
            let mut libraries = package.plan.libraries.iter();
            !matches!(prebuilt, Fit::ModulesOnly(..))
                || libraries.any(|it| it.backend == Some(*backend))
        };
        let mut missing = (package.backends_without_compiler().into_iter()).filter(is_compiled);
        let Some(backend) = missing.find(|backend| package.manifest.is_optional(*backend)) else {
            return Ok(package);
        };
        let (dropped, kept): (BTreeSet<_>, _) =
            (package.list.targets.iter()).partition(|target| target.backend() == backend);
        reporter.warn(format!(
            "no {} compiler was found, so `{}` is built without {}; `cargo gpu-build toolchain \
             install` gets one",
            backend.name().to_uppercase(),
            package.plan.package,
            text::short_list(dropped)
        ));
        package = package.with_targets(kept)?;
        package.short_of_compiler.push(backend);
    }
}

/// Leaves out each detected GPU that no compiler here can serve. Such a GPU often only drives the
/// display, and must not block the rest.
fn without_unservable_gpus<'a>(
    mut package: PlannedPackage<'a>,
    reporter: &mut dyn Reporter,
) -> Result<PlannedPackage<'a>> {
    let detected = &package.list.detected & &package.list.targets;
    if detected.is_empty() {
        return Ok(package);
    }
    let session = Session::for_probes(package.machine, &package.manifest.toolchains)?;
    let mut unservable = Vec::new();
    for target in detected {
        let selected = (session.toolchains).select(target.backend(), None, &mut Silent);
        if let Err(error) = selected.and_then(|it| it.toolchain.check_target(target)) {
            unservable.push((target, error));
        }
    }
    // If nothing would remain, the build itself gives the error.
    if unservable.is_empty() || unservable.len() == package.list.targets.len() {
        return Ok(package);
    }
    let mut kept = package.list.targets.clone();
    for (target, error) in unservable {
        let why = error.message();
        reporter.warn(format!("the detected {target} is left out: {why}"));
        kept.remove(&target);
        package.short_of_compiler.push(target.backend());
    }
    package.with_targets(kept)
}

/// Refuses the flags that no compiler may get, and decides which libraries are relocatable.
fn check_flags_and_mark_relocatable(mut resolved: Resolved<'_>) -> Result<Resolved<'_>> {
    let package = &mut resolved.package;
    let env = package.config.env;
    toolchain::check_flags(&package.plan, env)?;
    if !package.plan.libraries.is_empty() {
        let mut plan = package.plan_for(&package.list.targets)?;
        for library in &mut plan.libraries {
            library.set_linking(toolchain::device_linking(library, &plan.root, env)?);
        }
        package.plan = Rc::new(plan);
    }
    Ok(resolved)
}
