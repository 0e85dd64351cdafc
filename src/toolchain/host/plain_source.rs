//! A library's C and C++ files that have no device code, which the host's compiler gets alone.

use std::sync::Arc;

use crate::job::{
    Arg, Artifact, Command, Compiler, DEPFILE, Jobs, Part, Recipe, Scan, Step, StepOutput,
};
use crate::plan::{Language, LibraryPlan, LibrarySource, Settings};
use crate::support::error::{Error, Result};
use crate::toolchain::options::flags::Flags;
use crate::toolchain::options::{CompilerOptions, Effect, Opt, Tool, gnu};
use crate::toolchain::{JobContext, functions, vendor};

const OBJECT: &str = "host.o";
const PREPROCESSED: &str = "host.i";

/// A host compiler with gcc's command line.
pub struct HostCompiler {
    /// The compiler, with the flags that let a source include the headers of the GPU's runtime.
    pub command: Command,
    /// The GPU compiler that this host compiler comes with.
    pub compiler: Arc<Compiler>,
    pub is_clang: bool,
}

impl HostCompiler {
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
        let compile = command.arg("-c").output(OBJECT).wrappable();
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
        let options = self.options(is_c, settings, library, context)?;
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

    /// The host compiler's options. Of the GPU compiler's options, it gets only those that decide
    /// what a header means.
    fn options(
        &self,
        is_c: bool,
        settings: &Settings,

        library: &LibraryPlan,
        context: &JobContext<'_>,
    ) -> Result<CompilerOptions> {
        let gather = vendor(library.backend).gather_options;
        let mut options = gather(settings, &context.plan.root, context.probe.env)?;
        options
            .list
            .retain(|option| option.effect.only_preprocesses() || is_standard(option));
        for option in options.list.iter_mut().filter(|option| is_standard(option)) {
            option.words = vec![format!("-std={}", option.value)];
        }
        options.add_host_flags(library)?;
        let host = context.host;
        let foreign = if is_c { &host.c_flags } else { &host.flags };
        options.add_foreign(foreign, Some(&self.command), context.probe)?;
        // Forced headers are written for the GPU's sources, which are C++.
        options.list.retain(|option| match option.effect {
            Effect::ForcedInclude => !is_c || option.tool == Tool::Host,
            _ => !is_standard(option) || option.value.contains("++") != is_c,
        });
        Ok(options)
    }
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
