//! What cargo tells a build script through its environment.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::rc::Rc;

use cargo_platform::Cfg;
use gpu_prebuilt::internal::has_static_crt;

use super::Build;
use crate::image::gpub::Level;
use crate::manifest::Manifest;
use crate::pipeline::handover::{CHECK_VARIABLE, Compressor, KEEP_GOING_VARIABLE, OutDir};
use crate::pipeline::{self, Goal, Options};
use crate::plan::{Configuration, Platform, Tuning, UnsetVariables};
use crate::support::env::Env;
use crate::support::error::{Error, Result};

pub struct CargoRequest<'a> {
    pub out_dir: OutDir,
    pub manifest: Rc<Manifest>,
    pub config: Configuration<'a>,
    pub goal: Goal,
    pub options: Options,
}

impl<'a> CargoRequest<'a> {
    pub fn read(
        env: &'a Env,
        script: &Build,
        jobserver: Option<jobserver::Client>,
    ) -> Result<Self> {
        let out_dir = OutDir(folder(env, "OUT_DIR")?);
        let path = folder(env, "CARGO_MANIFEST_DIR")?.join("Cargo.toml");
        let manifest = Manifest::load_with_default(&path, script.default_table.as_deref())?;
        let mut config = Configuration::new(env, features(env), platform(env));
        config.script_variables = script.variables.clone();
        config.tuning = Tuning::for_script(&manifest.root, env);
        let is_check = env.get(CHECK_VARIABLE).is_some();
        let goal = if pipeline::wants_stub(env) || script.is_stub {
            config.unset_variables = UnsetVariables::AreLeftAsWritten;
            Goal::Stub
        } else if is_check {
            Goal::Check
        } else if script.containers {
            Goal::Containers
        } else {
            Goal::Embed
        };
        let jobs = env
            .get_unwatched("NUM_JOBS")
            .and_then(|jobs| jobs.parse().ok());
        let options = Options {
            jobs: jobs.unwrap_or(1),
            jobserver,
            keep_going: env.get_unwatched(KEEP_GOING_VARIABLE).is_some(),
            compression: match env.get_unwatched("PROFILE") {
                Some("release") => Level::Best,
                _ => Level::Fast,
            },
            compressor: Compressor::connect(env),
            fallback_cache: out_dir.folder().join("cache"),
        };
        Ok(Self {
            out_dir,
            manifest: Rc::new(manifest),
            config,
            goal,
            options,
        })
    }
}

fn folder(env: &Env, name: &str) -> Result<PathBuf> {
    match env.get_unwatched(name) {
        Some(folder) => Ok(folder.into()),
        None => Err(Error::input(format!(
            "{name} is not set: this must run in a build script"
        ))),
    }
}

fn features(env: &Env) -> BTreeSet<String> {
    env.all()
        .filter_map(|(name, _)| name.strip_prefix("CARGO_FEATURE_"))
        .map(str::to_owned)
        .collect()
}

fn platform(env: &Env) -> Platform {
    let mut cfgs: Vec<Cfg> = Vec::new();
    for (variable, values) in env.all() {
        let Some(name) = variable.strip_prefix("CARGO_CFG_") else {
            continue;
        };
        let name = name.to_ascii_lowercase();
        // Cargo gives `unix` and `target_env = ""` the same empty value.
        if values.is_empty() {
            cfgs.extend(name.parse::<Cfg>());
        }
        for value in values.split(',') {
            cfgs.extend(format!("{name}=\"{value}\"").parse::<Cfg>());
        }
    }
    let triple = |name: &str| env.get_unwatched(name).unwrap_or_default().to_owned();
    Platform {
        triple: triple("TARGET"),
        host: triple("HOST"),
        cfgs,
        has_static_crt: has_static_crt(|name| env.get_unwatched(name).map(str::to_owned)),
    }
}
