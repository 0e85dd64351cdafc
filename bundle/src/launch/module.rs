//! An image on the device, and the launches of its kernels.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::{CStr, c_void};
use std::sync::{Arc, Mutex, PoisonError};

use super::calls::Handle;
use super::{Context, Error, Grid, Stream};
use crate::bundle::Unpacked;
use crate::{Bundle, Image, Kernel, extents};

/// No GPU takes a larger block.
const MAX_THREADS: u32 = 1024;

/// A kernel module on the device.
#[derive(Debug)]
pub struct Module<'a> {
    context: Context,
    image: Image<'a>,
    /// HIP uses an image where it lies, for as long as it is loaded.
    bytes: Arc<Unpacked>,
    handle: Handle,
    functions: Mutex<HashMap<&'static CStr, Function>>,
}

#[derive(Debug)]
struct Function {
    handle: Handle,
    /// The most dynamic shared memory that it has been allowed.
    shared_bytes: u32,
}

impl Context {
    /// Loads the best image of `module` for this device. An image whose headers point outside it is
    /// refused as damaged.
    pub fn load<'a>(&self, bundle: &'a Bundle, module: &str) -> Result<Module<'a>, Error> {
        let image = bundle.select(module, self.device())?;
        let bytes = Arc::clone(image.unpacked()?);
        extents::check(bytes.bytes(), image.target())?;
        let start = bytes.bytes().as_ptr().cast();
        let mut handle = Handle::NULL;
        // SAFETY: the image ends where its headers say, and the module keeps it alive.
        let loaded = self.call(|calls| unsafe { calls.load_module(&mut handle, start) });
        loaded.map_err(|cause| Error::Load {
            image: image.to_string(),
            backend: image.target().backend(),
            needs: image.min_runtime(),
            installed: self.driver_version(),
            cause: Box::new(cause),
        })?;
        Ok(Module {
            context: self.clone(),
            image,
            bytes,
            handle,
            functions: Mutex::default(),
        })
    }
}

impl<'a> Module<'a> {
    /// The image that was chosen, which knows its target and its wave size.
    pub fn image(&self) -> Image<'a> {
        self.image
    }

    /// Whether this image has a kernel, which only some targets may.
    pub fn has<K: Kernel>(&self) -> bool {
        let symbol = K::symbol(self.image.target().backend()).to_bytes();
        K::MODULE == self.image.module()
            && self
                .image
                .entry_points()
                .any(|name| name.as_bytes() == symbol)
    }

    /// Starts a kernel, behind all earlier launches.
    ///
    /// # Safety
    /// With this grid and these arguments, the kernel must stay within its buffers and be free of
    /// races. Each pointer that it follows or stores must be into a live buffer of this device, also
    /// one that it finds in memory. `K` must be from the bindings of this bundle.
    pub unsafe fn launch<K: Kernel>(&self, grid: Grid, kernel: K) -> Result<(), Error> {
        // SAFETY: null is the default stream, and the caller vouches for the rest.
        unsafe { self.launch_on_raw(std::ptr::null_mut(), grid, kernel) }
    }

    /// Starts a kernel in a stream. A stream of another device is an error.
    ///
    /// # Safety
    /// As for [`launch`](Self::launch). No launch in another stream may write what this one uses.
    pub unsafe fn launch_on<K: Kernel>(
        &self,
        stream: &Stream,
        grid: Grid,
        kernel: K,
    ) -> Result<(), Error> {
        let devices = [stream.context(), &self.context].map(Context::device);
        let [of_stream, of_module] = devices.map(|device| (device.backend(), device.index));
        if of_stream != of_module {
            return Err(Error::OtherDevice {
                stream: of_stream,
                module: of_module,
            });
        }
        // SAFETY: the stream is of this device, and the caller vouches for the rest.
        unsafe { self.launch_on_raw(stream.as_raw(), grid, kernel) }
    }

    /// Starts a kernel in another library's `CUstream` or `hipStream_t`.
    ///
    /// # Safety
    /// As for [`launch_on`](Self::launch_on), and it must be a stream of this device.
    pub unsafe fn launch_on_raw<K: Kernel>(
        &self,
        stream: *mut c_void,
        grid: Grid,
        mut kernel: K,
    ) -> Result<(), Error> {
        let limit = K::MAX_THREADS.unwrap_or(MAX_THREADS);
        let threads = grid.threads.into_iter().fold(1, u32::saturating_mul);
        if !(1..=limit).contains(&threads) {
            let kernel = K::NAME;
            return Err(Error::Block {
                kernel,
                threads,
                limit,
            });
        }
        let function = self.function::<K>(grid.shared_bytes)?;
        if grid.blocks.contains(&0) {
            return Ok(());
        }
        let [x, y, z] = grid.blocks;
        let [block_x, block_y, block_z] = grid.threads;
        let mut params = kernel.params();
        // SAFETY: the driver copies the arguments before it returns. The caller vouches for them.
        self.context.call(|calls| unsafe {
            calls.launch(
                function,
                x,
                y,
                z,
                block_x,
                block_y,
                block_z,
                grid.shared_bytes,
                Handle(stream),
                params.as_mut_ptr(),
                std::ptr::null_mut(),
            )
        })
    }

    /// Finds a kernel, and readies it for that much dynamic shared memory.
    fn function<K: Kernel>(&self, shared_bytes: u32) -> Result<Handle, Error> {
        let symbol = K::symbol(self.image.target().backend());
        let mut functions = self
            .functions
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let function = match functions.entry(symbol) {
            // Another module may have a kernel of this name, with other parameters.
            Entry::Occupied(known) if K::MODULE == self.image.module() => known.into_mut(),
            Entry::Vacant(entry) if self.has::<K>() => {
                let mut handle = Handle::NULL;
                // SAFETY: the pointers are to a local and to a C string, and the module is loaded.
                self.context.call(|calls| unsafe {
                    calls.find_function(&mut handle, self.handle, symbol.as_ptr())
                })?;
                entry.insert(Function {
                    handle,
                    shared_bytes: 0,
                })
            }
            _ => {
                return Err(Error::NoKernel {
                    kernel: symbol,
                    module: K::MODULE,
                    loaded: self.image.module().to_owned(),
                    target: self.image.target(),
                });
            }
        };
        if shared_bytes > function.shared_bytes {
            // SAFETY: the function is of this module.
            unsafe {
                self.context
                    .allow_shared_bytes(function.handle, shared_bytes)
            }?;
            function.shared_bytes = shared_bytes;
        }
        Ok(function.handle)
    }
}

impl Drop for Module<'_> {
    fn drop(&mut self) {
        let unloaded = self.context.release(|calls| {
            // SAFETY: it was loaded here, and its functions go with it.
            unsafe { calls.unload_module(self.handle) }
        });
        if unloaded.is_err() {
            // The driver may still read the image.
            std::mem::forget(Arc::clone(&self.bytes));
        }
    }
}
