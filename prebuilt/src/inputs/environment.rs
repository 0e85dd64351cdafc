//! The variables that give compilers flags or headers. `cargo-gpu-build` takes their names from
//! here, so any variable that reaches a compiler is also checked for a prebuilt file.
//!
//! Variables that only choose or set up a compiler are not listed, since a prebuilt file does not
//! depend on which compiler is installed.

use std::path::PathBuf;

use gpu_bundle::Backend;

use super::{CurrentBuild, Names, PrebuiltInputs, hash};

pub const NVCC_PREPEND: &str = "NVCC_PREPEND_FLAGS";
pub const NVCC_APPEND: &str = "NVCC_APPEND_FLAGS";
pub const HIPCC_APPEND: &str = "HIPCC_COMPILE_FLAGS_APPEND";
/// The variable that names further variables to pass on, for a wrapper script in front of a
/// compiler.
pub const PASS_VARIABLE: &str = "GPU_BUILD_PASS_ENV";
pub const HEADER_PATH_VARIABLES: &[&str] = &["CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH"];

const TOOLKIT_HEADERS: &[&str] = &["cuda_runtime.h", "hip/hip_runtime.h"];

/// The options that only choose a compiler or its number of threads, such as those that conda sets.
/// Each takes a value, after `=` or as the next word.
const ABOUT_THE_COMPILER: &[&str] = &[
    "-ccbin",
    "--compiler-bindir",
    "-t",
    "--threads",
    "--rocm-path",
    "--hip-path",
    "--rocm-device-lib-path",
    "--hip-device-lib-path",
    "-parallel-jobs",
    "--offload-jobs",
];

#[derive(Clone, Copy)]
pub enum FlagsVariable<'a> {
    Device(&'static str),
    Passed,
    /// `CPATH` and the other [`HEADER_PATH_VARIABLES`].
    HeaderPath,
    /// `CXXFLAGS` or `CFLAGS` under any of its names, for the libraries of one triple.
    Host(&'static str, &'a str),
}

impl FlagsVariable<'_> {
    pub fn key(self) -> String {
        match self {
            Self::Device(name) => name.to_owned(),
            Self::Passed => PASS_VARIABLE.to_owned(),
            Self::HeaderPath => HEADER_PATH_VARIABLES[0].to_owned(),
            Self::Host(name, triple) => format!("{name} for {triple}"),
        }
    }

    /// The hash of the flags, or `None` if there are none.
    pub fn hash(self, current: &CurrentBuild<'_>) -> Option<String> {
        let value = |name: &str| (current.environment)(name).unwrap_or_default();
        let mut words = Vec::new();
        match self {
            Self::Device(name) => words = flags_that_affect_output(&value(name)),
            Self::Passed => {
                for name in passed_variables(&value(PASS_VARIABLE)) {
                    words.extend((current.environment)(name).map(|text| format!("{name}={text}")));
                }
            }
            Self::HeaderPath => {
                let folders = current.header_path().into_iter();
                words.extend(folders.map(|folder| folder.display().to_string()));
            }
            Self::Host(name, triple) => {
                for name in host_variable_names(name, triple, current.is_cross) {
                    words.extend(value(&name).split_whitespace().map(str::to_owned));
                }
            }
        }
        (!words.is_empty()).then(|| hash(words.join(" ").as_bytes()))
    }
}

impl PrebuiltInputs {
    /// The variables that affect device code. They affect a library's host code too.
    pub fn device_flags<'a>(&self, current: &CurrentBuild<'a>) -> Vec<FlagsVariable<'a>> {
        let mut variables = vec![FlagsVariable::Passed];
        // If a header of any name could change the result, so could any folder that is added to the
        // search path.
        if self.listings.values().any(|each| each.of == Names::Headers) {
            variables.push(FlagsVariable::HeaderPath);
        }
        for (backend, name) in [
            (Backend::Hip, HIPCC_APPEND),
            (Backend::Cuda, NVCC_PREPEND),
            (Backend::Cuda, NVCC_APPEND),
        ] {
            if current.backends.contains(&backend) {
                variables.push(FlagsVariable::Device(name));
            }
        }
        variables
    }
}

impl<'a> CurrentBuild<'a> {
    pub fn host_flags(&self) -> [FlagsVariable<'a>; 2] {
        ["CXXFLAGS", "CFLAGS"].map(|name| FlagsVariable::Host(name, self.triple))
    }

    /// The folders that the variables add to the header search path, in order. Many clusters put
    /// the toolkit's own folder there. That one counts as part of the compiler, and is left out.
    pub fn header_path(&self) -> Vec<PathBuf> {
        let mut folders = Vec::new();
        for name in HEADER_PATH_VARIABLES {
            if let Some(value) = (self.environment)(name) {
                folders.extend(std::env::split_paths(&value).map(|path| self.root.join(path)));
            }
        }
        let is_toolkits = |folder: &PathBuf| {
            TOOLKIT_HEADERS
                .iter()
                .any(|name| folder.join(name).exists())
        };
        folders.retain(|folder| !is_toolkits(folder));
        folders
    }

    /// The first file of this name in [`Self::header_path`], or an empty path if there is none.
    pub fn find_header(&self, name: &str) -> PathBuf {
        let mut paths = self
            .header_path()
            .into_iter()
            .map(|folder| folder.join(name));
        paths.find(|path| path.is_file()).unwrap_or_default()
    }
}

/// The names in a value of [`PASS_VARIABLE`].
pub fn passed_variables(list: &str) -> impl Iterator<Item = &str> {
    let is_name = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    list.split([',', ' '])
        .filter(|name| !name.is_empty())
        .filter(is_name)
}

/// The names that the `cc` crate allows for a variable such as `CXX`, with the most specific first.
pub fn host_variable_names(name: &str, triple: &str, is_cross: bool) -> [String; 4] {
    let side = if is_cross { "TARGET" } else { "HOST" };
    [
        format!("{name}_{triple}"),
        format!("{name}_{}", triple.replace(['-', '.'], "_")),
        format!("{side}_{name}"),
        name.to_owned(),
    ]
}

fn flags_that_affect_output(flags: &str) -> Vec<String> {
    let mut kept = Vec::new();
    let mut words = flags.split_whitespace();
    while let Some(word) = words.next() {
        let name = word.split('=').next().unwrap_or(word);
        if ABOUT_THE_COMPILER.contains(&word) {
            words.next();
        } else if !ABOUT_THE_COMPILER.contains(&name)
            && !word.ends_with("-allow-unsupported-compiler")
        {
            kept.push(word.to_owned());
        }
    }
    kept
}
