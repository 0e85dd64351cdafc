//! Runs the steps of `nvcc -c` ourselves, with no shell: one job for the host, one for each
//! architecture, and one that embeds the device code.

use std::path::Path;

use super::dry_run::{DryRun, PrintedCommand};
use super::library::{OBJECT, gencode_flags};
use super::nvcc::{self, Nvcc};
use super::pipeline::{DeviceSteps, HostSteps, Stage, Unexpected, placeholder};
use super::printed::{self, ask_for_steps};
use super::{ArchGroup, host_kernels};
use crate::job::{
    Action, Arg, Artifact, Command, DEPFILE, JobId, Jobs, Output, Part, Recipe, Scan, SourceUse,
    Step, Summarise,
};
use crate::plan::LibrarySource;
use crate::support::error::Result;
use crate::toolchain::JobContext;
use crate::toolchain::options::{Shortcut, gnu};

pub struct Replay<'a> {
    source: &'a LibrarySource,
    groups: &'a [ArchGroup<'a>],
    host: Pass<'a>,
    /// One for each group. Each has a dry run of its own, since rules can give it other flags.
    devices: Vec<Pass<'a>>,
}

/// One side's settings, and the commands that nvcc would run with them.
struct Pass<'a> {
    nvcc: &'a Nvcc<'a>,
    run: DryRun,
}

/// A job whose first step is one of nvcc's front ends.
struct FrontEnd {
    parts: Vec<Part>,
    recipe: Recipe,
    writes_module_id: bool,
}

impl<'a> Replay<'a> {
    /// Asks nvcc what it would run.
    pub fn ask(
        source: &'a LibrarySource,
        host: &'a Nvcc<'a>,
        groups: &'a [ArchGroup<'a>],
        devices: &'a [Nvcc<'a>],
        context: &'a JobContext<'a>,
    ) -> Result<Self> {
        let pass = |nvcc: &'a Nvcc<'a>| {
            let run = dry_run(nvcc, groups, &source.path, context)?;
            Ok(Pass { nvcc, run })
        };
        Ok(Self {
            source,
            groups,
            host: pass(host)?,
            devices: devices.iter().map(pass).collect::<Result<_>>()?,
        })
    }

    /// Returns the job that makes the object. It adds no job if the commands are not as expected.
    pub fn add_jobs(&self, jobs: &mut Jobs) -> Result<JobId, Unexpected> {
        let host = HostSteps::find(&self.host.run, self.groups)?;
        let mut devices = Vec::new();
        for (group, pass) in self.groups.iter().zip(&self.devices) {
            devices.push((group, pass, DeviceSteps::find(&pass.run, group)?));
        }
        if !devices
            .iter()
            .any(|(_, _, steps)| steps.stubs == host.stubs)
        {
            return Err("no run of cicc writes the host's launch stubs".to_owned());
        }
        // nvcc takes the stubs from its last target. A kernel that a rule keeps from that target
        // would then be registered for none, so such a target is passed over.
        let is_excused = |target| self.source.excused_targets.contains(target);
        let agreeing = devices
            .iter()
            .rfind(|(group, ..)| !group.targets.iter().any(is_excused));
        let stubs = agreeing.map_or(host.stubs, |(_, _, steps)| steps.stubs);

        let mut front_ends = vec![FrontEnd {
            parts: vec![Part::Host],
            recipe: self.host.host_recipe(&host),
            writes_module_id: host.split.writes_module_id(),
        }];
        for (group, pass, steps) in devices {
            front_ends.push(FrontEnd {
                parts: group.parts(),
                recipe: pass.device_recipe(&steps, group, stubs),
                writes_module_id: steps.cicc.writes_module_id(),
            });
        }
        if front_ends
            .iter()
            .filter(|each| each.writes_module_id)
            .count()
            != 1
        {
            return Err("the module ID is not written exactly once".to_owned());
        }

        front_ends.sort_by_key(|each| !each.writes_module_id);
        let mut module_id: Option<Artifact> = None;
        let mut embedded = Vec::new();
        for FrontEnd {
            parts, mut recipe, ..
        } in front_ends
        {
            let outputs = recipe.steps.iter().flat_map(|step| &step.writes);
            let outputs: Vec<String> = outputs.map(|output| output.name.clone()).collect();
            if let Some(file) = &module_id {
                recipe.inputs.push((file.name.clone(), file.clone()));
                recipe.steps[0].reads.push(file.name.clone());
            } else {
                recipe.steps[0].writes.push(Output::file(host.module_id));
            }
            let job = jobs.add(&self.source.path, parts, recipe);
            module_id.get_or_insert(job.file(host.module_id));
            for name in &outputs {
                let local_name = if name == stubs { host.stubs } else { name };
                embedded.push((local_name.to_owned(), job.file(name)));
            }
        }
        let embed = self.host.embed_recipe(&host, embedded);
        Ok(jobs.add(&self.source.path, vec![Part::Embed], embed))
    }
}

