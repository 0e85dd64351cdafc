//! A library's C and C++ files that have no device code, which the host's compiler gets alone.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use gpu_bundle::{Backend, Version};

use crate::job::{
    Arg, Artifact, Command, Compiler, DEPFILE, Driver, Jobs, Part, Recipe, Scan, Step, StepOutput,
    Wrapping,
};
use crate::plan::{Language, LibraryPlan, LibrarySource, Settings};
use crate::support::env::Env;
use crate::support::error::{Error, Result};
use crate::support::text;
use crate::toolchain::find::probe::Probed;
use crate::toolchain::options::flags::Flags;
use crate::toolchain::options::{CompilerOptions, Effect, Opt, Tool, gnu};
use crate::toolchain::{JobContext, Toolchain, functions, gather_options};

const OBJECT: &str = "host.o";
const PREPROCESSED: &str = "host.i";

/// A host compiler with gcc's command line.
pub struct HostCompiler {
    /// The compiler, with the flags that let a source include the headers of the GPU's runtime.
    pub command: Command,
    /// The GPU compiler that this host compiler comes with, or else the host compiler itself.
    pub compiler: Arc<Compiler>,
    pub is_clang: bool,
}

impl HostCompiler {
    /// The compiler of a library's plain sources. A library with no backend has no `toolchain`.
    pub fn of(toolchain: Option<&dyn Toolchain>, context: &JobContext<'_>) -> Result<Self> {
        match toolchain {
            Some(toolchain) => toolchain.host_compiler(context),
            None => Self::of_the_system(context),
        }
    }

    fn of_the_system(context: &JobContext<'_>) -> Result<Self> {
        let probe = context.probe;
        let usual = || (["c++", "g++", "clang++"].iter()).find_map(|it| probe.env.find_program(it));
        let Some(program) = context.host.compiler.clone().or_else(usual) else {
            return Err(Error::input("no C++ compiler was found").help("install one, or set CXX"));
        };
        let ask = |args: &[&str]| -> Result<String> {
            let exit = probe.run(probe.command(&program).args(args), &[("empty.cpp", "")])?;
            if !exit.succeeded() {
                let message = format!("{} does not work", program.display());
                return Err(Error::input(message).note(exit.transcript()));
            }
            Ok(exit.output.trim().to_owned())
        };
        let (compiler, is_clang) = probe.remember(&("C++", &program), || {
            let macros = ask(&["-dM", "-E", "empty.cpp"])?;
            let mut parts = BTreeSet::from([program.clone()]);
            // gcc itself is a thin driver in front of these.
            for name in ["cc1plus", "cc1", "as"] {
                parts.extend(
                    probe
                        .env
                        .find_program(&ask(&[&format!("-print-prog-name={name}")])?),
                );
            }
            let version = ask(&["-dumpversion"])?;
            let file_name = program.file_name().unwrap_or_default();
            let number = Version::parse_start(&version).unwrap_or_default();
            let compiler = Compiler {
                // Only the vendors' phrases in messages depend on this, and nvcc's are gcc's too.
                backend: Backend::Cuda,
                program: program.clone(),
                name: format!("{} {version}", file_name.display()),
                version: number,
                release: number,
                targets: Vec::new(),
                roots: Vec::new(),
                library_folders: Vec::new(),
                identity: probe.hash_files(&parts)?,
            };
            let is_clang = text::identifiers(&macros).any(|name| name == "__clang__");
            Ok(Probed::new((compiler, is_clang), parts))
        })?;
        Ok(Self {
            command: Command::new(&program),
            compiler: Arc::new(compiler),
            is_clang,
        })
    }

    pub fn add_object(
        &self,
        source: &LibrarySource,
        library: &LibraryPlan,
        context: &JobContext<'_>,
        jobs: &mut Jobs,
    ) -> Result<Artifact> {
        let (command, flags) = self.command_for(source, &source.host_settings, library, context)?;
        let mut recipe = flags.recipe(&self.compiler);
        recipe.scans = vec![scan(command.clone(), &flags)];
        // Nothing tells here whether the preprocessed text would give the same bytes on a worker.
        let driver = if self.is_clang {
            Driver::Clang
        } else {
            Driver::Gcc
        };
        let compile = (command.arg("-c").output(OBJECT)).wrapped(Wrapping::Local(driver));
        recipe.steps = vec![Step::compile(compile, StepOutput::file(OBJECT))];
        Ok(jobs
            .add(&source.path, vec![Part::Host], recipe)
            .file(OBJECT))
    }

