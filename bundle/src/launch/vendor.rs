//! Calls one device's driver, and hides how the two vendors choose a device.

use std::ffi::{CStr, c_int};
use std::fmt::Display;
use std::sync::Mutex;

use libloading::Library;

use super::Error;
use super::calls::{self, CUDA_COLUMN, Common, Cuda, HIP_COLUMN, Handle, Hip, Returned};
use super::emulated::Emulated;
use crate::emulation::session;
use crate::{Backend, Version, driver, lock};

pub struct Driver {
    /// An emulated device has none.
    library: Option<&'static Library>,
    index: u32,
    /// What the driver's calls take for the device. For HIP, that is its index.
    device: c_int,
    calls: Box<dyn Common>,
    vendor: Vendor,
    last_kernel: Mutex<Option<&'static CStr>>,
}

enum Vendor {
    Cuda {
        calls: Box<dyn Cuda>,
        context: Handle,
    },
    Hip(Box<dyn Hip>),
}

/// What was current on this thread before a call. Dropping it makes that current again.
enum Earlier<'a> {
    Same,
    Cuda(&'a dyn Cuda, Handle),
    Hip(&'a dyn Hip, c_int),
}

impl Driver {
    pub fn open(backend: Backend, index: u32) -> Result<Self, Error> {
        let cuda = |calls| Vendor::Cuda {
            calls,
            context: Handle::NULL,
        };
        let (library, calls, vendor): (_, Box<dyn Common>, _) = match session::folder() {
            Some(folder) => {
                let device = Box::new(Emulated::open(folder, backend, index)?);
                let vendor = match backend {
                    Backend::Cuda => cuda(device.clone()),
                    Backend::Hip => Vendor::Hip(device.clone()),
                };
                (None, device, vendor)
            }
            None => {
                let library = &driver::library::of(backend)?.library;
                let (column, vendor) = match backend {
                    Backend::Cuda => (CUDA_COLUMN, cuda(<dyn Cuda>::of_library(library, 0))),
                    Backend::Hip => (HIP_COLUMN, Vendor::Hip(<dyn Hip>::of_library(library, 0))),
                };
                (
                    Some(library),
                    <dyn Common>::of_library(library, column),
                    vendor,
                )
            }
        };
        let mut driver = Self {
            library,
            index,
            device: index.cast_signed(),
            calls,
            vendor,
            last_kernel: Mutex::default(),
        };
        let (mut device, mut primary) = (driver.device, Handle::NULL);
        if let Some(calls) = driver.cuda() {
            let operation = format!("open {backend} device {index}");
            // SAFETY: each pointer is to a local.
            unsafe {
                driver.check(&operation, calls.init(0))?;
                driver.check(&operation, calls.device(&mut device, driver.device))?;
                driver.check(&operation, calls.retain_context(&mut primary, device))?;
            }
        }
        driver.device = device;
        if let Vendor::Cuda { context, .. } = &mut driver.vendor {
            *context = primary;
        }
        Ok(driver)
    }

    /// The device's backend and index.
    pub fn id(&self) -> (Backend, u32) {
        match self.vendor {
            Vendor::Cuda { .. } => (Backend::Cuda, self.index),
            Vendor::Hip(_) => (Backend::Hip, self.index),
        }
    }

    pub fn cuda(&self) -> Option<&dyn Cuda> {
        match &self.vendor {
            Vendor::Cuda { calls, .. } => Some(&**calls),
            Vendor::Hip(_) => None,
        }
    }

    /// Makes a call on this device. In an error, `operation` follows the word "cannot".
    pub fn call(
        &self,
        operation: impl Display,
        call: impl FnOnce(&dyn Common) -> Returned,
    ) -> Result<(), Error> {
        let returned = self.with_current(&operation, || call(&*self.calls))?;
        self.check(&operation, returned)
    }

    /// As `call`, for a function that answers whether some work is complete.
    pub fn poll(
        &self,
        operation: impl Display,
        call: impl FnOnce(&dyn Common) -> Returned,
    ) -> Result<bool, Error> {
        match self.with_current(&operation, || call(&*self.calls))? {
            Returned::Status(_, calls::NOT_READY) => Ok(false),
            returned => self.check(&operation, returned).map(|()| true),
        }
    }

    /// Runs `work` with this device as the thread's current one.
    pub fn with_current<R>(
        &self,
        operation: &dyn Display,
        work: impl FnOnce() -> R,
    ) -> Result<R, Error> {
        let _earlier = self.make_current(operation)?;
        Ok(work())
    }

    fn make_current(&self, operation: &dyn Display) -> Result<Earlier<'_>, Error> {
        // SAFETY: each pointer is to a local, and `self` keeps the context alive.
        unsafe {
            match &self.vendor {
                Vendor::Cuda { calls, context } => {
                    let mut earlier = Handle::NULL;
                    self.check(operation, calls.current_context(&mut earlier))?;
                    if earlier != *context {
                        self.check(operation, calls.set_context(*context))?;
                        return Ok(Earlier::Cuda(&**calls, earlier));
                    }
                }
                Vendor::Hip(calls) => {
                    let mut earlier = 0;
                    self.check(operation, calls.current_device(&mut earlier))?;
                    if earlier != self.device {
                        self.check(operation, calls.set_device(self.device))?;
                        return Ok(Earlier::Hip(&**calls, earlier));
                    }
                }
            }
        }
        Ok(Earlier::Same)
    }

    /// One of the device's attributes, given its number for each vendor.
    pub fn attribute(&self, numbers: [c_int; 2]) -> Result<u32, Error> {
        let number = numbers[self.cuda().map_or(HIP_COLUMN, |_| CUDA_COLUMN)];
        let mut value = 0;
        self.call("read the device's limits", |calls| {
            // SAFETY: the pointer is to a local.
            unsafe { calls.device_attribute(&mut value, number, self.device) }
        })?;
        Ok(value.cast_unsigned())
    }

    /// The release of CUDA that the driver supports, or that of the HIP runtime.
    pub fn version(&self) -> Option<Version> {
        let mut number = 0;
        // SAFETY: the pointer is to a local.
        self.call("read the version", |calls| unsafe {
            calls.version(&mut number)
        })
        .ok()?;
        let number = u32::try_from(number).ok()?;
        let version = |tens: u32| Version::new(tens / 100, tens % 100);
        Some(match self.vendor {
            Vendor::Cuda { .. } => version(number / 10),
            Vendor::Hip(_) => crate::catalog::rocm_of_hip(version(number / 100_000)),
        })
    }

    /// Remembers a kernel, so that the report of a fault can name it.
    pub fn note_launch(&self, kernel: &'static CStr) {
        *lock(&self.last_kernel) = Some(kernel);
    }

    fn check(&self, operation: &dyn Display, returned: Returned) -> Result<(), Error> {
        match returned {
            Returned::Status(_, 0) | Returned::Emulated(Ok(())) => Ok(()),
            Returned::Emulated(Err(failure)) => Err(Error::of_emulator(operation, failure)),
            Returned::Status(call, code) => Err(Error::Driver {
                operation: operation.to_string(),
                last_kernel: *lock(&self.last_kernel),
                call,
                code,
                name: (self.library)
                    .and_then(|library| driver::query::error_name(library, self.id().0, code))
                    .unwrap_or_else(|| format!("error {code}")),
            }),
            Returned::Missing(call) => Err(Error::Unsupported {
                operation: operation.to_string(),
                reason: format!("this machine's driver has no {call}, so install a newer one"),
            }),
        }
    }
}

impl Drop for Earlier<'_> {
    fn drop(&mut self) {
        // SAFETY: the driver has just reported this context or device.
        unsafe {
            match *self {
                Self::Same => {}
                Self::Cuda(calls, context) => _ = calls.set_context(context),
                Self::Hip(calls, index) => _ = calls.set_device(index),
            }
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        if let Vendor::Cuda { calls, context } = &self.vendor
            && *context != Handle::NULL
        {
            // SAFETY: the context was retained once, and all that used it is gone.
            _ = unsafe { calls.release_context(self.device) };
        }
    }
}