fn dry_run(
    nvcc: &Nvcc<'_>,
    groups: &[ArchGroup<'_>],
    source: &Path,
    context: &JobContext<'_>,
) -> Result<DryRun> {
    let command = nvcc
        .command()
        .arg("-c")
        .args(gencode_flags(groups))
        .args(nvcc.seed_flag(placeholder::SEED))
        .args([
            "-Xcompiler",
            placeholder::HOST_FLAGS,
            "-include",
            placeholder::HEADER,
            placeholder::SOURCE,
        ])
        .output(OBJECT);
    ask_for_steps(command, nvcc.compiler(), source, context)
}

impl Pass<'_> {
    fn recipe(&self) -> Recipe {
        Recipe {
            obstacle: self.nvcc.flags.explain(&[Shortcut::EarlyCutoff]),
            ..self.nvcc.recipe()
        }
    }

    fn host_recipe(&self, host: &HostSteps<'_>) -> Recipe {
        let step = Step::compile(
            self.command(host.split.command),
            Output::file(host.split.output),
        );
        Recipe {
            scans: vec![self.scan(&host.preprocess, nvcc::summarise_host)],
            steps: vec![step],
            ..self.recipe()
        }
    }

    fn device_recipe(
        &self,
        device: &DeviceSteps<'_>,
        group: &ArchGroup<'_>,
        wanted_stubs: &str,
    ) -> Recipe {
        let mut recipe = self.recipe();
        recipe.scans = vec![self.scan(&device.preprocess, nvcc::summarise_device)];

        let ptx = device.cicc.output;
        let mut front_end = Step::compile(
            self.device_tool(device.cicc.command),
            Output::image(ptx, group.ptx()),
        );
        if device.stubs == wanted_stubs {
            front_end.writes.push(Output::file(device.stubs));
        }
        recipe.steps.push(front_end);
        if let Some(ptxas) = &device.ptxas {
            let cubin = Output::image(ptxas.output, group.cubin());
            recipe.steps.push(Step::convert(
                self.device_tool(ptxas.command),
                vec![ptx.to_owned()],
                cubin,
            ));
        }
        recipe
    }

    fn embed_recipe(&self, host: &HostSteps<'_>, files: Vec<(String, Artifact)>) -> Recipe {
        let mut recipe = self.recipe();
        recipe.inputs = files;
        // The host's assembler runs here, and reads the files that the source names in `.incbin`.
        recipe.scans = vec![self.scan(&host.preprocess, nvcc::summarise_host)];
        recipe.steps = vec![Step {
            actions: vec![
                Action::Run(self.command(host.fatbinary)),
                Action::Run(self.command(host.compile)),
            ],
            sources: SourceUse::All,
            reads: recipe.input_names(),
            writes: vec![Output::file(OBJECT)],
        }];
        let list_kernels = self
            .command(&host.compile.without_output())
            .args(host_kernels::FLAGS)
            .args(["-iquote".into(), Arg::job_file(host_kernels::HEADERS)])
            .output(host_kernels::OBJECT);
        let reads = vec![host.split.output.to_owned(), host.stubs.to_owned()];
        let step = host_kernels::step(list_kernels, reads, Some(host.images));
        recipe.steps.push(step);
        recipe
    }

    fn command(&self, printed: &PrintedCommand) -> Command {
        printed::command(printed, &self.run, self.nvcc)
    }

    fn device_tool(&self, printed: &PrintedCommand) -> Command {
        printed::device_tool(printed, &self.run, self.nvcc)
    }

    fn scan(&self, preprocess: &Stage<'_>, summarise: Summarise) -> Scan {
        let flags = &self.nvcc.flags;

        Scan {
            command: self
                .command(preprocess.command)
                .args(gnu::SCAN_FLAGS.iter().copied())
                .arg(Arg::job_file(DEPFILE)),
            output: preprocess.output.to_owned(),
            forced_includes: flags.forced_includes(),
            summarise: flags.allows(Shortcut::EarlyCutoff).then_some(summarise),
        }
    }
}
