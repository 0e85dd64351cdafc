//! A library's source as jobs: nvcc's own steps replayed, or else one `nvcc -c` for all targets.
//!
//! Separate `-cubin` runs would not do, since cub puts the whole list of targets into the names of
//! its kernels.

use gpu_bundle::Version;

use super::nvcc::Nvcc;
use super::replay::{self, Replay};
use super::{ArchGroup, Cuda, host_kernels};
use crate::job::{Arg, JobId, Jobs, Note, Part, Recipe, Step, StepOutput, Wrapping};
use crate::plan::{LibraryPlan, LibrarySource};
use crate::support::error::{Error, Result};
use crate::support::text;
use crate::toolchain::options::Shortcut;
use crate::toolchain::seal::{HOST_KERNELS, SourceObjects};
use crate::toolchain::{JobContext, functions};

/// The object's name. nvcc derives the names of its temporary files from it, and the object records
/// one of those. With no extension here, the recorded name is the same as in a replay.
pub const OBJECT: &str = "kernel";

pub fn add_object(
    cuda: &Cuda,
    library: &LibraryPlan,
    source: &LibrarySource,
    context: &JobContext<'_>,
    jobs: &mut Jobs,
) -> Result<SourceObjects> {
    let job = add_jobs(cuda, library, source, context, jobs)?;
    Ok(SourceObjects {
        objects: vec![job.file(OBJECT)],
        host_kernels: (context.host.makes_elf() && !context.is_verbatim)
            .then(|| job.file(HOST_KERNELS)),
    })
}

/// The host's steps run alone if they can be replayed. Otherwise nvcc runs a device's front end too.
pub fn describe_functions(
    cuda: &Cuda,
    library: &LibraryPlan,
    source: &LibrarySource,
    context: &JobContext<'_>,
) -> Result<Recipe> {
    let nvcc = Nvcc::for_library(cuda, &source.path, &source.host_settings, library, context)?;
    let groups = arch_groups(source)?;
    let mut flags = [&functions::DEBUG_FLAGS[..], &functions::LITTLE_OPTIMISATION].concat();
    flags.extend(
        cuda.has_clang_for_host()
            .then_some(functions::FLAG_FOR_CLANG),
    );
    if !context.is_plain
        && let Some(recipe) = replay::describe_functions(source, &nvcc, &groups, &flags, context)?
    {
        return Ok(recipe);
    }
    let mut recipe = single_command(&nvcc, &groups)?;
    let skips_code = nvcc.compiler().version >= Version::new(12, 8);
    let compile = (nvcc.command().args(["-c", "-w"]))
        .args(gencode_flags(&groups, false))
        .args(skips_code.then_some("-fdevice-syntax-only"))
        .forward("-Xcompiler", flags);
    recipe.steps = vec![functions::step(nvcc.with_source(compile)?)];
    Ok(recipe)
}

