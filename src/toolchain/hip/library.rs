//! A library's source as jobs: one for each target's device code, one for the host, and one that
//! embeds the device code in an object of its own.

use gpu_bundle::Target;

use super::clang::{self, Clang};
use super::embed::{self, DEVICE_OBJECT};
use super::{Hip, container, host_kernels};
use crate::job::{
    Arg, Artifact, Command, Driver, Jobs, Note, Part, Recipe, Step, StepOutput, Wrapping,
};
use crate::plan::{LibraryPlan, LibrarySource};
use crate::support::error::Result;
use crate::toolchain::find::probe::Probed;
use crate::toolchain::options::flags::{self, Flags};
use crate::toolchain::options::{Opt, Shortcut, Tool};
use crate::toolchain::seal::SourceObjects;
use crate::toolchain::{JobContext, Probe, functions};

const HOST_OBJECT: &str = "host.o";

pub fn add_objects(
    hip: &Hip,
    library: &LibraryPlan,
    source: &LibrarySource,
    context: &JobContext<'_>,
    jobs: &mut Jobs,
) -> Result<SourceObjects> {
    let mut clang = Clang::for_library(hip, library, context)?;
    let flags = clang.flags(&source.path, &source.host_settings, Some(library))?;
    clang.source_id = Some(flags.source_id(&context.scope_of(library)));
    let list_kernels = |jobs: &mut Jobs| host_kernels::add_job(&clang, source, &flags, jobs);
    Ok(SourceObjects {
        objects: add_compilation(&clang, source, &flags, context, jobs)?,
        host_kernels: context
            .host
            .makes_elf()
            .then(|| list_kernels(jobs))
            .transpose()?,
    })
}

/// The optimiser is turned off, and not down, so that the host's precompiled header still fits.
pub fn describe_functions(
    hip: &Hip,
    library: &LibraryPlan,
    source: &LibrarySource,
    context: &JobContext<'_>,
) -> Result<Recipe> {
    let mut clang = Clang::for_library(hip, library, context)?;
    let flags = clang.flags(&source.path, &source.host_settings, Some(library))?;
    clang.source_id = Some(flags.source_id(&context.scope_of(library)));
    let pass = clang.host_pass(&flags);
    let mut recipe =
        clang.host_recipe(pass.clone(), source, &flags, StepOutput::file(HOST_OBJECT))?;
    let compile = clang
        .with_source(pass, &flags)
        .args(functions::DEBUG_FLAGS)
        .arg(functions::FLAG_FOR_CLANG)
        .args(["-c", "-Xclang", "-disable-llvm-passes"]);
    recipe.steps = vec![functions::step(compile)];
    Ok(recipe)
}

pub fn add_compilation(
    clang: &Clang<'_>,
    source: &LibrarySource,
    flags: &Flags,
    context: &JobContext<'_>,
    jobs: &mut Jobs,
) -> Result<Vec<Artifact>> {
    // Only flags that every pass gets can rule out the fan-out. Flags for the host cannot affect
    // how the passes fit together, and some do not work behind `-Xarch_host`. If the targets'
    // settings differ, there is no plain command to fall back on.
    let mut shared = flags
        .options
        .iter()
        .filter(|option| option.tool != Tool::Host);
    let obstacle = shared.find(|option| !option.effect.allows(Shortcut::FanOut));
    if source.is_uniform() && (context.is_plain || obstacle.is_some()) {
        return Ok(vec![add_single_job(
            clang,
            source,
            flags,
            context.probe,
            jobs,
        )?]);
    }

    let mut images = Vec::new();
    for unit in &source.row.units {
        images.push((unit.target, clang.add_image(unit, jobs)?));
    }
    let pass = clang.host_pass(flags);
    let mut host = clang.host_recipe(pass.clone(), source, flags, StepOutput::file(HOST_OBJECT))?;

    if !clang.host_obeys_source_id() || context.host.platform.is_msvc() {
        host.pch = None;
        let pass = clang.with_forced_source_id(pass);
        host.steps = vec![compile_with_bundle(clang.with_source(pass, flags))];
        container::add_step(&mut host, images);
        return Ok(vec![
            jobs.add(&source.path, vec![Part::Host], host)
                .file(HOST_OBJECT),
        ]);
    }
    let host = jobs
        .add(&source.path, vec![Part::Host], host)
        .file(HOST_OBJECT);
    let mut embed = Recipe::new(&clang.compiler, flags.roots.clone());
    embed.inputs.push((HOST_OBJECT.to_owned(), host.clone()));
    embed
        .steps
        .push(embed::step(clang, embed.input_names(), false, context));
    container::add_step(&mut embed, images);
    Ok(vec![
        host,
        jobs.add(&source.path, vec![Part::Embed], embed)
            .file(DEVICE_OBJECT),
    ])
}

