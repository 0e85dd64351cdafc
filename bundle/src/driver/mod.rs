//! Asks the HIP runtime and the CUDA driver for their GPUs. Both are opened at run time, so nothing
//! is linked.
//!
//! The answers are the runtimes' own, and so take account of `HSA_OVERRIDE_GFX_VERSION` and the
//! visibility variables.
//!
//! ```no_run
//! for device in gpu_bundle::driver::try_devices()? {
//!     println!("device {} is {} ({})", device.index, device.gpu, device.name);
//! }
//! # Ok::<(), gpu_bundle::driver::DriverError>(())
//! ```

pub(crate) mod library;
pub(crate) mod query;

use std::fmt;
use std::io::{self, Write};
use std::ops::Deref;
use std::sync::Mutex;

use self::library::Opened;
use crate::{Backend, Gpu, lock};

/// A GPU in this machine. It dereferences to its [`Gpu`], so it can be passed to
/// [`crate::Bundle::select`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Device {
    /// Its number within its backend, as `hipSetDevice` and `cuDeviceGet` take it.
    pub index: u32,
    /// What kind of GPU it is.
    pub gpu: Gpu,
    /// The product's name.
    pub name: String,
}

/// Why a runtime could not be asked: it is not installed, or it is broken.
#[derive(Clone)]
pub struct DriverError {
    backend: Backend,
    is_absent: bool,
    reason: String,
}

/// The GPUs of every backend. An empty list means that this machine has none.
///
/// A runtime that is not installed adds no device. A broken runtime is an error if no other runtime
/// has a device. Otherwise it is only reported on standard error.
pub fn try_devices() -> Result<Vec<Device>, DriverError> {
    let mut devices = Vec::new();
    let mut faults = Vec::new();
    for &backend in Backend::ALL {
        match devices_of(backend) {
            Ok(found) => devices.extend(found),
            Err(error) if error.is_absent() => {}
            Err(error) => faults.push(error),
        }
    }
    let error = faults.pop_if(|_| devices.is_empty());
    faults.iter().for_each(warn);
    error.map_or(Ok(devices), Err)
}

/// As [`try_devices`], for a program that can do without a GPU: a broken runtime is only reported
/// on standard error.
pub fn devices() -> Vec<Device> {
    try_devices().inspect_err(warn).unwrap_or_default()
}

/// The GPUs of one backend. A runtime that answers "no device" gives an empty list.
pub fn devices_of(backend: Backend) -> Result<Vec<Device>, DriverError> {
    let Opened {
        library,
        passed_over,
    } = library::of(backend)?;
    let devices = match backend {
        Backend::Hip => query::hip_devices(library),
        Backend::Cuda => query::cuda_devices(library),
    };
    let devices = devices.map_err(|reason| DriverError::broken(backend, reason))?;
    // An older runtime, which was loaded in place of a broken one, may not know this machine's GPU.
    if let Some(fault) = passed_over
        && devices.is_empty()
    {
        return Err(DriverError::broken(backend, fault.clone()));
    }
    let mut seen = lock(&SEEN);
    seen.retain(|device| device.backend() != backend);
    seen.extend(devices.iter().cloned());
    Ok(devices)
}

fn warn(error: &DriverError) {
    writeln!(io::stderr(), "warning: {error}").ok();
}

/// The devices that have been listed. An error of `Bundle::select` can then name one that would
/// work, without starting a runtime.
static SEEN: Mutex<Vec<Device>> = Mutex::new(Vec::new());

pub(crate) fn already_seen() -> Vec<Device> {
    lock(&SEEN).clone()
}

impl Deref for Device {
    type Target = Gpu;

    fn deref(&self) -> &Gpu {
        &self.gpu
    }
}

impl DriverError {
    /// Whether the runtime is not installed, as on a machine without that vendor's GPUs. Otherwise
    /// it is broken, and the machine may well have one.
    pub fn is_absent(&self) -> bool {
        self.is_absent
    }

    fn absent(backend: Backend, reason: String) -> Self {
        Self {
            backend,
            is_absent: true,
            reason,
        }
    }

    pub(crate) fn broken(backend: Backend, reason: String) -> Self {
        Self {
            backend,
            is_absent: false,
            reason,
        }
    }
}

impl fmt::Display for DriverError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reason = &self.reason;
        match self.backend {
            _ if self.is_absent => f.write_str(reason),
            Backend::Hip => write!(f, "the HIP runtime is broken: {reason}"),
            Backend::Cuda => write!(f, "the CUDA driver is broken: {reason}"),
        }
    }
}

/// `main` prints this form of the error that it returns, so it is the same sentence.
impl fmt::Debug for DriverError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for DriverError {}
