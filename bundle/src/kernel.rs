//! What generated bindings are made of. None of it calls a driver.

use std::ffi::{CStr, c_void};
use std::fmt;
use std::marker::PhantomData;

use crate::{Backend, Plain};

/// A kernel with its arguments. `cargo gpu-build bindings` writes a struct of this trait for each
/// kernel, whose fields are the kernel's parameters.
pub trait Kernel: Sized {
    /// The module that it is in, as [`Bundle::select`](crate::Bundle::select) takes it.
    const MODULE: &'static str;
    /// Its symbol.
    const NAME: &'static CStr;
    /// Its symbol in AMD's images. That differs for a C++ kernel that is `static`, or that names a
    /// vendor's own type, such as `float4`.
    const HIP_NAME: &'static CStr = Self::NAME;
    /// The least of its `__launch_bounds__` on any target, if that is below 1024.
    const MAX_THREADS: Option<u32>;
    /// Where each parameter lies in this struct.
    const OFFSETS: &'static [usize];

    /// Its symbol in one vendor's images.
    fn symbol(backend: Backend) -> &'static CStr {
        match backend {
            Backend::Hip => Self::HIP_NAME,
            Backend::Cuda => Self::NAME,
        }
    }

    /// One pointer for each argument, as `cuLaunchKernel` and `hipModuleLaunchKernel` take them.
    /// They are valid until `self` is moved.
    fn params(&mut self) -> Vec<*mut c_void> {
        let start = std::ptr::from_mut(self);
        let at = |offset: &usize| start.wrapping_byte_add(*offset).cast();
        Self::OFFSETS.iter().map(at).collect()
    }
}

/// A kernel's `const T*`: an address on the device, which borrows its buffer for reading.
#[repr(transparent)]
pub struct In<'a, T>(u64, PhantomData<&'a [T]>);

/// A kernel's `T*`: an address on the device, which borrows its buffer for reading and writing.
#[repr(transparent)]
pub struct Out<'a, T>(u64, PhantomData<&'a mut [T]>);

macro_rules! device_pointer {
    ($name:ident) => {
        impl<'a, T> $name<'a, T> {
            /// The null pointer.
            pub const NULL: Self = Self::new(0);

            /// Points to memory that another library owns.
            ///
            /// # Safety
            /// It must stay allocated until every launch that is given this has ended.
            pub const unsafe fn at(address: u64) -> Self {
                Self::new(address)
            }

            pub(crate) const fn new(address: u64) -> Self {
                Self(address, PhantomData)
            }

            /// The address on the device.
            pub const fn address(&self) -> u64 {
                self.0
            }

            /// The same address for another type, as a `void*` needs.
            pub const fn cast<U>(self) -> $name<'a, U> {
                $name::new(self.0)
            }

            /// The address that is `count` elements further on. It does not compile for a struct
            /// whose size the bindings do not know: `cast` to bytes first.
            #[must_use]
            pub const fn skip(self, count: usize) -> Self {
                const { assert!(size_of::<T>() > 0, "`skip` needs a type with a known size") };
                let bytes = (count as u64).wrapping_mul(size_of::<T>() as u64);
                Self::new(self.0.wrapping_add(bytes))
            }
        }

        impl<T> Plain for $name<'_, T> {
            fn from_bytes(bytes: &[u8]) -> Self {
                assert!(
                    u64::from_bytes(bytes) == 0,
                    concat!(
                        "only `",
                        stringify!($name),
                        "::at` makes a pointer of an address"
                    )
                );
                Self::NULL
            }

            fn to_bytes(&self, bytes: &mut [u8]) {
                self.0.to_bytes(bytes);
            }

            unsafe fn from_bytes_with_addresses(bytes: &[u8]) -> Self {
                Self::new(u64::from_bytes(bytes))
            }

            unsafe fn to_bytes_unaligned(value: *const Self, bytes: &mut [u8]) {
                // SAFETY: the pointer is borrowed, and is laid out as its address.
                unsafe { u64::to_bytes_unaligned(value.cast(), bytes) }
            }
        }

        impl<T> PartialEq for $name<'_, T> {
            fn eq(&self, other: &Self) -> bool {
                self.0 == other.0
            }
        }

        impl<T> fmt::Debug for $name<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}({:#x})", stringify!($name), self.0)
            }
        }
    };
}

device_pointer!(In);
device_pointer!(Out);

impl<T> Clone for In<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for In<'_, T> {}
