//! Addresses on the device, as kernels take them.

use std::fmt;
use std::marker::PhantomData;

use crate::Plain;
use crate::plain::Content;

/// A kernel's `const T*`: an address on the device, which borrows its buffer for reading.
#[repr(transparent)]
pub struct In<'a, T>(u64, PhantomData<&'a [T]>);

/// A kernel's `T*`: an address on the device, which borrows its buffer for reading and writing.
#[repr(transparent)]
pub struct Out<'a, T>(u64, PhantomData<Exclusive<'a, T>>);

/// Like `&'a mut T`, but covariant in `T`. A `T**` has one lifetime for the table and for its
/// entries, so the entries' lifetime must be able to shrink. That is sound because only a launch,
/// which is unsafe, can store through an `Out`.
type Exclusive<'a, T> = (&'a mut (), Box<T>);

macro_rules! device_pointer {
    ($name:ident) => {
        impl<'a, T> $name<'a, T> {
            /// The null pointer.
            pub const NULL: Self = Self::new(0);

            pub(crate) const fn new(address: u64) -> Self {
                Self(address, PhantomData)
            }

            /// The address on the device. Another library may get it, so later copies of its buffer
            /// wait for the whole device, unless the pointer is from `read_on` or `write_on`.
            pub fn address(&self) -> u64 {
                #[cfg(feature = "launch")]
                crate::launch::expose(self.0);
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
            const CONTENT: Content = Content::Pointers;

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

impl<T> In<'_, T> {
    /// Points to memory that another library owns.
    ///
    /// # Safety
    /// It must stay allocated until every launch that is given this has ended.
    pub const unsafe fn at(address: u64) -> Self {
        Self::new(address)
    }

    /// The address as a library's launcher takes it. The host cannot read through it.
    pub fn as_ptr(&self) -> *const T {
        self.address() as usize as *const T
    }
}

impl<'a, T> Out<'a, T> {
    /// Points to memory that another library owns. A kernel may store addresses there, so blocking
    /// copies of the buffers that are launched with this pointer wait for the whole device.
    ///
    /// # Safety
    /// It must stay allocated until every launch that is given this has ended.
    pub unsafe fn at(address: u64) -> Self {
        #[cfg(feature = "launch")]
        crate::launch::add_raw_writer(address);
        Self::new(address)
    }

    /// The address as a library's launcher takes it. The host cannot read or write through it.
    pub fn as_mut_ptr(&self) -> *mut T {
        In::<T>::new(self.0).as_ptr().cast_mut()
    }

    /// The same address as a kernel's input and as its output. A kernel that declares either one
    /// `__restrict__` must not be given both.
    pub const fn in_place(self) -> (In<'a, T>, Self) {
        (In::new(self.0), self)
    }

    /// This address, and the one that is `count` elements further on.
    pub const fn split_at(self, count: usize) -> (Self, Self) {
        (Self::new(self.0), self.skip(count))
    }

    /// The same address for one launch, after which `self` can be used again.
    pub const fn reborrow(&mut self) -> Out<'_, T> {
        Out::new(self.0)
    }
}

impl<'a, T> From<Out<'a, T>> for In<'a, T> {
    fn from(pointer: Out<'a, T>) -> Self {
        Self::new(pointer.0)
    }
}