    /// The recipe that describes a source's [functions].
    pub fn functions(
        &self,
        source: &LibrarySource,
        library: &LibraryPlan,
        context: &JobContext<'_>,
    ) -> Result<Recipe> {
        let (command, flags) = self.command_for(source, &source.host_settings, library, context)?;
        let mut recipe = flags.recipe(&self.compiler);
        recipe.scans = vec![scan(command.clone(), &flags)];
        let compile = command
            .args(functions::DEBUG_FLAGS)
            .args(functions::LITTLE_OPTIMISATION)
            .args(self.is_clang.then_some(functions::FLAG_FOR_CLANG));
        recipe.steps = vec![functions::step(compile.arg("-c"))];
        Ok(recipe)
    }

    /// A recipe with no step, and the scan that preprocesses a source.
    pub fn scan(
        &self,
        source: &LibrarySource,
        settings: &Settings,
        library: &LibraryPlan,
        context: &JobContext<'_>,
    ) -> Result<(Recipe, Scan)> {
        let (command, flags) = self.command_for(source, settings, library, context)?;
        Ok((flags.recipe(&self.compiler), scan(command, &flags)))
    }

    fn command_for(
        &self,
        source: &LibrarySource,
        settings: &Settings,
        library: &LibraryPlan,
        context: &JobContext<'_>,
    ) -> Result<(Command, Flags)> {
        if context.host.platform.is_msvc() {
            let message = format!("{} cannot be compiled for MSVC", source.path.display());
            return Err(Error::input(message).help("build it with the `cc` crate"));
        }
        let is_c = source.language == Language::C;
        let (host, probe) = (context.host, context.probe);
        let mut options = own_options(settings, library, &context.plan.root, probe.env)?;
        let foreign = if is_c { &host.c_flags } else { &host.flags };
        options.add_foreign(foreign, Some(&self.command), probe)?;
        options.list.retain(|option| suits_language(option, is_c));
        let flags = Flags::new(&source.path, options, &self.compiler, context);
        let command = self
            .command
            .clone()
            .args(["-O3", "-fPIC", "-x", if is_c { "c" } else { "c++" }])
            .args(flags.prefix_map_args())
            .args(flags.args(|_| true))
            .arg(flags.source_arg());
        Ok((command, flags))
    }
}

/// The manifest's options for a plain source. Of the GPU compiler's options, it gets only those that
/// decide what a header means.
fn own_options(
    settings: &Settings,
    library: &LibraryPlan,
    package: &Path,
    env: &Env,
) -> Result<CompilerOptions> {
    let mut options = gather_options(library.backend, settings, package, env)?;
    options
        .list
        .retain(|option| option.effect.only_preprocesses() || is_standard(option));
    for option in options.list.iter_mut().filter(|option| is_standard(option)) {
        option.words = vec![format!("-std={}", option.value)];
    }
    options.add_host_flags(library)?;
    Ok(options)
}

/// Forced headers are written for the GPU's sources, which are C++.
fn suits_language(option: &Opt, is_c: bool) -> bool {
    match option.effect {
        Effect::ForcedInclude => !is_c || option.tool == Tool::Host,
        _ => !is_standard(option) || option.value.contains("++") != is_c,
    }
}

/// The words that the manifest gives the compiler of a plain source.
#[cfg(feature = "cli")]
pub fn words_for_plain_source(
    source: &LibrarySource,
    library: &LibraryPlan,
    package: &Path,
    env: &Env,
) -> Result<Vec<String>> {
    let mut options = own_options(&source.host_settings, library, package, env)?.list;
    options.retain(|option| suits_language(option, source.language == Language::C));
    Ok(options.into_iter().flat_map(|it| it.words).collect())
}

fn scan(command: Command, flags: &Flags) -> Scan {
    let command = command.arg("-E").args(gnu::SCAN_FLAGS.iter().copied());
    Scan {
        command: command.arg(Arg::job_file(DEPFILE)).output(PREPROCESSED),
        output: PREPROCESSED.to_owned(),
        forced_includes: flags.forced_includes(),
        summarise: None,
    }
}

fn is_standard(option: &Opt) -> bool {
    let name = option.words[0].trim_start_matches('-');
    name == "std" || name.starts_with("std=")
}
