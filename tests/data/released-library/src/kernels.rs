// `cargo gpu-build bindings` writes this file, and every build checks it.

/// The kernels of `scale`.
#[allow(dead_code, missing_debug_implementations, missing_docs, nonstandard_style, unused_imports)]
#[allow(clippy::all, clippy::pedantic)]
#[rustfmt::skip]
pub mod scale {
    use core::ffi::{CStr, c_void};
    use core::mem::offset_of;

    use gpu_bundle::{In, Kernel, Out, float, plain};

    /// `Factor`
    #[derive(Clone, Copy, Debug, PartialEq)]
    #[repr(C)]
    pub struct Factor {
        pub factor: f32,
        pub count: i32,
    }

    const _: () = {
        assert!(size_of::<Factor>() == 8);
        assert!(align_of::<Factor>() == 4);
        assert!(offset_of!(Factor, factor) == 0);
        assert!(offset_of!(Factor, count) == 4);
    };

    plain!(Factor { factor, count });

    /// `extern "C" __global__ void scale(float* values, Factor by)`
    pub struct Scale<'a> {
        pub values: Out<'a, f32>,
        pub by: Factor,
    }

    impl Kernel for Scale<'_> {
        const MODULE: &'static str = "scale";
        const NAME: &'static CStr = c"scale";
        const MAX_THREADS: Option<u32> = None;
        const OFFSETS: &'static [usize] = &[
            offset_of!(Self, values),
            offset_of!(Self, by),
        ];
    }
}
