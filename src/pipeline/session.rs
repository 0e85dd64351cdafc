//! What one package's build works with: the cache and the compilers.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::{Options, PlannedPackage, ThisMachine};
use crate::cache::Cache;
use crate::engine::Engine;
use crate::job::Wrapper;
use crate::manifest::ToolchainPins;
use crate::plan::{Plan, Tuning};
use crate::support::env::Env;
use crate::support::error::{Error, Result};
use crate::toolchain::{self, HostTools, JobContext, Probe, Toolchains};

/// The longest kernels in use take about an hour.
const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(4 * 3600);

pub struct Session<'a> {
    pub cache: Arc<Cache>,
    pub toolchains: Toolchains<'a>,
    wrapper: Option<Wrapper>,
    time_limit: Duration,
    tuning: Tuning,
    pub(super) is_release: bool,
}

impl<'a> Session<'a> {
    pub fn for_package(package: &PlannedPackage<'a>, options: &Options) -> Result<Self> {
        let (root, pins) = (&package.plan.root, &package.manifest.toolchains);
        Ok(Self {
            tuning: package.config.tuning.clone(),
            ..Self::open(package.machine, root, pins, Some(&options.fallback_cache))?
        })
    }

    /// A session in which compilers are only asked questions.
    pub fn for_probes(machine: &'a ThisMachine, pins: &ToolchainPins) -> Result<Self> {
        Self::open(machine, Path::new(""), pins, None)
    }

    fn open(
        machine: &'a ThisMachine,
        package: &Path,
        pins: &ToolchainPins,
        fallback_cache: Option<&Path>,
    ) -> Result<Self> {
        let ThisMachine { env, scratch, .. } = machine;
        let cache = Arc::new(Cache::open(env, package, fallback_cache, scratch.clone())?);
        let time_limit = time_limit(env)?;
        Ok(Self {
            toolchains: Toolchains::new(
                Probe::new(env, scratch, cache.clone(), time_limit),
                pins.clone(),
            ),
            cache,
            wrapper: wrapper(env)?,
            time_limit,
            tuning: Tuning::default(),
            is_release: false,
        })
    }

    pub fn job_context<'s>(&'s self, plan: &'s Plan, host: &'s HostTools) -> JobContext<'s> {
        let probe = &self.toolchains.probe;
        JobContext {
            plan,
            probe,
            host,
            is_plain: probe.env.is_on("GPU_BUILD_PLAIN"),
            wrapper: self.wrapper.as_ref(),
            is_quick: super::wants_quick(probe.env),
            tuning: &self.tuning,
            is_release: self.is_release,
            is_verbatim: false,
        }
    }

    /// Call this once the compilers have been selected, since the engine watches their files.
    pub(super) fn engine<'s>(&'s self, plan: &'s Plan) -> Engine<'s> {
        let probe = &self.toolchains.probe;
        Engine {
            package: &plan.package,
            root: &plan.root,
            cache: &self.cache,
            scratch: probe.scratch,
            environment: &probe.environment,
            wrapper: self.wrapper.as_ref(),
            time_limit: self.time_limit,
            compiler_files: probe.compiler_files(),
            out_of_memory_signs: toolchain::out_of_memory_signs(),
        }
    }
}

fn wrapper(env: &Env) -> Result<Option<Wrapper>> {
    const VARIABLE: &str = "GPU_BUILD_WRAPPER";
    let Some(name) = env.get_unwatched(VARIABLE) else {
        return Ok(None);
    };
    let program = env.find_program(name);
    let program = program
        .ok_or_else(|| Error::input(format!("{VARIABLE} is `{name}`, which is not a program")))?;
    let wrapper = Wrapper { program };
    if !wrapper.is_only_a_cache() {
        // Reading the variable has cargo watch it, so these results do not outlive the wrapper.
        env.get(VARIABLE);
    }
    Ok(Some(wrapper))
}

fn time_limit(env: &Env) -> Result<Duration> {
    let Some(seconds) = env.get_unwatched("GPU_BUILD_TIMEOUT") else {
        return Ok(DEFAULT_TIME_LIMIT);
    };
    match seconds.parse() {
        Ok(0) => Ok(Duration::MAX),
        Ok(seconds) => Ok(Duration::from_secs(seconds)),
        Err(_) => Err(Error::input(format!(
            "GPU_BUILD_TIMEOUT is `{seconds}`, which is not a number of seconds"
        ))),
    }
}
