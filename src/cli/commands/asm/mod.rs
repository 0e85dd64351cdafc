//! `asm`: one kernel's instructions beside its source lines.
//!
//! The instructions come from the image that a build makes. Line information could change them, so a
//! second image has it, and only lends its lines.

mod listing;
mod search;

use std::collections::BTreeSet;

use gpu_bundle::{Backend, Target};

use self::search::{Found, Search};
use crate::cli::Stop;
use crate::cli::args::Asm;
use crate::cli::invocation::Invocation;
use crate::cli::output::json::Message;
use crate::cli::output::{Columns, Terminal};
use crate::cli::project::{Project, nothing_to_build};
use crate::image::kernels::Kernel;
use crate::pipeline::goals::{CompiledImage, WithoutWarnings};
use crate::pipeline::{PlannedPackage, Session};
use crate::plan::{self, overrides};
use crate::support::env::Env;
use crate::support::error::{Error, ErrorKind, Result};
use crate::support::event::Reporter;
use crate::support::text;
use crate::toolchain::disassembly;

pub fn run(
    invocation: &Invocation<'_>,
    options: &Asm,
    terminal: &mut Terminal,
) -> Result<(), Stop> {
    if invocation.is_stub() {
        let error = Error::input("a stub has no kernels to show");
        return Err(error.help("unset GPU_BUILD_STUB and DOCS_RS").into());
    }
    let project = Project::load_to_build(invocation, invocation.one_package("asm")?, terminal)?;
    project.planned.announce(terminal);
    let (wanted, is_typed) = (options.kernel.as_deref(), invocation.is_list_typed());
    let mut targets = targets_of(&project, options)?;
    if !is_typed {
        let missing = project.planned.backends_without_compiler();
        targets.sort_by_key(|target| missing.contains(&target.backend()));
    }
    let mut has_found = false;
    let mut others = BTreeSet::new();
    for &target in &targets {
        let search = Search {
            package: as_shipped(&project, target)?,
            options: invocation.build_options()?,
            target,
            wants_ptx: options.ptx,
        };
        let (images, found) = search.find(wanted.unwrap_or_default(), terminal)?;
        terminal.clear_progress();
        match (&found[..], wanted) {
            ([], _) => {
                others.extend(
                    images
                        .iter()
                        .flat_map(|it| &it.kernels)
                        .map(Kernel::demangled),
                );
                if is_typed && targets.len() > 1 {
                    terminal.warn(format!("{target} has no such kernel"));
                }
                continue;
            }
            ([only], Some(_)) => {
                if has_found {
                    terminal.show("");
                }
                let image = &images[only.image];
                show(&search, image, &image.kernels[only.kernel], terminal)?;
            }
            (_, Some(name)) => {
                list(&images, &found, terminal);
                return Err(
                    Error::input(format!("{} kernels match `{name}`", found.len()))
                        .help(
                            "give a longer part of the name, or the mangled name, or the source \
                             too, as `FILE:NAME`",
                        )
                        .into(),
                );
            }
            (_, None) => list(&images, &found, terminal),
        }
        has_found = true;
        if !is_typed {
            let rest = text::short_list(targets.iter().filter(|it| **it != target));
            if !rest.is_empty() {
                terminal.note(&format!("this is for {target}; use `--arch` to see {rest}"));
            }
            break;
        }
    }
    if has_found {
        return Ok(());
    }
    let error = Error::input(format!(
        "no kernel's name has `{}`",
        wanted.unwrap_or_default()
    ));
    let error = error
        .notes((!others.is_empty()).then(|| format!("there is {}", text::short_list(&others))));
    Err(error
        .help(
            "`cargo gpu-build asm` lists the kernels; a template is among them only if the source \
             instantiates it",
        )
        .into())
}

