//! What can go wrong between a bundle and a result, and how it reads.

use std::ffi::CStr;
use std::fmt;

use crate::catalog::driver_branch;
use crate::driver::DriverError;
use crate::{Backend, Target, Version};

/// Why something could not be done on a GPU.
#[non_exhaustive]
pub enum Error {
    /// The driver is not installed, or is broken.
    NoDriver(DriverError),
    /// The bundle has no image for the device.
    Bundle(crate::Error),
    /// A function of the driver has failed.
    #[non_exhaustive]
    Driver {
        /// Such as `cuMemAlloc_v2`.
        call: &'static str,
        /// The `CUresult` or `hipError_t`.
        code: i32,
        /// The driver's own name for it, such as `CUDA_ERROR_OUT_OF_MEMORY`.
        name: String,
    },
    /// The driver has refused an image.
    #[non_exhaustive]
    Load {
        /// A description of the image.
        image: String,
        /// Whose driver it is.
        backend: Backend,
        /// The oldest release of CUDA or ROCm that is known to load it.
        needs: Option<Version>,
        /// The release that the driver is of.
        installed: Option<Version>,
        /// The driver's error.
        cause: Box<Error>,
    },
    /// A kernel is not in the image: it is of another module, or only other targets have it.
    #[non_exhaustive]
    NoKernel {
        /// Its symbol.
        kernel: &'static CStr,
        /// The module that it belongs to.
        module: &'static str,
        /// The image's module.
        loaded: String,
        /// The image's target.
        target: Target,
    },
    /// A block has no thread, or more than the kernel's launch bound.
    #[non_exhaustive]
    Block {
        /// The kernel's symbol.
        kernel: &'static CStr,
        /// How many threads the block has.
        threads: u32,
        /// How many it may have.
        limit: u32,
    },
    /// A launch was given a stream of another device than its module's.
    #[non_exhaustive]
    OtherDevice {
        /// The backend and index of the stream's device.
        stream: (Backend, u32),
        /// Those of the module's device.
        module: (Backend, u32),
    },
    /// An upload has another length than its buffer.
    #[non_exhaustive]
    Length {
        /// How many values the buffer has.
        buffer: usize,
        /// How many were given.
        values: usize,
    },
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoDriver(error) => error.fmt(f),
            Self::Bundle(error) => error.fmt(f),
            Self::Driver { call, name, .. } => write!(f, "{call} failed with {name}"),
            Self::Load {
                image,
                backend,
                needs,
                installed,
                cause,
            } => {
                write!(f, "cannot load {image}: {cause}")?;
                match (needs, installed) {
                    (Some(needs), Some(installed)) if installed < needs => {
                        too_old(f, *backend, *installed, *needs)
                    }
                    _ => Ok(()),
                }
            }
            Self::NoKernel {
                kernel,
                module,
                loaded,
                ..
            } if module != loaded => {
                write!(
                    f,
                    "the kernel {kernel:?} is in the module `{module}`, and not in `{loaded}`"
                )
            }
            Self::NoKernel {
                kernel,
                module,
                target,
                ..
            } => {
                write!(
                    f,
                    "`{module}` has no kernel {kernel:?} for {target}, the image that this GPU gets"
                )
            }
            Self::Block {
                kernel,
                threads,
                limit,
            } => {
                write!(
                    f,
                    "a block of {kernel:?} may have 1 to {limit} threads, and not {threads}"
                )
            }
            Self::OtherDevice { stream, module } => write!(
                f,
                "the stream is of {} device {}, and the module of {} device {}",
                stream.0, stream.1, module.0, module.1
            ),
            Self::Length { buffer, values } => {
                write!(f, "a buffer of {buffer} values cannot take {values}")
            }
        }
    }
}

fn too_old(
    f: &mut fmt::Formatter<'_>,
    backend: Backend,
    installed: Version,
    needs: Version,
) -> fmt::Result {
    let product = backend.runtime_name();
    write!(
        f,
        "; this machine's driver is for {product} {installed}, so install one for {product} {needs}"
    )?;
    match driver_branch(needs).filter(|_| backend == Backend::Cuda) {
        Some(branch) => write!(f, " (driver {branch}) or later"),
        None => f.write_str(" or later"),
    }
}

/// It reads as a sentence, since this is what `main` prints of the error that it returns.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

impl From<DriverError> for Error {
    fn from(error: DriverError) -> Self {
        Self::NoDriver(error)
    }
}

impl From<crate::Error> for Error {
    fn from(error: crate::Error) -> Self {
        Self::Bundle(error)
    }
}
