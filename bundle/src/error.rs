//! What can go wrong, and how it reads.

use std::path::PathBuf;
use std::{fmt, io};

use crate::{Gpu, Target};

/// Why a bundle gave no image.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// No image of the module runs on the GPU.
    #[non_exhaustive]
    NoImage {
        /// The module that was asked for.
        module: String,
        /// The GPU that it was wanted for.
        gpu: Gpu,
        /// The module's targets.
        held: Vec<Target>,
        /// The index and kind of a device that the module does serve, among those that
        /// `driver::devices()` found.
        served: Option<(u32, Gpu)>,
        /// The bundle's target for this GPU, if it has one and only this module was left out for it.
        listed: Option<Target>,
    },
    /// The module was not built for the target.
    #[non_exhaustive]
    NoTarget {
        /// The module that was asked for.
        module: String,
        /// The target that was asked for.
        target: Target,
        /// The module's targets.
        held: Vec<Target>,
    },
    /// The bundle has no module of that name.
    #[non_exhaustive]
    NoModule {
        /// The module that was asked for.
        module: String,
        /// The bundle's modules.
        modules: Vec<String>,
    },
    /// The module has no PTX.
    #[non_exhaustive]
    NoPtx {
        /// The module that was asked for.
        module: String,
        /// The module's targets.
        held: Vec<Target>,
    },
    /// No library of that name was built with the bundle.
    #[non_exhaustive]
    NoLibrary {
        /// The library that was asked for.
        library: String,
        /// The libraries that were built.
        libraries: Vec<String>,
    },
    /// The bundle was built with `GPU_BUILD_STUB=1` or on docs.rs.
    Stub,
    /// The bytes do not start as a `.gpub` file does.
    NotABundle,
    /// A later release wrote the file.
    #[non_exhaustive]
    UnknownVersion {
        /// The file's format version.
        version: u32,
    },
    /// The file has been cut short or altered.
    #[non_exhaustive]
    Damaged {
        /// What is wrong with it.
        what: &'static str,
    },
    /// The file could not be read.
    #[non_exhaustive]
    Io {
        /// The file.
        path: PathBuf,
        /// The system's reason.
        source: io::Error,
    },
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoImage {
                module,
                gpu,
                held,
                served,
                listed,
            } => {
                write!(
                    f,
                    "no image of `{module}` runs on {gpu}: the bundle holds {}; ",
                    list(held)
                )?;
                if let Some((index, other)) = served {
                    write!(f, "use device {index} ({other}), or ")?;
                }
                if let Some(target) = listed {
                    return write!(
                        f,
                        "build it for {target}: that target is listed, but a rule or `--module` \
                         leaves this module out, and `cargo gpu-build --dry-run` names the rule"
                    );
                }
                let target = gpu.target();
                write!(
                    f,
                    "build with `cargo gpu-build --arch {target}`, or add \"{target}\" to `archs`"
                )
            }
            Self::NoTarget {
                module,
                target,
                held,
            } => {
                write!(
                    f,
                    "`{module}` was not built for {target}: the bundle holds {}",
                    list(held)
                )
            }
            Self::NoModule { module, modules } => {
                write!(
                    f,
                    "no kernel module is named `{module}`: the bundle holds {}",
                    list(modules)
                )
            }
            Self::NoPtx { module, held } => write!(
                f,
                "`{module}` has no PTX: the bundle holds {}; list a `compute_` target, or give it \
                 a rule with `ptx = true`",
                list(held)
            ),
            Self::NoLibrary { library, libraries } => write!(
                f,
                "no library named `{library}` was built: there is {}",
                list(libraries)
            ),
            Self::Stub => f.write_str(
                "this bundle is a stub with no images: build without GPU_BUILD_STUB and DOCS_RS",
            ),
            Self::NotABundle => f.write_str("this is not a .gpub bundle"),
            Self::UnknownVersion { version } => {
                write!(
                    f,
                    "the bundle has format version {version}, which needs a newer gpu-bundle"
                )
            }
            Self::Damaged { what } => write!(f, "the bundle is damaged: {what}"),
            Self::Io { path, source } => write!(f, "cannot read {}: {source}", path.display()),
        }
    }
}

impl std::error::Error for Error {}

pub(crate) fn list(items: &[impl ToString]) -> String {
    match items {
        [] => "none".to_owned(),
        _ => items
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join(", "),
    }
}

/// A name that is not a target, a GPU or a backend.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError {
    text: String,
    wanted: &'static str,
    reason: &'static str,
}

impl ParseError {
    pub(crate) fn new(text: &str, wanted: &'static str, reason: &'static str) -> Self {
        Self {
            text: text.to_owned(),
            wanted,
            reason,
        }
    }
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "`{}` is not {}: {}",
            self.text.escape_debug(),
            self.wanted,
            self.reason
        )
    }
}

impl std::error::Error for ParseError {}