/// Returns the last job.
fn add_jobs(
    cuda: &Cuda,
    library: &LibraryPlan,
    source: &LibrarySource,
    context: &JobContext<'_>,
    jobs: &mut Jobs,
) -> Result<JobId> {
    let path = source.path.display();
    let nvcc_with = |settings| Nvcc::for_library(cuda, &source.path, settings, library, context);
    let host = nvcc_with(&source.host_settings)?;
    let groups = arch_groups(source)?;

    let mut notes = Vec::new();
    // No plain command gives targets different settings, or shares PTX by the preprocessed text. For
    // those the source is replayed even under GPU_BUILD_PLAIN or a wrapper.
    let shares_ptx = groups.iter().any(|group| !group.ptx_peers.is_empty())
        && host.flags.obstacle_to(Shortcut::FanOut).is_none();
    let prefers_one_command = source.is_uniform()
        && !shares_ptx
        && (!host.flags.allows(Shortcut::FanOut) || host.wraps_nvcc());
    if !host.is_msvc && !prefers_one_command {
        let devices: Vec<Nvcc<'_>> = groups
            .iter()
            .map(|group| nvcc_with(group.settings))
            .collect::<Result<_>>()?;
        let replay = Replay::ask(source, &host, &groups, &devices, context)?;
        match replay.add_jobs(jobs) {
            Ok(job) => return Ok(job),
            Err(why) => notes.push(format!(
                "the steps of {} are not understood: {why}",
                cuda.compiler.name
            )),
        }
    }
    if !source.is_uniform() {
        let message = format!(
            "rules give the targets of {path} different settings, and {} can only take them \
             together",
            cuda.compiler.name
        );
        let suspect = host.flags.obstacle_to(Shortcut::FanOut);
        return Err(Error::input(message)
            .notes(notes)
            .notes(suspect.map(|option| format!("the cause may be {option}")))
            .help("test __CUDA_ARCH__ in the source instead"));
    }
    notes.push(format!("{path} is compiled by one command for all targets"));
    let mut recipe = single_command(&host, &groups)?;
    recipe.notes.extend(notes.into_iter().map(Note::Verbose));
    recipe.obstacle = host.flags.explain(&[Shortcut::FanOut]);
    let parts = groups
        .iter()
        .flat_map(ArchGroup::parts)
        .chain([Part::Host])
        .collect();
    Ok(jobs.add(&source.path, parts, recipe))
}

fn arch_groups(source: &LibrarySource) -> Result<Vec<ArchGroup<'_>>> {
    let mut groups = ArchGroup::of(&source.row.units);
    groups.sort_by_key(|group| group.arch);
    if let Some([group, _]) = groups.windows(2).find(|pair| pair[0].arch == pair[1].arch) {
        let message = format!(
            "rules give {} and {} different settings for {}",
            group.cubin(),
            group.ptx(),
            source.path.display()
        );
        return Err(Error::input(message)
            .help("a library compiles them as one: select both, as with \">=sm_80\""));
    }
    Ok(groups)
}

/// `with_ir` adds link-time IR beside each cubin. The link takes the IR, and the checks of a library
/// read the cubin, since nothing can read the IR.
pub fn gencode_flags(groups: &[ArchGroup<'_>], with_ir: bool) -> Vec<String> {
    let mut flags = Vec::new();
    for group in groups {
        let mut code = text::strings(&group.targets).join(",");
        if with_ir && group.has_cubin() {
            code += &group.cubin().to_string().replace("sm_", ",lto_");
        }
        flags.extend([
            "-gencode".to_owned(),
            format!("arch={},code=[{code}]", group.ptx()),
        ]);
    }
    flags
}

fn single_command(nvcc: &Nvcc<'_>, groups: &[ArchGroup<'_>]) -> Result<Recipe> {
    let mut recipe = nvcc.recipe();
    for group in groups {
        recipe.scans.push(nvcc.scan(Some(group.arch))?);
    }
    recipe.scans.push(nvcc.scan(None)?);
    // Without --objdir-as-tempdir, the object would hold the name of a temporary file.
    let compile = || {
        let command = nvcc
            .command()
            .args(["-c", "--objdir-as-tempdir"])
            .args(gencode_flags(groups, nvcc.has_lto))
            .args(nvcc.stable_naming())
            .args(nvcc.stable_path_flag("-Xcudafe"));
        nvcc.with_source(command)
    };
    let command = compile()?.output(OBJECT).wrapped(Wrapping::Anywhere);
    recipe.steps = vec![Step::compile(command, StepOutput::object(OBJECT))];
    if !nvcc.is_msvc && !nvcc.is_verbatim() {
        let skips_code = nvcc.compiler().version >= Version::new(12, 8);
        let command = compile()?
            .arg("-w")
            .args(skips_code.then_some("-fdevice-syntax-only"))
            .forward("-Xcompiler", host_kernels::FLAGS)
            .arg(Arg::job_file_after(
                "-Xcompiler=-iquote,",
                host_kernels::HEADERS,
            ))
            .output(host_kernels::OBJECT);
        recipe
            .steps
            .push(host_kernels::step(command, Vec::new(), None));
    }
    Ok(recipe)
}
