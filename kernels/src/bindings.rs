// `cargo gpu-build bindings` writes this file, and every build checks it.

/// From the manifest's `defines`.
#[allow(dead_code, nonstandard_style, clippy::all, clippy::pedantic)]
#[rustfmt::skip]
pub const TILE: u32 = 16;

/// The kernels of `matmul`.
#[allow(dead_code, missing_debug_implementations, missing_docs, nonstandard_style, unused_imports)]
#[allow(clippy::all, clippy::pedantic)]
#[rustfmt::skip]
pub mod matmul {
    use core::ffi::{CStr, c_void};
    use core::mem::offset_of;

    use gpu_bundle::{In, Kernel, Out, float, plain};

    /// `extern "C" __global__ void matmul(float* c, const half* a, const half* b, unsigned rows, unsigned columns, unsigned depth)`
    pub struct Matmul<'a> {
        pub c: Out<'a, f32>,
        pub a: In<'a, float::F16>,
        pub b: In<'a, float::F16>,
        pub rows: u32,
        pub columns: u32,
        pub depth: u32,
    }

    impl Kernel for Matmul<'_> {
        const MODULE: &'static str = "matmul";
        const NAME: &'static CStr = c"matmul";
        const MAX_THREADS: Option<u32> = None;
        const OFFSETS: &'static [usize] = &[
            offset_of!(Self, c),
            offset_of!(Self, a),
            offset_of!(Self, b),
            offset_of!(Self, rows),
            offset_of!(Self, columns),
            offset_of!(Self, depth),
        ];
    }
}

/// The kernels of `reduce`.
#[allow(dead_code, missing_debug_implementations, missing_docs, nonstandard_style, unused_imports)]
#[allow(clippy::all, clippy::pedantic)]
#[rustfmt::skip]
pub mod reduce {
    use core::ffi::{CStr, c_void};
    use core::mem::offset_of;

    use gpu_bundle::{In, Kernel, Out, float, plain};

    /// `extern "C" __global__ void wave_sums(float* sums, const float* values, unsigned count)`
    pub struct WaveSums<'a> {
        pub sums: Out<'a, f32>,
        pub values: In<'a, f32>,
        pub count: u32,
    }

    impl Kernel for WaveSums<'_> {
        const MODULE: &'static str = "reduce";
        const NAME: &'static CStr = c"wave_sums";
        const MAX_THREADS: Option<u32> = None;
        const OFFSETS: &'static [usize] = &[
            offset_of!(Self, sums),
            offset_of!(Self, values),
            offset_of!(Self, count),
        ];
    }
}

/// The kernels of `saxpy`.
#[allow(dead_code, missing_debug_implementations, missing_docs, nonstandard_style, unused_imports)]
#[allow(clippy::all, clippy::pedantic)]
#[rustfmt::skip]
pub mod saxpy {
    use core::ffi::{CStr, c_void};
    use core::mem::offset_of;

    use gpu_bundle::{In, Kernel, Out, float, plain};

    /// `extern "C" __global__ void saxpy(unsigned count, float a, const float* x, float* y)`
    pub struct Saxpy<'a> {
        pub count: u32,
        pub a: f32,
        pub x: In<'a, f32>,
        pub y: Out<'a, f32>,
    }

    impl Kernel for Saxpy<'_> {
        const MODULE: &'static str = "saxpy";
        const NAME: &'static CStr = c"saxpy";
        const MAX_THREADS: Option<u32> = None;
        const OFFSETS: &'static [usize] = &[
            offset_of!(Self, count),
            offset_of!(Self, a),
            offset_of!(Self, x),
            offset_of!(Self, y),
        ];
    }
}

/// The functions of the library `launchers`.
#[allow(clashing_extern_declarations, improper_ctypes, unsafe_code)]
#[allow(dead_code, missing_debug_implementations, missing_docs, nonstandard_style, unused_imports)]
#[allow(clippy::all, clippy::pedantic)]
#[rustfmt::skip]
pub mod launchers {
    use core::ffi::{c_char, c_long, c_ulong, c_void};
    use core::mem::offset_of;

    unsafe extern "C" {
        /// `const char* scale(float* values, float factor, unsigned count)`
        pub fn scale(values: *mut f32, factor: f32, count: u32) -> *const c_char;
    }
}

// A stub has no libraries. These let a program link, and stop it if it calls one.
#[allow(dead_code, nonstandard_style, unexpected_cfgs, unsafe_code)]
#[allow(clippy::all, clippy::pedantic)]
#[rustfmt::skip]
const _: () = {
    #[cfg(any(gpu_stub = "launchers"))]
    const _: () = {
        extern crate std;

        fn gpu_build_stop(function: &str) -> ! {
            let message = std::format!(
                "error: `{function}` was called, but this build of {} is a stub with no GPU code\n\
                 help: unset GPU_BUILD_STUB and DOCS_RS, and build again\n",
                std::option_env!("CARGO_PKG_NAME").unwrap_or("its crate"),
            );
            let _ = std::io::Write::write_all(&mut std::io::stderr(), message.as_bytes());
            std::process::exit(101)
        }

        #[cfg(gpu_stub = "launchers")] #[unsafe(no_mangle)] extern "C" fn scale() { gpu_build_stop("scale") }
    };
};
