//! Asks the HIP runtime and the CUDA driver for their GPUs. Both are opened at run time, so nothing
//! is linked.
//!
//! The answers are the runtimes' own, and so take account of `HSA_OVERRIDE_GFX_VERSION` and the
//! visibility variables. Under `cargo gpu-build test --emulate`, the emulated devices take the place
//! of the real ones.
//!
//! ```no_run
//! for device in gpu_bundle::driver::try_devices()? {
//!     println!("device {} is {} ({})", device.index, device.gpu, device.name);
//! }
//! # Ok::<(), gpu_bundle::driver::DriverError>(())
//! ```

pub(crate) mod library;
mod places;
pub(crate) mod query;

use std::fmt;
use std::io::{self, Write};
use std::ops::Deref;
use std::path::Path;
use std::sync::Mutex;

use self::library::Opened;
use crate::emulation::session::{self, Session};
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
    is_of_emulator: bool,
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
    let devices = match session::folder() {
        Some(folder) => emulated_devices_of(backend, folder)?,
        None => real_devices_of(backend)?,
    };
    let mut seen = lock(&SEEN);
    seen.retain(|device| device.backend() != backend);
    seen.extend(devices.iter().cloned());
    Ok(devices)
}

/// Whether this program runs under `cargo gpu-build test --emulate` or `run --emulate`. A test may
/// then choose a smaller input, or leave out a call of a library.
pub fn is_emulated() -> bool {
    session::folder().is_some()
}

fn emulated_devices_of(backend: Backend, folder: &Path) -> Result<Vec<Device>, DriverError> {
    let session =
        Session::read(folder).map_err(|error| DriverError::of_emulator(backend, &error))?;
    let own = (session.devices.into_iter()).filter(|device| device.gpu.backend() == backend);
    let devices = own.zip(0..).map(|(device, index)| Device {
        index,
        gpu: device.gpu,
        name: format!("emulated {}", device.target),
    });
    Ok(devices.collect())
}

#[doc(hidden)]
pub fn real_devices_of(backend: Backend) -> Result<Vec<Device>, DriverError> {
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
            is_absent: true,
            ..Self::broken(backend, reason)
        }
    }

    pub(crate) fn broken(backend: Backend, reason: String) -> Self {
        Self {
            backend,
            is_absent: false,
            is_of_emulator: false,
            reason,
        }
    }

    pub(crate) fn of_emulator(backend: Backend, error: &io::Error) -> Self {
        Self {
            is_of_emulator: true,
            ..Self::broken(backend, error.to_string())
        }
    }
}

impl fmt::Display for DriverError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reason = &self.reason;
        match self.backend {
            _ if self.is_absent => f.write_str(reason),
            _ if self.is_of_emulator => write!(f, "the emulator cannot be used: {reason}"),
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
