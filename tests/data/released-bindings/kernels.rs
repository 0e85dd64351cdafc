// `cargo gpu-build bindings` writes this file, and every build checks it.

/// The kernels of `types`.
#[allow(dead_code, missing_debug_implementations, missing_docs, nonstandard_style, unused_imports)]
#[allow(clippy::all, clippy::pedantic)]
#[rustfmt::skip]
pub mod types {
    use core::ffi::{CStr, c_void};
    use core::mem::offset_of;

    use gpu_bundle::{In, Kernel, Out, float, plain};

    /// `Act`
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    #[repr(transparent)]
    pub struct Act(pub u8);

    impl Act {
        pub const Relu: Self = Self(0);
        pub const Gelu: Self = Self(1);
    }

    plain!(Act { 0 });

    /// The bytes of `Bits`: it has bit-fields.
    #[derive(Clone, Copy, Debug, PartialEq)]
    #[repr(C, align(4))]
    pub struct Bits(pub [u8; 8]);

    plain!(Bits { 0 });

    /// `Handle`, which the kernels only point to.
    pub struct Handle(());

    /// `Params`
    #[derive(Clone, Copy, Debug, PartialEq)]
    #[repr(C)]
    pub struct Params {
        pub act: Act,
        pub n: i32,
    }

    const _: () = {
        assert!(size_of::<Params>() == 8);
        assert!(align_of::<Params>() == 4);
        assert!(offset_of!(Params, act) == 0);
        assert!(offset_of!(Params, n) == 4);
    };

    plain!(Params { act, n });

    /// The bytes of `function_pointer`: Rust has no such type.
    #[derive(Clone, Copy, Debug, PartialEq)]
    #[repr(C, align(8))]
    pub struct FunctionPointer(pub [u8; 8]);

    plain!(FunctionPointer { 0 });

    /// The bytes of `opaque_16_align_16`: Rust has no such type.
    #[derive(Clone, Copy, Debug, PartialEq)]
    #[repr(C, align(16))]
    pub struct Opaque16Align16(pub [u8; 16]);

    plain!(Opaque16Align16 { 0 });

    /// `__global__ void apply<Act::Gelu>()`
    pub struct ApplyActGelu {}

    impl Kernel for ApplyActGelu {
        const MODULE: &'static str = "types";
        const NAME: &'static CStr = c"_Z5applyIL3Act1EEvv";
        // The symbol has 1 for Gelu.
        const MAX_THREADS: Option<u32> = None;
        const OFFSETS: &'static [usize] = &[];
    }

    /// `extern "C" __global__ void k(Params p, Bits b, Handle* h, opaque_16_align_16* w, function_pointer f)`
    pub struct K<'a> {
        pub p: Params,
        pub b: Bits,
        pub h: Out<'a, Handle>,
        pub w: Out<'a, Opaque16Align16>,
        pub f: FunctionPointer,
    }

    impl Kernel for K<'_> {
        const MODULE: &'static str = "types";
        const NAME: &'static CStr = c"k";
        const MAX_THREADS: Option<u32> = None;
        const OFFSETS: &'static [usize] = &[
            offset_of!(Self, p),
            offset_of!(Self, b),
            offset_of!(Self, h),
            offset_of!(Self, w),
            offset_of!(Self, f),
        ];
    }
}
