//! The kernels and variables that generated bindings declare. Nothing here calls a driver.

use std::ffi::{CStr, c_void};
use std::fmt;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

use crate::Backend;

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
        field_pointers::<Self>(self)
    }

    /// The struct that has the arguments, as bytes.
    #[doc(hidden)]
    fn argument_bytes(&self) -> &[MaybeUninit<u8>] {
        // SAFETY: these are the bytes of a borrowed value, and `MaybeUninit` allows for its padding.
        unsafe { std::slice::from_raw_parts(std::ptr::from_ref(self).cast(), size_of::<Self>()) }
    }
}

macro_rules! borrowed_kernel {
    ($($reference:ty),*) => {$(
        /// A launch of a reference leaves the arguments with the caller, for another launch.
        impl<K: Kernel> Kernel for $reference {
            const MODULE: &'static str = K::MODULE;
            const NAME: &'static CStr = K::NAME;
            const HIP_NAME: &'static CStr = K::HIP_NAME;
            const MAX_THREADS: Option<u32> = K::MAX_THREADS;
            const OFFSETS: &'static [usize] = K::OFFSETS;

            fn symbol(backend: Backend) -> &'static CStr {
                K::symbol(backend)
            }

            fn params(&mut self) -> Vec<*mut c_void> {
                // A driver only reads through these pointers.
                field_pointers(std::ptr::from_ref::<K>(self).cast_mut())
            }

            fn argument_bytes(&self) -> &[MaybeUninit<u8>] {
                K::argument_bytes(self)
            }
        }
    )*};
}

borrowed_kernel!(&K, &mut K);

fn field_pointers<K: Kernel>(kernel: *mut K) -> Vec<*mut c_void> {
    let at = |offset: &usize| kernel.wrapping_byte_add(*offset).cast();
    K::OFFSETS.iter().map(at).collect()
}

/// Names a `__constant__` or `__device__` variable of type `T`. The bindings have a constant of this
/// type for each variable, which `Module::global` takes.
pub struct Global<T> {
    module: &'static str,
    cuda_symbol: &'static CStr,
    hip_symbol: &'static CStr,
    /// Covariant, so that a variable that is declared with `'static` pointers takes borrowed ones.
    value: PhantomData<fn() -> T>,
}

impl<T> Global<T> {
    /// The variable of `module` that has these symbols in NVIDIA's and in AMD's images.
    pub const fn new(
        module: &'static str,
        cuda_symbol: &'static CStr,
        hip_symbol: &'static CStr,
    ) -> Self {
        Self {
            module,
            cuda_symbol,
            hip_symbol,
            value: PhantomData,
        }
    }

    /// The module that the variable is in.
    pub const fn module(&self) -> &'static str {
        self.module
    }

    /// The symbol to give to `cuModuleGetGlobal` or `hipModuleGetGlobal`.
    pub const fn symbol(&self, backend: Backend) -> &'static CStr {
        match backend {
            Backend::Hip => self.hip_symbol,
            Backend::Cuda => self.cuda_symbol,
        }
    }
}

impl<T> Clone for Global<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Global<T> {}

impl<T> fmt::Debug for Global<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Global({:?} of `{}`)", self.cuda_symbol, self.module)
    }
}

/// `T` itself. A generic struct of the bindings uses it to name template arguments that none of its
/// fields has.
pub type Tagged<T, Tag> = <Tag as Tags<T>>::Same;

#[doc(hidden)]
pub trait Tags<T> {
    type Same;
}

impl<T, Tag> Tags<T> for Tag {
    type Same = T;
}
