//! Every function of the drivers that launching needs. A test holds each line against the vendors'
//! headers.

use std::ffi::{c_char, c_int, c_uint, c_void};

use libloading::Library;

use crate::driver::library::symbol;

/// A driver's context, module, function or stream.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Handle(pub *mut c_void);

// SAFETY: both drivers let any thread use any handle, and nothing here looks behind one.
unsafe impl Send for Handle {}
// SAFETY: as for `Send`.
unsafe impl Sync for Handle {}

impl Handle {
    pub const NULL: Self = Self(std::ptr::null_mut());
}

/// An address on the device.
pub type Address = usize;

/// What a function has returned, with that function's name.
#[must_use]
pub struct Returned<T = c_int>(pub &'static str, pub T);

/// Each line has a method's name, its symbol in each library, and its type.
macro_rules! calls {
    ($table:ident: $($method:ident = $($symbol:ident)|+ ($($name:ident: $ty:ty),*) -> $result:ty;)*) => {
        pub struct $table {
            $($method: (&'static str, unsafe extern "C" fn($($ty),*) -> $result),)*
        }

        impl $table {
            /// `column` chooses among the symbols of each line.
            pub fn load(library: &'static Library, column: usize) -> Result<Self, String> {
                Ok(Self {
                    $($method: {
                        let name = [$(stringify!($symbol)),+][column];
                        // SAFETY: the line has the type of the header, and the library stays loaded.
                        (name, unsafe { symbol(library, name) }?)
                    },)*
                })
            }

            $(
                #[allow(clippy::too_many_arguments)]
                pub unsafe fn $method(&self, $($name: $ty),*) -> Returned<$result> {
                    let (name, function) = self.$method;
                    // SAFETY: the caller keeps the contract of the driver's function.
                    Returned(name, unsafe { function($($name),*) })
                }
            )*
        }
    };
}

pub const CUDA_COLUMN: usize = 0;
pub const HIP_COLUMN: usize = 1;

calls! { Common:
    version = cuDriverGetVersion | hipRuntimeGetVersion (version: *mut c_int) -> c_int;
    synchronize = cuCtxSynchronize | hipDeviceSynchronize () -> c_int;
    allocate = cuMemAlloc_v2 | hipMalloc (address: *mut Address, bytes: usize) -> c_int;
    free = cuMemFree_v2 | hipFree (address: Address) -> c_int;
    fill = cuMemsetD8_v2 | hipMemsetD8 (address: Address, value: u8, bytes: usize) -> c_int;
    copy_in = cuMemcpyHtoD_v2 | hipMemcpyHtoD (to: Address, from: *const c_void, bytes: usize) -> c_int;
    copy_out = cuMemcpyDtoH_v2 | hipMemcpyDtoH (to: *mut c_void, from: Address, bytes: usize) -> c_int;
    create_stream = cuStreamCreate | hipStreamCreateWithFlags (stream: *mut Handle, flags: c_uint) -> c_int;
    await_stream = cuStreamSynchronize | hipStreamSynchronize (stream: Handle) -> c_int;
    destroy_stream = cuStreamDestroy_v2 | hipStreamDestroy (stream: Handle) -> c_int;
    load_module = cuModuleLoadData | hipModuleLoadData (module: *mut Handle, image: *const c_void) -> c_int;
    unload_module = cuModuleUnload | hipModuleUnload (module: Handle) -> c_int;
    find_function = cuModuleGetFunction | hipModuleGetFunction (function: *mut Handle, module: Handle, symbol: *const c_char) -> c_int;
    launch = cuLaunchKernel | hipModuleLaunchKernel (kernel: Handle, x: c_uint, y: c_uint, z: c_uint, block_x: c_uint, block_y: c_uint, block_z: c_uint, shared_bytes: c_uint, stream: Handle, params: *mut *mut c_void, extra: *mut *mut c_void) -> c_int;
}

calls! { Cuda:
    init = cuInit (flags: c_uint) -> c_int;
    device = cuDeviceGet (device: *mut c_int, index: c_int) -> c_int;
    retain_context = cuDevicePrimaryCtxRetain (context: *mut Handle, device: c_int) -> c_int;
    release_context = cuDevicePrimaryCtxRelease_v2 (device: c_int) -> c_int;
    current_context = cuCtxGetCurrent (context: *mut Handle) -> c_int;
    set_context = cuCtxSetCurrent (context: Handle) -> c_int;
    set_attribute = cuFuncSetAttribute (kernel: Handle, attribute: c_int, value: c_int) -> c_int;
    error_name = cuGetErrorName (code: c_int, text: *mut *const c_char) -> c_int;
}

calls! { Hip:
    current_device = hipGetDevice (index: *mut c_int) -> c_int;
    set_device = hipSetDevice (index: c_int) -> c_int;
    error_name = hipGetErrorName (code: c_int) -> *const c_char;
}