/// Clang's ordinary command, which compiles the host and every target.
pub fn add_single_job(
    clang: &Clang<'_>,
    source: &LibrarySource,
    flags: &Flags,
    probe: &Probe<'_>,
    jobs: &mut Jobs,
) -> Result<Artifact> {
    let targets: Vec<Target> = source.row.units.iter().map(|unit| unit.target).collect();
    let mut passes: Vec<Command> = targets
        .iter()
        .map(|target| clang.device_pass(flags, *target))
        .collect();
    passes.push(clang.host_pass(flags));
    let mut all_passes = clang
        .base
        .clone()
        .args(
            targets
                .iter()
                .map(|target| format!("--offload-arch={target}")),
        )
        .args(clang.code_object_version(&targets));
    for option in &flags.options {
        all_passes = all_passes.args(args_for_all_passes(option, clang, probe)?);
    }

    let mut recipe = flags.recipe(&clang.compiler);
    recipe.obstacle = flags.explain(&[Shortcut::FanOut]);
    for pass in passes {
        recipe.scans.push(clang::scan(
            clang.with_source(pass, flags),
            flags.forced_includes(),
        ));
    }
    let command = clang
        .with_source(all_passes, flags)
        .arg("-c")
        .output(HOST_OBJECT)
        .wrapped(Wrapping::Local(Driver::Clang));
    recipe.steps = vec![Step::compile(command, StepOutput::object(HOST_OBJECT))];
    recipe.notes.push(Note::Verbose(format!(
        "{} is compiled by one command for all targets",
        source.path.display()
    )));
    let parts = targets
        .into_iter()
        .map(Part::Device)
        .chain([Part::Host])
        .collect();
    Ok(jobs.add(&source.path, parts, recipe).file(HOST_OBJECT))
}

/// `-Xarch_host` takes one word, so a host option's value is joined to it.
fn args_for_all_passes(option: &Opt, clang: &Clang<'_>, probe: &Probe<'_>) -> Result<Vec<Arg>> {
    let joined = match &option.words[..] {
        [name, value] if name == "-include" => format!("--include={value}"),
        [name, value] if name.starts_with("--") => format!("{name}={value}"),
        words => words.concat(),
    };
    Ok(match option.tool {
        Tool::Driver if clang::is_shared(option) => flags::args_of(option).collect(),
        Tool::Host if is_for_the_driver(&joined, clang, probe)? => flags::args_of(option).collect(),
        Tool::Host => vec!["-Xarch_host".into(), Arg::path(joined)],
        Tool::Driver | Tool::Implied => Vec::new(),
    })
}

/// Whether a flag, such as `-m64`, describes the host to clang's driver, and so cannot be given to
/// one pass alone.
fn is_for_the_driver(flag: &str, clang: &Clang<'_>, probe: &Probe<'_>) -> Result<bool> {
    let compiler = &clang.compiler;
    probe.remember(&("-Xarch_host", compiler.identity, flag), || {
        let mut command = probe.command(&compiler.program);
        command.args([
            "-###",
            "-nogpuinc",
            "-nogpulib",
            "-c",
            "-Xarch_host",
            flag,
            "empty.hip",
        ]);
        let exit = probe.run(&mut command, &[("empty.hip", "")])?;
        Ok(Probed::new(
            exit.output.contains("invalid Xarch argument"),
            [],
        ))
    })
}

/// The host pass that puts the bundle into its own object, and so must wait for the device code.
fn compile_with_bundle(host_pass: Command) -> Step {
    let command = host_pass.arg("-c").output(HOST_OBJECT).forward(
        "-Xclang",
        [
            "-fcuda-include-gpubinary".into(),
            Arg::job_file(container::FILE),
        ],
    );
    Step {
        reads: vec![container::FILE.to_owned()],
        ..Step::compile(command, StepOutput::file(HOST_OBJECT))
    }
}