fn targets_of(project: &Project<'_>, options: &Asm) -> Result<Vec<Target>> {
    let mut targets = BTreeSet::from_iter(project.plan().units().map(|unit| unit.target));
    if targets.is_empty() {
        return Err(nothing_to_build());
    }
    targets.retain(|target| !options.ptx || target.backend() == Backend::Cuda);
    if targets.is_empty() {
        return Err(Error::input("only NVIDIA's targets have PTX")
            .help("leave `--ptx` out, or name one with `--arch`"));
    }
    Ok(targets.into_iter().collect())
}

/// The package as it is built for a target's backend. A target's code may depend on the rest of the
/// list, as under `share-ptx`. So here `--arch` only chooses from the package's list, if it can.
fn as_shipped<'a>(project: &Project<'a>, target: Target) -> Result<PlannedPackage<'a>> {
    let package = &project.planned;
    let for_list = |list: &BTreeSet<Target>| {
        let own = list.iter().filter(|it| it.backend() == target.backend());
        package.with_targets(own.copied().collect())
    };
    let mut untyped = Env::default();
    for (name, value) in package.config.env.all() {
        if ![overrides::ARCH, overrides::ARCH_FROM].contains(&name) {
            untyped.set(name, value);
        }
    }
    let of_rules = package.config.list_of_rules(&package.manifest);
    let own = plan::resolve(
        &package.manifest,
        of_rules,
        &[target.backend()],
        &untyped,
        package.machine,
    );
    match own.and_then(|list| for_list(&list.targets)) {
        Ok(shipped) if shipped.plan.units().any(|unit| unit.target == target) => Ok(shipped),
        _ => for_list(&package.list.targets),
    }
}

fn list(images: &[CompiledImage], found: &[Found], terminal: &mut Terminal) {
    let mut rows = vec![text::strings(["source", "kernel", "symbol"])];
    for Found { image, kernel } in found {
        let (image, kernel) = (&images[*image], &images[*image].kernels[*kernel]);
        rows.push(text::strings([
            &image.title,
            &kernel.demangled(),
            &kernel.name,
        ]));
        terminal.json(Message::Candidate {
            kernel: &kernel.name,
            demangled: kernel.demangled(),
            source: &image.title,
            target: image.target,
        });
    }
    terminal.table(rows, Columns::keys(&[0]));
}

fn show(
    search: &Search<'_>,
    image: &CompiledImage,
    kernel: &Kernel,
    terminal: &mut Terminal,
) -> Result<()> {
    let package = &search.package;
    let disassemble = |image: &CompiledImage, symbol: &str| {
        let session = Session::for_probes(package.machine, &package.manifest.toolchains)?;
        let probe = &session.toolchains.probe;
        disassembly::of_kernel(&image.bytes, image.target, symbol, &image.compiler, probe)
    };
    let mut instructions = disassemble(image, &kernel.name)?;
    if instructions.iter().all(|it| it.line.is_none()) {
        let twins = search.with_lines(image, &mut WithoutWarnings(terminal));
        terminal.clear_progress();
        let with_lines = twins.and_then(|twins| {
            let kernels = twins
                .iter()
                .flat_map(|it| it.kernels.iter().map(move |own| (it, own)));
            let namesakes = kernels.filter(|(_, it)| it.lasting_name() == kernel.lasting_name());
            let twin = namesakes.min_by_key(|(_, it)| it.name != kernel.name);
            let (twin, own) =
                twin.ok_or_else(|| Error::input("a build with them lacks the kernel"))?;
            disassemble(twin, &own.name)
        });
        match with_lines.map(|it| disassembly::take_lines(&mut instructions, &it)) {
            Ok(0) => {}
            Ok(count) => terminal.warn(format!(
                "line information changes this kernel's code. The instructions below are those that \
                 ship: {count} of them have no line, and the others' lines may be off"
            )),
            Err(error) if error.kind() == ErrorKind::Interrupted => return Err(error),
            Err(error) => terminal.warn(format!("there are no source lines: {}", error.message())),
        }
    }
    listing::show(image, kernel, &instructions, &package.plan.root, terminal);
    Ok(())
}
