//! One device, and all in which the two drivers differ.

use std::ffi::{CStr, c_char, c_int};
use std::fmt;
use std::sync::Arc;

use super::Error;
use super::calls::{CUDA_COLUMN, Common, Cuda, HIP_COLUMN, Handle, Hip, Returned};
use crate::driver::{self, Device, DriverError};
use crate::{Backend, Version};

/// A GPU that is ready for work. Its clones, buffers, modules and streams keep it open, and any
/// thread may use them.
///
/// It is the device's primary context, which cudarc and the vendors' runtimes use too. So their
/// memory and streams work here.
#[derive(Clone)]
pub struct Context(Arc<Shared>);

struct Shared {
    device: Device,
    calls: Common,
    vendor: Vendor,
}

enum Vendor {
    Cuda {
        calls: Cuda,
        device: c_int,
        context: Handle,
    },
    Hip {
        calls: Hip,
        index: c_int,
    },
}

impl Context {
    /// Opens one of [`driver::try_devices`].
    pub fn new(device: &Device) -> Result<Self, Error> {
        let library = &driver::library::of(device.backend())?.library;
        let broken = |reason| DriverError::broken(device.backend(), reason);
        let index = device.index.cast_signed();
        let (calls, vendor) = match device.backend() {
            Backend::Cuda => (
                Common::load(library, CUDA_COLUMN).map_err(broken)?,
                Vendor::open_cuda(Cuda::load(library, 0).map_err(broken)?, index)?,
            ),
            Backend::Hip => (
                Common::load(library, HIP_COLUMN).map_err(broken)?,
                Vendor::Hip {
                    calls: Hip::load(library, 0).map_err(broken)?,
                    index,
                },
            ),
        };
        let device = device.clone();
        Ok(Self(Arc::new(Shared {
            device,
            calls,
            vendor,
        })))
    }

    /// The device that it was opened on.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// Waits for all of the device's work. A kernel's fault shows as an error here.
    pub fn synchronize(&self) -> Result<(), Error> {
        // SAFETY: it has no argument.
        self.call(|calls| unsafe { calls.synchronize() })
    }

    /// Makes a call with this device as the thread's current one, and then puts the earlier back.
    pub(super) fn call(&self, call: impl FnOnce(&Common) -> Returned) -> Result<(), Error> {
        let Shared {
            calls: common,
            vendor,
            ..
        } = &*self.0;
        // SAFETY: each pointer is to a local, and `self` keeps the context alive.
        unsafe {
            match vendor {
                Vendor::Cuda { calls, context, .. } => {
                    let mut earlier = Handle::NULL;
                    vendor.check(calls.current_context(&mut earlier))?;
                    vendor.check(calls.set_context(*context))?;
                    vendor
                        .check(call(common))
                        .and(vendor.check(calls.set_context(earlier)))
                }
                Vendor::Hip { calls, index } => {
                    let mut earlier = 0;
                    vendor.check(calls.current_device(&mut earlier))?;
                    vendor.check(calls.set_device(*index))?;
                    vendor
                        .check(call(common))
                        .and(vendor.check(calls.set_device(earlier)))
                }
            }
        }
    }

    /// Frees something once no launch can be using it. A kernel that has faulted uses nothing.
    pub(super) fn release(&self, call: impl FnOnce(&Common) -> Returned) -> Result<(), Error> {
        self.synchronize().ok();
        self.call(call)
    }

    /// The release of CUDA that the driver supports, or that of the HIP runtime.
    pub(super) fn driver_version(&self) -> Option<Version> {
        let mut number = 0;
        // SAFETY: the pointer is to a local.
        self.call(|calls| unsafe { calls.version(&mut number) })
            .ok()?;
        let tens = match self.0.vendor {
            Vendor::Cuda { .. } => number / 10,
            Vendor::Hip { .. } => number / 100_000,
        };
        Some(Version::new(
            (tens / 100).try_into().ok()?,
            (tens % 100).try_into().ok()?,
        ))
    }

    /// CUDA gives a kernel more than 48 KiB of shared memory only if it is asked to.
    ///
    /// # Safety
    /// `kernel` must be a function of a module that is loaded.
    pub(super) unsafe fn allow_shared_bytes(
        &self,
        kernel: Handle,
        bytes: u32,
    ) -> Result<(), Error> {
        const MAX_DYNAMIC_SHARED_SIZE_BYTES: c_int = 8;
        let Vendor::Cuda { calls, .. } = &self.0.vendor else {
            return Ok(());
        };
        let bytes = bytes.try_into().unwrap_or(c_int::MAX);
        // SAFETY: the caller vouches for the function.
        self.call(|_| unsafe { calls.set_attribute(kernel, MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes) })
    }
}

impl Vendor {
    fn open_cuda(calls: Cuda, index: c_int) -> Result<Self, Error> {
        let check = |returned: Returned| check(returned, |code| cuda_error_name(&calls, code));
        let mut device = 0;
        let mut context = Handle::NULL;
        // SAFETY: each pointer is to a local.
        unsafe {
            check(calls.init(0))?;
            check(calls.device(&mut device, index))?;
            check(calls.retain_context(&mut context, device))?;
        }
        Ok(Self::Cuda {
            calls,
            device,
            context,
        })
    }

    fn check(&self, returned: Returned) -> Result<(), Error> {
        check(returned, |code| match self {
            Self::Cuda { calls, .. } => cuda_error_name(calls, code),
            // SAFETY: it takes any code.
            Self::Hip { calls, .. } => unsafe { calls.error_name(code) }.1,
        })
    }
}

/// It is null for a code that the driver does not know.
fn cuda_error_name(calls: &Cuda, code: c_int) -> *const c_char {
    let mut name = std::ptr::null();
    // SAFETY: the pointer is to a local.
    let _status = unsafe { calls.error_name(code, &mut name) };
    name
}

fn check(
    Returned(call, code): Returned,
    name_of: impl FnOnce(c_int) -> *const c_char,
) -> Result<(), Error> {
    if code == 0 {
        return Ok(());
    }
    let name = name_of(code);
    let name = if name.is_null() {
        format!("error {code}")
    } else {
        // SAFETY: a driver's names are static strings.
        unsafe { CStr::from_ptr(name) }
            .to_string_lossy()
            .into_owned()
    };
    Err(Error::Driver { call, code, name })
}

impl Drop for Vendor {
    fn drop(&mut self) {
        if let Self::Cuda { calls, device, .. } = self {
            // SAFETY: it was retained once, and all that used it is gone.
            let _status = unsafe { calls.release_context(*device) };
        }
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Context").field(self.device()).finish()
    }
}
