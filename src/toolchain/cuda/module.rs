//! A module as jobs: one for each architecture, which makes its PTX and then its cubin.

use std::path::Path;

use gpu_bundle::internal::Kind;
use gpu_bundle::{Target, Version};

use super::nvcc::{self, Nvcc, PREPROCESSED};
use super::pipeline::placeholder;
use super::signatures::{describing_step, lowering_flag};
use super::{ArchGroup, Cuda, printed};
use crate::job::{Arg, Artifact, Command, Jobs, Output, Part, Recipe, Roots, Step};
use crate::plan::Unit;
use crate::support::error::{Error, Result};
use crate::toolchain::JobContext;
use crate::toolchain::options::{Opt, Shortcut};
use crate::toolchain::signatures::verifying_step;

const PTX: &str = "kernel.ptx";
const CUBIN: &str = "kernel.cubin";
const FATBIN: &str = "module.fatbin";

pub fn add_images(
    cuda: &Cuda,
    group: &ArchGroup<'_>,
    context: &JobContext<'_>,
    jobs: &mut Jobs,
) -> Result<Vec<(Target, Artifact)>> {
    let nvcc = Nvcc::for_module(cuda, group.source, group.settings, context)?;
    refuse_tile_code(&nvcc)?;
    let mut recipe = nvcc.recipe();
    let mut scan = nvcc.scan(Some(group.arch))?;
    recipe.obstacle = nvcc.flags.explain(&[Shortcut::SplitSteps]);
    let has_bindings = context.plan.bindings.is_some();
    let mut split = None;
    if nvcc.flags.allows(Shortcut::SplitSteps) && !nvcc.wraps_nvcc() && !nvcc.is_msvc {
        split = split_steps(&nvcc, group, context)?;
    }
    if let Some(steps) = split {
        scan.summarise = Some(nvcc::summarise_device);
        recipe.steps = steps;
    } else {
        recipe.steps = plain_steps(&nvcc, group)?;
        if has_bindings {
            recipe.steps.push(separate_describing_step(&nvcc, group)?);
        }
    }
    if has_bindings {
        for &target in &group.targets {
            recipe
                .steps
                .push(verifying_step(&output_for(target).name, target));
        }
    }
    recipe.scans = vec![scan];
    let job = jobs.add(group.source, group.parts(), recipe);
    Ok(group
        .targets
        .iter()
        .map(|&target| (target, job.file(&output_for(target).name)))
        .collect())
}

/// Adds the job that only parses a unit.
pub fn add_check(nvcc: &Nvcc<'_>, unit: &Unit, jobs: &mut Jobs) -> Result<()> {
    let (Kind::Cubin(arch) | Kind::Ptx(arch)) = unit.target.kind() else {
        return Ok(());
    };
    let mut command = command_for(nvcc, Kind::Ptx(arch).into());
    if nvcc.compiler().version >= Version::new(12, 8) {
        command = command.arg("-fdevice-syntax-only");
    }
    let mut recipe = nvcc.recipe();
    recipe.scans = vec![nvcc.scan(Some(arch))?];
    recipe.steps = vec![Step::check(
        if nvcc.flags.allows(Shortcut::SplitSteps) && !nvcc.is_msvc {
            command.arg(Arg::job_file(PREPROCESSED)).output(PTX)
        } else {
            nvcc.with_source(command)?.output(PTX)
        },
    )];
    jobs.add(&unit.source, vec![Part::Check(unit.target)], recipe);
    Ok(())
}

/// nvcc puts tile kernels into a second image, which it drops from a cubin or PTX without a word.
fn refuse_tile_code(nvcc: &Nvcc<'_>) -> Result<()> {
    let is_tile =
        |option: &&Opt| option.starts_with("--enable-tile") || option.starts_with("-enable-tile");
    match nvcc.flags.options.iter().find(is_tile) {
        Some(option) => Err(
            Error::input(format!("the flag {option} cannot be used for a module"))
                .note("its tile kernels would be missing from the image")
                .help("put that source in a library"),
        ),
        None => Ok(()),
    }
}

/// nvcc's ordinary command for each target.
fn plain_steps(nvcc: &Nvcc<'_>, group: &ArchGroup<'_>) -> Result<Vec<Step>> {
    let mut steps = Vec::new();
    for &target in &group.targets {
        let output = output_for(target);
        let command = nvcc.with_source(command_for(nvcc, target).args(nvcc.stable_naming()))?;
        steps.push(Step::compile(
            command.output(&output.name).wrappable(),
            output,
        ));
    }
    Ok(steps)
}

