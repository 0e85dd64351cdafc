//! Which options each command takes.
//!
//! Commands share their structs of options. Each command names the [`Group`]s that have an effect
//! on it, and the other groups are hidden from its help. Most hidden options are still accepted, so
//! that a script can pass one set of options to every command. [`why_refused`] has the exceptions.

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command};

use crate::support::error::{Error, Result};

/// Options that a command takes all of, or none of. Every command takes those that are in no group.
#[derive(Clone, Copy, PartialEq)]
pub enum Group {
    /// A list of GPU targets.
    List,
    /// A list from this machine's GPUs.
    Detection,
    /// One package.
    Package,
    /// Several packages.
    Workspace,
    Features,
    /// The triple of the host code.
    Platform,
    Release,
    /// How cargo builds. Planning may run a build script through cargo, so it needs these too.
    CargoBuild,
    /// What cargo may download or change.
    Network,
    /// How the kernels' jobs are run and reported.
    Jobs,
    Quick,
    Define,
    Module,
    LineInfo,
    Emulation,
    Json,
    /// The binary or example to run.
    Program,
    /// The other Rust targets that have documentation.
    Documented,
    /// The Rust targets that have none.
    Tests,
    TestRunner,
    DocTests,
    NoDeps,
    Rustdoc,
}

use Group::*;

impl Group {
    /// The group of the option with this long name.
    fn of(option: &str) -> Option<Self> {
        Some(match option {
            "arch" | "arch-from" | "backend" => List,
            "detect" | "detect-fallback" => Detection,
            "package" | "manifest-path" => Package,
            "workspace" | "exclude" => Workspace,
            "features" | "all-features" | "no-default-features" => Features,
            "target" => Platform,
            "release" => Release,
            "profile" | "target-dir" | "jobs" => CargoBuild,
            "locked" | "offline" | "frozen" => Network,
            "keep-going" | "explain" | "timings" => Jobs,
            "quick" => Quick,
            "define" => Define,
            "module" => Module,
            "line-info" => LineInfo,
            "emulate" | "max-steps" => Emulation,
            "message-format" => Json,
            "bin" | "example" => Program,
            "lib" | "bins" | "examples" => Documented,
            "test" | "tests" | "bench" | "benches" | "all-targets" => Tests,
            "no-run" | "no-fail-fast" => TestRunner,
            "doc" => DocTests,
            "no-deps" => NoDeps,
            "open" | "document-private-items" => Rustdoc,
            _ => return None,
        })
    }
}

/// For an option that `command` hides and must not ignore, the advice to give with the refusal.
fn why_refused(option: &str, command: &str) -> Option<&'static str> {
    Some(match (Group::of(option)?, command) {
        (Detection, "dist" | "prebuild") if option == "detect" => {
            "a release must be the same on every machine; name its targets in `archs`, or with \
             `--arch`"
        }
        (Quick, "dist" | "prebuild") => "leave it out, since it makes the kernels slower",
        (Define | Module | LineInfo, "dist" | "prebuild") => {
            "a release is built from the manifest alone; put the setting there"
        }
        (Module | LineInfo, "bindings") => "leave it out, since one file binds all of the kernels",
        (Emulation, "bench") => {
            "emulated times mean nothing; to check the benchmarks' kernels, run \
             `cargo gpu-build test --benches --emulate`"
        }
        (Release, "bench") => "leave it out, since benchmarks are always optimised",
        // With this option, `run` only builds.
        (TestRunner, "run") if option == "no-run" => return None,
        (Workspace, "run") | (Documented | Tests | TestRunner | DocTests | NoDeps | Rustdoc, _) => {
            "leave it out, since cargo's own command does not take it"
        }
        _ => return None,
    })
}

/// What a command needs to read the selected packages' manifests.
pub const READING: &[Group] = &[Package, Workspace, Network, Json];
/// With [`READING`], what it needs to resolve their lists.
pub const LISTING: &[Group] = &[List, Detection, Features, Platform];
/// With those, what it needs to know which source is built for which target.
pub const PLANNING: &[Group] = &[Release, CargoBuild];
/// What changes the kernels for one command.
pub const TUNING: &[Group] = &[Quick, Define, Module, LineInfo];
pub const RUST_TARGETS: &[Group] = &[Program, Documented, Tests];

/// The groups that one command takes.
#[derive(Clone)]
pub struct Groups(Vec<Group>);

impl Groups {
    pub fn of(groups: &[Group]) -> Self {
        Self(groups.to_vec())
    }

    pub fn listing() -> Self {
        Self::of(READING).and(LISTING)
    }

    pub fn planning() -> Self {
        Self::listing().and(PLANNING)
    }

    pub fn compiling() -> Self {
        Self::planning().and(&[Jobs])
    }

    /// For a command that compiles kernels to try them out, and not to ship them.
    pub fn tuning() -> Self {
        Self::compiling().and(TUNING)
    }

    pub fn and(mut self, groups: &[Group]) -> Self {
        self.0.extend(groups);
        self
    }

    pub fn without(mut self, groups: &[Group]) -> Self {
        self.0.retain(|group| !groups.contains(group));
        self
    }

    /// For [`Command::mut_args`]: hides the options of all other groups.
    pub fn only(self) -> impl Fn(Arg) -> Arg {
        move |option| match option.get_long().and_then(Group::of) {
            Some(group) if !self.0.contains(&group) => option.hide(true),
            _ => option,
        }
    }

    /// For [`Command::mut_args`]: these groups are refused if the argument `id` is given.
    pub fn not_with(self, id: &'static str) -> impl Fn(Arg) -> Arg {
        move |option| match option.get_long().and_then(Group::of) {
            Some(group) if self.0.contains(&group) => option.conflicts_with(id),
            _ => option,
        }
    }
}

/// Fails if the command line has an option that its command hides and must not ignore.
pub fn refuse_hidden(grammar: &Command, mut matches: &ArgMatches) -> Result<()> {
    let (mut command, mut words) = (grammar, Vec::new());
    while let Some((name, inner)) = matches.subcommand()
        && let Some(subcommand) = command.find_subcommand(name)
    {
        (command, matches) = (subcommand, inner);
        words.push(name);
    }
    let is_typed =
        |it: &&Arg| matches.value_source(it.get_id().as_str()) == Some(ValueSource::CommandLine);
    let hidden = command.get_arguments().filter(|it| it.is_hide_set());
    let name = words.join(" ");
    for option in hidden.filter(is_typed).filter_map(Arg::get_long) {
        if let Some(advice) = why_refused(option, &name) {
            return Err(Error::input(format!("`{name}` does not take `--{option}`")).help(advice));
        }
    }
    Ok(())
}
