//! Chooses the variables that compilers get.

use std::collections::BTreeMap;

use gpu_prebuilt::internal::{HEADER_PATH_VARIABLES, PASS_VARIABLE, passed_variables};

use crate::job::Environment;
use crate::support::env::Env;
use crate::support::text;
use crate::toolchain::all_vendors;

/// Variables that configure a compiler, and so enter a job's cache key. A prebuilt file ignores
/// them, since it does not depend on which compiler is installed.
const KEYED: &[&str] = &["SOURCE_DATE_EPOCH", "INCLUDE"];
/// The compilers of Nix and of Spack are scripts that take their settings from variables.
const KEYED_PREFIXES: &[&str] = &["NIX_CFLAGS", "NIX_CC", "SPACK_"];
/// Wrapper scripts for nvcc find the real programs through these variables. The values differ
/// between machines, so they enter only a probe's key. A job's key has the programs that the probe
/// found.
pub const LOCATING: &[&str] = &["CUDA_HOME", "CUDA_PATH", "CC", "CXX"];
pub const PASS_VARIABLES: &str = "most variables are withheld from compilers; if a script in front \
                                  of one needs some, list them in GPU_BUILD_PASS_ENV";
const UNKEYED: &[&str] = &[
    "PATH",
    "HOME",
    "LD_LIBRARY_PATH",
    "SYSTEMROOT",
    "PATHEXT",
    "COMSPEC",
    // nvcc.exe runs Visual Studio's setup script, which needs these.
    "WINDIR",
    "SYSTEMDRIVE",
    "PROGRAMDATA",
    "PROGRAMFILES",
    "PROGRAMFILES(X86)",
    "PROCESSOR_ARCHITECTURE",
];
/// Variables that are never passed to any compiler. The last one names file descriptors that a
/// child does not inherit.
const HARMFUL: &[&str] = &[
    "COMPILER_PATH",
    "GCC_EXEC_PREFIX",
    "DEPENDENCIES_OUTPUT",
    "CARGO_MAKEFLAGS",
];

pub fn for_compilers(env: &Env) -> Environment {
    let msvc = msvc_variables(env);
    let owned = |name: &str, value: Option<&str>| {
        let value = msvc.get(name).map(String::as_str).or(value)?;
        Some((name.to_owned(), value.to_owned()))
    };
    let prefixed = env
        .all()
        .map(|(name, _)| name)
        .filter(|name| text::starts_with_any(name, KEYED_PREFIXES));
    let chosen = passed_variables(env.get(PASS_VARIABLE).unwrap_or_default());
    let chosen = chosen.filter(|name| !is_harmful(name));
    let fixed = HEADER_PATH_VARIABLES.iter().chain(KEYED).copied();
    let keyed = fixed.chain(prefixed).chain(chosen);
    let unkeyed = UNKEYED
        .iter()
        .map(|name| owned(name, env.get_unwatched(name)));
    let locating = LOCATING.iter().map(|name| owned(name, env.get(name)));
    let harmless = env.all().filter(|(name, _)| !is_harmful(name));
    Environment {
        keyed: keyed
            .filter_map(|name| owned(name, env.get(name)))
            .collect(),
        unkeyed: unkeyed.chain(locating).flatten().collect(),
        for_wrapper: harmless
            .filter_map(|(name, value)| owned(name, Some(value)))
            .collect(),
    }
}

/// nvcc finds `cl.exe` and its headers only in a developer prompt. Elsewhere, they are looked up as
/// `cc` does.
fn msvc_variables(env: &Env) -> BTreeMap<String, String> {
    if !cfg!(windows) || env.find_program("cl").is_some() {
        return BTreeMap::new();
    }
    let tool = cc::windows_registry::find_tool(std::env::consts::ARCH, "cl.exe");
    let command = tool.map(|tool| tool.to_command());
    let variables = command.iter().flat_map(|command| command.get_envs());
    variables
        .filter_map(|(name, value)| {
            Some((
                name.to_string_lossy().to_uppercase(),
                value?.display().to_string(),
            ))
        })
        .collect()
}

fn is_harmful(name: &str) -> bool {
    HARMFUL.contains(&name) || all_vendors().any(|vendor| vendor.harmful_variables.contains(&name))
}
