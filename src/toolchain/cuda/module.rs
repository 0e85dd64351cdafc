//! A module as jobs: one for each architecture, which makes its PTX and then its cubin.

use std::path::Path;

use gpu_bundle::internal::Kind;
use gpu_bundle::{Target, Version};

use super::dry_run::DryRun;
use super::nvcc::{self, Nvcc, PREPROCESSED};
use super::printed_steps::placeholder;
use super::signatures::{describing_step, lowering_flag};
use super::{ArchGroup, Cuda, printed};
use crate::job::{
    Arg, Artifact, Command, JobId, Jobs, Part, Recipe, Roots, Scan, Step, StepOutput, Wrapping,
};
use crate::plan::Unit;
use crate::support::error::{Error, Result};
use crate::toolchain::JobContext;
use crate::toolchain::options::{Opt, Shortcut};
use crate::toolchain::signatures::verifying_step;

const PTX: &str = "kernel.ptx";
const CUBIN: &str = "kernel.cubin";
const FATBIN: &str = "module.fatbin";

/// Adds a job for each group, and returns the image of each target.
pub fn add_images(
    cuda: &Cuda,
    groups: &[ArchGroup<'_>],
    context: &JobContext<'_>,
    jobs: &mut Jobs,
) -> Result<Vec<(Target, Artifact)>> {
    let mut added: Vec<(&ArchGroup<'_>, JobId)> = Vec::new();
    let mut images = Vec::new();
    for group in groups {
        let nvcc = Nvcc::for_module(cuda, group.source, group.settings, context)?;
        refuse_tile_code(&nvcc)?;
        let commands = Commands::choose(&nvcc, group, context)?;
        let mut recipe = nvcc.recipe();
        recipe.obstacle = nvcc.flags.explain(&[Shortcut::SplitSteps]);
        recipe.scans = vec![commands.scan(group)?];
        recipe.steps = commands.steps(group)?;
        let mut leaders = Vec::new();
        for &(leader, job) in added.iter().filter(|(other, _)| group.may_follow(other)) {
            leaders.push(leader.as_leader(job, commands.scan(leader)?, commands.steps(leader)?));
        }
        recipe.sharing = group.sharing(leaders, &nvcc);
        let job = jobs.add(group.source, group.parts(), recipe);
        added.push((group, job));
        let image_of = |&target: &Target| (target, job.file(&output_for(target).name));
        images.extend(group.targets.iter().map(image_of));
    }
    Ok(images)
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

/// Makes the steps of one group's job.
struct Commands<'a> {
    nvcc: &'a Nvcc<'a>,
    group: &'a ArchGroup<'a>,
    context: &'a JobContext<'a>,
    /// Whether the scan's text is compiled to PTX and that to a cubin, each in a step of its own.
    /// Otherwise each target gets nvcc's ordinary command.
    is_split: bool,
}

impl<'a> Commands<'a> {
    fn choose(
        nvcc: &'a Nvcc<'a>,
        group: &'a ArchGroup<'a>,
        context: &'a JobContext<'a>,
    ) -> Result<Self> {
        let mut commands = Self {
            nvcc,
            group,
            context,
            is_split: nvcc.flags.allows(Shortcut::SplitSteps)
                && !nvcc.wraps_nvcc()
                && !nvcc.is_msvc,
        };
        // sccache can be given a step only if nvcc runs exactly one tool for it.
        if commands.is_split && nvcc.wraps_device_tools() {
            let ptxas = group.has_cubin().then(|| commands.ptxas());
            for command in ptxas.into_iter().chain([commands.front_end(group)]) {
                commands.is_split &= commands.dry_run(command)?.commands.len() == 1;
            }
        }
        Ok(commands)
    }

    fn scan(&self, of: &ArchGroup<'_>) -> Result<Scan> {
        Ok(Scan {
            summarise: self.is_split.then_some(nvcc::summarise_device),
            ..self.nvcc.scan(Some(of.arch))?
        })
    }

    /// The job's steps. Its cubin is assembled from the PTX of `leader`, which may be its own group.
    fn steps(&self, leader: &ArchGroup<'_>) -> Result<Vec<Step>> {
        let group = self.group;
        let mut steps = Vec::new();
        if group.has_cubin() {
            steps.extend(self.cubin_steps(leader)?);
            steps.extend(self.verifying_step(group.cubin()));
        }
        if group.has_ptx() {
            let has_own_ptx = self.is_split && group.has_cubin() && leader.arch == group.arch;
            if !self.is_split {
                steps.push(self.plain_step(command_for(self.nvcc, group.ptx()), group.ptx())?);
                steps.extend(
                    self.separate_describing_step()?
                        .filter(|_| !group.has_cubin()),
                );
            } else if !has_own_ptx {
                steps.push(self.ptx_step(group)?);
            }
            steps.extend(self.verifying_step(group.ptx()));
        }
        Ok(steps)
    }

    fn cubin_steps(&self, leader: &ArchGroup<'_>) -> Result<Vec<Step>> {
        let cubin = self.group.cubin();
        if self.is_split {
            let ptxas = self.for_wrapper(self.ptxas())?;
            return Ok(vec![
                self.ptx_step(leader)?,
                Step::convert(ptxas, vec![PTX.to_owned()], output_for(cubin)),
            ]);
        }
        let command = if leader.arch == self.group.arch {
            command_for(self.nvcc, cubin)
        } else {
            let gencode = format!("arch={},code={cubin}", leader.ptx());
            self.nvcc.command().args(["-cubin", "-gencode", &gencode])
        };
        let mut steps = vec![self.plain_step(command, cubin)?];
        steps.extend(self.separate_describing_step()?);
        Ok(steps)
    }

    fn plain_step(&self, command: Command, target: Target) -> Result<Step> {
        let nvcc = self.nvcc;
        let output = output_for(target);
        let command = nvcc.with_source(command.args(nvcc.stable_naming()))?;
        Ok(Step::compile(
            command.output(&output.name).wrapped(Wrapping::Anywhere),
            output,
        ))
    }

    /// Compiles the scan's text to the PTX of a group.
    fn ptx_step(&self, of: &ArchGroup<'_>) -> Result<Step> {
        let front_end = self.for_wrapper(self.front_end(of))?;
        let ptx = output_for(of.ptx());
        Ok(if self.has_bindings() {
            describing_step(front_end, ptx, of.ptx(), &self.nvcc.flags.roots)
        } else {
            Step::compile(front_end, ptx)
        })
    }

    /// A plain command stays as it is, and a wrapper would not bring the front end's files back. So
    /// the bindings then take one more run of the front end.
    fn separate_describing_step(&self) -> Result<Option<Step>> {
        const OUTPUT: &str = "described.ptx";
        if !self.has_bindings() {
            return Ok(None);
        }
        let (nvcc, ptx) = (self.nvcc, self.group.ptx());
        let front_end = command_for(nvcc, ptx)
            .args(nvcc.stable_naming())
            .arg("-w")
            .arg(lowering_flag());
        let front_end = nvcc.with_source(front_end)?.output(OUTPUT);
        let step = describing_step(front_end, StepOutput::file(OUTPUT), ptx, &nvcc.flags.roots);
        Ok(Some(step))
    }

    fn verifying_step(&self, target: Target) -> Option<Step> {
        (self.has_bindings()).then(|| verifying_step(&output_for(target).name, target))
    }

    fn has_bindings(&self) -> bool {
        self.context.plan.bindings.is_some()
    }

    fn front_end(&self, of: &ArchGroup<'_>) -> Command {
        let nvcc = self.nvcc;
        // With a placeholder for the source's name, one dry run serves all sources.
        let naming = if nvcc.wraps_device_tools() {
            Vec::from_iter(nvcc.seed_flag(placeholder::SEED))
        } else {
            nvcc.stable_naming().collect()
        };
        let command = command_for(nvcc, of.ptx())
            .args(naming)
            .arg(Arg::job_file(PREPROCESSED))
            .output(PTX);
        // sccache leaves the names of these files out of its key, so all of its entries must have them.
        command.args((self.has_bindings() || nvcc.wraps_device_tools()).then(lowering_flag))
    }

    fn ptxas(&self) -> Command {
        command_for(self.nvcc, self.group.cubin())
            .arg(Arg::job_file(PTX))
            .output(CUBIN)
    }

    /// The command itself, or for sccache the one tool that nvcc would run for it.
    fn for_wrapper(&self, command: Command) -> Result<Command> {
        if self.nvcc.wraps_device_tools()
            && let run = self.dry_run(command.clone())?
            && let [tool] = &run.commands[..]
        {
            return Ok(printed::device_tool(tool, &run, self.nvcc));
        }
        Ok(command)
    }

    fn dry_run(&self, command: Command) -> Result<DryRun> {
        let compiler = self.nvcc.compiler();
        printed::ask_for_steps(command, compiler, self.group.source, self.context)
    }
}

fn command_for(nvcc: &Nvcc<'_>, target: Target) -> Command {
    let mode = if target.is_ptx() { "-ptx" } else { "-cubin" };
    nvcc.command().arg(mode).arg(format!("-arch={target}"))
}

fn output_for(target: Target) -> StepOutput {
    StepOutput::image(if target.is_ptx() { PTX } else { CUBIN }, target)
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
        StepOutput::file(FATBIN),
    )];
    jobs.add(Path::new(module), vec![Part::Container("fatbin")], recipe)
        .file(FATBIN)
}
