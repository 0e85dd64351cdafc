//! The small floating-point types of kernels, as their bits.
//!
//! With the feature `half`, `F16` and `Bf16` are that crate's `f16` and `bf16`. Use `from_bits`
//! and `to_bits` in code that must compile both with and without the feature.

macro_rules! bits {
    ($($(#[$doc:meta])* $name:ident($bits:ty);)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub struct $name(pub $bits);

        impl $name {
            /// The number that has these bits.
            pub const fn from_bits(bits: $bits) -> Self {
                Self(bits)
            }

            /// The number's bits.
            pub const fn to_bits(self) -> $bits {
                self.0
            }
        }

        crate::plain!($name { 0 });

        // SAFETY: the type is laid out as its integer.
        #[cfg(feature = "cudarc")]
        unsafe impl cudarc::driver::DeviceRepr for $name {}
        // SAFETY: the type is laid out as its integer.
        #[cfg(feature = "cudarc")]
        unsafe impl cudarc::driver::ValidAsZeroBits for $name {}
    )*};
}

#[cfg(feature = "half")]
macro_rules! halves {
    ($($(#[$doc:meta])* $name:ident = $half:ty;)*) => {$(
        $(#[$doc])*
        pub type $name = $half;

        /// The number that has these bits, spelled as it is without the feature `half`.
        #[allow(non_snake_case)]
        pub const fn $name(bits: u16) -> $name {
            <$half>::from_bits(bits)
        }

        impl crate::Plain for $half {
            #[inline]
            fn from_bytes(bytes: &[u8]) -> Self {
                Self::from_bits(u16::from_bytes(bytes))
            }

            #[inline]
            fn to_bytes(&self, bytes: &mut [u8]) {
                self.to_bits().to_bytes(bytes);
            }

            #[inline]
            unsafe fn to_bytes_unaligned(value: *const Self, bytes: &mut [u8]) {
                // SAFETY: the number is borrowed.
                unsafe { value.read_unaligned() }.to_bytes(bytes);
            }
        }
    )*};
}

#[cfg(feature = "half")]
halves! {
    /// `__half` and `_Float16`.
    F16 = half::f16;
    /// `__nv_bfloat16`, `__hip_bfloat16` and `hip_bfloat16`.
    Bf16 = half::bf16;
}

#[cfg(not(feature = "half"))]
bits! {
    /// `__half` and `_Float16`.
    F16(u16);
    /// `__nv_bfloat16`, `__hip_bfloat16` and `hip_bfloat16`.
    Bf16(u16);
}

bits! {
    /// `__nv_fp8_e4m3` and `__hip_fp8_e4m3`.
    F8E4M3(u8);
    /// `__nv_fp8_e5m2` and `__hip_fp8_e5m2`.
    F8E5M2(u8);
    /// `__hip_fp8_e4m3_fnuz`, whose bits mean other numbers than those of [`F8E4M3`].
    F8E4M3Fnuz(u8);
    /// `__hip_fp8_e5m2_fnuz`, whose bits mean other numbers than those of [`F8E5M2`].
    F8E5M2Fnuz(u8);
}
