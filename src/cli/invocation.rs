//! One run of the command line: its options, turned into what a build and cargo need.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::args::{Common, TargetOptions};
use super::cargo::{self, CargoArgs, Workspace};
use crate::fetch::OFFLINE_VARIABLE;
use crate::image::gpub::Level;
use crate::pipeline::{self, ThisMachine};
use crate::plan::{Platform, Tuning, overrides};
use crate::support::env::Env;
use crate::support::error::{Error, Result};
use crate::support::text;
use crate::targets::parse_list;

/// Values of environment variables, by name.
pub type Variables = BTreeMap<&'static str, String>;

pub struct Invocation<'a> {
    pub options: &'a Common,
    pub tuning: Tuning,
    pub machine: ThisMachine,
    /// The variables that carry the options to build scripts. There are none without an override.
    pub overrides: Variables,
    /// What `--target` or cargo's configuration names.
    triple: Option<String>,
    jobserver: Option<jobserver::Client>,
    workspace: OnceCell<Workspace>,
}

impl<'a> Invocation<'a> {
    pub fn new(
        options: &'a Common,
        tuning: Tuning,
        mut env: Env,
        jobserver: Option<jobserver::Client>,
    ) -> Result<Self> {
        if let Some(gpu) = &options.cargo.target
            && parse_list(gpu).is_ok_and(|items| !items.is_empty())
        {
            let message =
                format!("`--target` takes the triple of the host code, and {gpu} is a GPU");
            return Err(Error::input(message).help(format!("write `--arch {gpu}`")));
        }
        cargo::config::apply(&mut env, &options.cargo.config);
        if options.cargo.offline || options.cargo.frozen {
            env.set(OFFLINE_VARIABLE, "true");
        }
        // Unlike a build script, this runs where the user typed the command.
        env.set("PWD", std::env::current_dir()?.display().to_string());
        let overrides = overrides_of(&options.lists);
        for (name, value) in &overrides {
            env.set(name, value);
        }
        let configured = env.get_unwatched("CARGO_BUILD_TARGET");
        let triple = match options.cargo.target.as_deref().or(configured) {
            Some("host-tuple") => Some(cargo::rustc::platform(None, &env)?.host),
            named => named.map(str::to_owned),
        };
        Ok(Self {
            options,
            tuning,
            triple,
            machine: ThisMachine::new(env),
            overrides,
            jobserver,
            workspace: OnceCell::new(),
        })
    }

    /// A further build of the same command, with other options.
    pub fn with_options<'b>(&self, options: &'b Common) -> Result<Invocation<'b>> {
        let jobserver = self.jobserver.clone();
        Invocation::new(options, self.tuning.clone(), Env::capture(), jobserver)
    }

    pub fn env(&self) -> &Env {
        &self.machine.env
    }

    /// Whether the command line gives a list. `--backend` only narrows one.
    pub fn is_list_typed(&self) -> bool {
        self.overrides.contains_key(overrides::ARCH)
            || self.overrides.contains_key(overrides::ARCH_FROM)
    }

    /// Whether there is a list without any manifest.
    pub fn has_list(&self) -> bool {
        self.is_list_typed() || self.env().get_even_empty("GPU_ARCHS").is_some()
    }

    pub fn is_stub(&self) -> bool {
        pipeline::wants_stub(self.env())
    }

    /// The cargo that started us, if one did.
    pub fn cargo_program(&self) -> &str {
        self.env().get_unwatched("CARGO").unwrap_or("cargo")
    }

    pub fn workspace(&self) -> Result<&Workspace> {
        if let Some(workspace) = self.workspace.get() {
            return Ok(workspace);
        }
        let workspace = Workspace::load(&self.options.cargo)?;
        Ok(self.workspace.get_or_init(|| workspace))
    }

    /// Asking rustc takes time, so for a native build it is asked only if the answer `is_needed`.
    pub fn platform(&self, is_needed: bool) -> Result<Platform> {
        if !is_needed && self.triple.is_none() {
            return Ok(Platform::default());
        }
        cargo::rustc::platform(self.triple.as_deref(), self.env())
    }

    /// Cargo's options for a build. For a prebuilt crate, they turn on the feature that builds it
    /// from source.
    pub fn cargo_args(&self) -> Result<CargoArgs> {
        let packages = self.kernel_packages()?.into_iter();
        let features = packages.filter_map(|package| {
            Some(format!(
                "{}/{}",
                package.name,
                package.feature_for_source()?
            ))
        });
        Ok(CargoArgs::for_building(&self.options.cargo).option("--features", features))
    }

    /// The name of the profile's folder, as cargo has it.
    pub fn profile(&self) -> &str {
        match self.options.cargo.profile.as_deref() {
            Some("bench") => "release",
            None if self.options.cargo.release => "release",
            None | Some("dev" | "test") => "debug",
            Some(name) => name,
        }
    }

    /// The folder `target/gpu`.
    pub fn gpu_folder(&self) -> Result<PathBuf> {
        let target_dir = match &self.options.cargo.target_dir {
            Some(named) => std::path::absolute(named)?,
            None => self.workspace()?.target_dir.clone(),
        };
        Ok(target_dir.join("gpu"))
    }

    /// The folder `target/gpu/[TRIPLE/]PROFILE`, which has a folder for each package's results.
    pub fn profile_folder(&self, profile: &str) -> Result<PathBuf> {
        if !text::is_identifier(&profile.replace('-', "_")) {
            return Err(Error::input(format!(
                "`{profile}` is not the name of a profile"
            )));
        }
        // A custom target is given as the path of a file.
        let triple = self
            .triple
            .as_deref()
            .and_then(|triple| Path::new(triple).file_name());
        Ok(self
            .gpu_folder()?
            .join(triple.unwrap_or_default())
            .join(profile))
    }

    pub fn build_options(&self) -> Result<pipeline::Options> {
        Ok(pipeline::Options {
            jobs: self.jobs()?,
            jobserver: self.jobserver.clone(),
            keep_going: self.options.cargo.keep_going,
            compression: if self.profile() == "debug" {
                Level::Fast
            } else {
                Level::Best
            },
            compressor: None,
            fallback_cache: self.gpu_folder()?.join("cache"),
        })
    }

    /// As for cargo, a negative number counts back from the number of cores.
    fn jobs(&self) -> Result<usize> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let configured = self
            .env()
            .get_unwatched("CARGO_BUILD_JOBS")
            .and_then(|jobs| jobs.parse().ok());
        match self.options.cargo.jobs.or(configured) {
            None => Ok(cores),
            Some(0) => Err(Error::input("the number of jobs cannot be 0")),
            Some(jobs @ 1..) => Ok(jobs.unsigned_abs()),
            Some(fewer) => Ok(cores.saturating_add_signed(fewer).max(1)),
        }
    }
}

fn overrides_of(lists: &TargetOptions) -> Variables {
    let mut variables = Variables::new();
    let mut items = lists.arch.clone();
    if lists.detect {
        items.push("detect".to_owned());
    }
    if !items.is_empty() {
        variables.insert(overrides::ARCH, items.join(","));
    }
    if let Some(name) = &lists.arch_from {
        variables.insert(overrides::ARCH_FROM, name.clone());
    }
    if let Some(list) = &lists.detect_fallback {
        variables.insert(overrides::DETECT_FALLBACK, list.clone());
    }
    if lists.quick {
        variables.insert(pipeline::handover::QUICK_VARIABLE, "1".to_owned());
    }
    if let Some(backend) = lists.backend {
        variables.insert(overrides::BACKEND, backend.to_string());
    }
    variables
}