/// A plain command stays as it is, and a wrapper would not bring the front end's files back.
fn separate_describing_step(nvcc: &Nvcc<'_>, group: &ArchGroup<'_>) -> Result<Step> {
    const OUTPUT: &str = "described.ptx";
    let front_end = command_for(nvcc, group.ptx())
        .args(nvcc.stable_naming())
        .arg("-w")
        .arg(lowering_flag());
    let front_end = nvcc.with_source(front_end)?.output(OUTPUT);
    Ok(describing_step(
        front_end,
        Output::file(OUTPUT),
        group.ptx(),
        &nvcc.flags.roots,
    ))
}

/// Compiles the scan's text to PTX, and that to a cubin. It is `None` if the wrapper is to be given
/// nvcc's tools, and those are not as expected.
fn split_steps(
    nvcc: &Nvcc<'_>,
    group: &ArchGroup<'_>,
    context: &JobContext<'_>,
) -> Result<Option<Vec<Step>>> {
    let has_bindings = context.plan.bindings.is_some();
    // With a placeholder for the source's name, one dry run serves all sources.
    let naming = if nvcc.wraps_device_tools() {
        Vec::from_iter(nvcc.seed_flag(placeholder::SEED))
    } else {
        nvcc.stable_naming().collect()
    };
    let mut front_end = command_for(nvcc, group.ptx())
        .args(naming)
        .arg(Arg::job_file(PREPROCESSED))
        .output(PTX);
    // sccache leaves the names of these files out of its key, so all of its entries must have them.
    if has_bindings || nvcc.wraps_device_tools() {
        front_end = front_end.arg(lowering_flag());
    }
    let Some(front_end) = for_wrapper(front_end, nvcc, group, context)? else {
        return Ok(None);
    };

    let ptx = output_for(group.ptx());
    let first = if has_bindings {
        describing_step(front_end, ptx, group.ptx(), &nvcc.flags.roots)
    } else {
        Step::compile(front_end, ptx)
    };
    let mut steps = vec![first];
    if group.has_cubin() {
        let ptxas = command_for(nvcc, group.cubin())
            .arg(Arg::job_file(PTX))
            .output(CUBIN);
        let Some(ptxas) = for_wrapper(ptxas, nvcc, group, context)? else {
            return Ok(None);
        };
        steps.push(Step::convert(
            ptxas,
            vec![PTX.to_owned()],
            output_for(group.cubin()),
        ));
    }
    Ok(Some(steps))
}

/// The command itself, or for a wrapper the one tool that it would run.
fn for_wrapper(
    command: Command,
    nvcc: &Nvcc<'_>,
    group: &ArchGroup<'_>,
    context: &JobContext<'_>,
) -> Result<Option<Command>> {
    if !nvcc.wraps_device_tools() {
        return Ok(Some(command));
    }
    let run = printed::ask_for_steps(command, nvcc.compiler(), group.source, context)?;
    Ok(match &run.commands[..] {
        [tool] => Some(printed::device_tool(tool, &run, nvcc)),
        _ => None,
    })
}

fn command_for(nvcc: &Nvcc<'_>, target: Target) -> Command {
    let mode = if target.is_ptx() { "-ptx" } else { "-cubin" };
    nvcc.command().arg(mode).arg(format!("-arch={target}"))
}

fn output_for(target: Target) -> Output {
    Output::image(if target.is_ptx() { PTX } else { CUBIN }, target)
}

pub fn add_fatbin(
    cuda: &Cuda,
    module: &str,
    images: Vec<(Target, Artifact)>,
    jobs: &mut Jobs,
) -> Artifact {
    let mut recipe = Recipe::new(&cuda.compiler, Roots::new(&cuda.compiler.roots, &[]));
    // Compression would raise the oldest driver that reads the file.
    let mut command = Command::new(&cuda.tools.fatbinary)
        .args(["-64", "--compress=false"])
        .arg(Arg::job_file_after("--create=", FATBIN));
    for (target, image) in images {
        let name = target.to_string();
        let kind = if target.is_ptx() { "ptx" } else { "elf" };
        let number = name.rsplit('_').next().unwrap_or_default();
        command = command.arg(Arg::job_file_after(
            &format!("--image3=kind={kind},sm={number},file="),
            &name,
        ));
        recipe.inputs.push((name, image));
    }
    recipe.steps = vec![Step::convert(
        command,
        recipe.input_names(),
        Output::file(FATBIN),
    )];
    jobs.add(Path::new(module), vec![Part::Container("fatbin")], recipe)
        .file(FATBIN)
}
