//! `doctor`: the compilers, the GPUs and the cache, and what is missing.

use std::collections::BTreeSet;

use gpu_bundle::internal::Kind;
use gpu_bundle::{Backend, Target};

use super::{cache, targets};
use crate::cli::args::CacheAction;
use crate::cli::invocation::Invocation;
use crate::cli::output::Terminal;
use crate::cli::output::json::{LossyPath, Message};
use crate::cli::project::{Project, list_without_package};
use crate::cli::{Stop, exit_status};
use crate::detect;
use crate::pipeline::Session;
use crate::support::error::{Error, ErrorKind, Result};
use crate::support::event::{Reporter, Silent};
use crate::support::text;
use crate::targets::Detection;
use crate::toolchain::{self, Candidate, Probe, Toolchains};

/// Fails if the current list of targets cannot be built. With no list, fails if a compiler is
/// broken or none is found.
pub fn run(invocation: &Invocation<'_>, terminal: &mut Terminal) -> Result<(), Stop> {
    let wanted = wanted_targets(invocation, terminal)?;
    // `wanted_targets` has warned about any manifest that cannot be read.
    let pins = super::toolchain::pins_in_force(invocation).unwrap_or_default();
    let session = Session::for_probes(&invocation.machine, &pins)?;
    let mut problems = Vec::new();
    let mut has_working_compiler = false;
    for &backend in Backend::ALL {
        terminal.show(&backend.name().to_uppercase());
        let mut targets = wanted.clone();
        targets.retain(|target| target.backend() == backend);
        let Err(error) = examine(backend, &targets, &session.toolchains, terminal) else {
            has_working_compiler = true;
            continue;
        };
        let is_broken = error.kind() != ErrorKind::NoCompiler;
        if !targets.is_empty() || (wanted.is_empty() && is_broken) {
            terminal.show(&format!("  {}", error.message()));
            problems.push(error);
        } else {
            terminal.show(&format!("  {}", error.to_string().replace('\n', "\n  ")));
        }
    }
    session.cache.close(terminal);
    show_gpus(invocation.machine.detection(), terminal);
    cache::run(invocation.env(), CacheAction::Info, terminal)?;

    if problems.is_empty() && !has_working_compiler {
        problems.push(
            Error::input("there is no working GPU compiler")
                .help("run `cargo gpu-build toolchain install`"),
        );
    }
    for problem in &problems {
        terminal.error(problem);
    }
    if !problems.is_empty() {
        return Err(Stop::Status(exit_status(ErrorKind::Input)));
    }
    Ok(())
}

/// The targets to check. The result is empty if there is no list, which is not an error here.
fn wanted_targets(
    invocation: &Invocation<'_>,
    terminal: &mut Terminal,
) -> Result<BTreeSet<Target>> {
    if invocation.has_list() {
        if let Ok(list) = list_without_package(invocation) {
            return Ok(list.targets);
        }
        // The typed list did not resolve, and no package could define a `@set` for it. Report the
        // error.
        if invocation.kernel_packages()?.is_empty() && !invocation.options.lists.arch.is_empty() {
            return targets::without_package(invocation, terminal);
        }
    }
    let mut targets = BTreeSet::new();
    for package in invocation.kernel_packages()? {
        match Project::load(invocation, package, terminal) {
            Ok(project) => targets.extend(project.plan().all_targets()),
            Err(error) => terminal.warn(error.to_string()),
        }
    }
    Ok(targets)
}

/// Shows a backend's compilers, and tests the one that a build would use.
fn examine(
    backend: Backend,
    wanted: &BTreeSet<Target>,
    toolchains: &Toolchains<'_>,
    terminal: &mut Terminal,
) -> Result<()> {
    let probe = &toolchains.probe;
    let selected = toolchains.select(backend, None, &mut Silent);
    for candidate in toolchain::candidates(backend, &toolchains.pins, probe.env)? {
        let is_selected = selected
            .as_ref()
            .is_ok_and(|selected| selected.candidate.program == candidate.program);
        show_candidate(backend, &candidate, is_selected, probe, terminal);
    }
    let selected = selected?;
    let explain = |error: Error| selected.explain(error);
    selected.toolchain.self_test(probe).map_err(explain)?;
    for &target in wanted {
        selected.check_target(target)?;
    }
    if wanted.is_empty() {
        terminal.show("  an empty kernel compiles");
    } else {
        terminal.show(&format!(
            "  an empty kernel compiles, and it has {}",
            text::short_list(wanted)
        ));
    }
    Ok(())
}

fn show_candidate(
    backend: Backend,
    candidate: &Candidate,
    is_selected: bool,
    probe: &Probe<'_>,
    terminal: &mut Terminal,
) {
    const TARGETS_PER_LINE: usize = 8;
    let role = if is_selected { "using" } else { "also" };
    terminal.show(&format!("  {role} {candidate}"));
    let loaded = (toolchain::vendor(backend).load)(candidate, None, probe);
    let compiler = loaded.as_ref().map(|toolchain| toolchain.compiler());
    match compiler {
        Ok(compiler) => {
            terminal.show(&format!("    {}", compiler.name));
            let machine_code = compiler
                .targets
                .iter()
                .filter(|target| !matches!(target.kind(), Kind::Ptx(_)));
            for line in text::strings(machine_code).chunks(TARGETS_PER_LINE) {
                terminal.show(&format!("    {}", line.join(" ")));
            }
        }
        Err(error) => terminal.show(&format!("    {}", error.message())),
    }
    terminal.json(Message::Compiler {
        backend,
        path: LossyPath(&candidate.program),
        why: &candidate.why,
        chosen: is_selected,
        name: compiler.ok().map(|compiler| compiler.name.as_str()),
        targets: compiler.map_or(&[], |compiler| &compiler.targets),
    });
}

fn show_gpus(detection: &Detection, terminal: &mut Terminal) {
    terminal.show("GPUs");
    for (device, source) in &detection.devices {
        terminal.json(Message::Device {
            gpu: device.gpu,
            name: &device.name,
            source,
        });
        let name = format!("{} {}", device.gpu, device.name);
        terminal.show(&format!("  {}, from {source}", name.trim_end()));
    }
    let broken = detect::broken_drivers();
    for fault in &broken {
        terminal.show(&format!("  {fault}"));
    }
    if detection.devices.is_empty() && broken.is_empty() {
        terminal.show("  none was found, and building needs none");
        for tried in &detection.tried {
            terminal.show(&format!("  tried {tried}"));
        }
    }
    for filter in &detection.filters {
        terminal.show(&format!("  {filter} is set"));
    }
    for warning in &detection.warnings {
        terminal.warn(warning.clone());
    }
}
