//! Page-locked host memory, which a stream can copy while the host does other work.

use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::ptr::NonNull;

use super::buffer::bytes_of;
use super::reclaim::{Owner, Place};
use super::region::Region;
use super::tracker::Access;
use super::{Context, Error};
use crate::plain::Content;
use crate::{Plain, float};

/// Host memory for [`Stream::upload`](super::Stream::upload) and
/// [`Stream::download`](super::Stream::download). Reading its values first waits for the downloads
/// into it, and writing them waits for the uploads too. It may be dropped at any time.
pub struct Pinned<T> {
    owner: Owner,
    len: usize,
    values: PhantomData<[T]>,
}

/// A range of [`Pinned`] memory to upload.
#[derive(Debug)]
pub struct PinnedSlice<'a, T>(pub(super) Region<'a>, PhantomData<&'a [T]>);

/// A range of [`Pinned`] memory to download into.
#[derive(Debug)]
pub struct PinnedSliceMut<'a, T>(pub(super) Region<'a>, PhantomData<&'a mut [T]>);

/// A type whose [`Pinned`] memory can be used as a Rust slice: a number, or an array of numbers.
///
/// # Safety
/// Any bytes must be a valid value. The type must have no padding and no interior mutability, and
/// its alignment must be at most 256.
pub unsafe trait Number: Plain + Copy {}

macro_rules! numbers {
    ($($number:ty)*) => {$(
        // SAFETY: the type is a primitive number, or is laid out as one.
        unsafe impl Number for $number {}
    )*};
}

numbers!(i8 u8 i16 u16 i32 u32 i64 u64 i128 u128 isize usize f32 f64);
numbers!(float::F16 float::Bf16 float::F8E4M3 float::F8E5M2 float::F8E4M3Fnuz float::F8E5M2Fnuz);

// SAFETY: an array has no padding of its own.
unsafe impl<T: Number, const N: usize> Number for [T; N] {}

impl Context {
    /// Pinned memory for `len` values whose bytes are all 0. It does not compile for a type that has
    /// an `In` or an `Out`: upload those with [`Buffer::upload`](super::Buffer::upload).
    pub fn pinned<T: Plain>(&self, len: usize) -> Result<Pinned<T>, Error> {
        const {
            assert!(
                !matches!(T::CONTENT, Content::Pointers),
                "pinned memory cannot hold device pointers"
            );
        }
        let owner = Owner::allocate(self, Place::Pinned, bytes_of::<T>("pin", len)?)?;
        let values = PhantomData;
        let pinned = Pinned { owner, len, values };
        // SAFETY: those are the allocation's own bytes, and nothing else uses them yet.
        unsafe {
            pinned
                .start::<u8>()
                .write_bytes(0, pinned.owner.span.bytes())
        };
        Ok(pinned)
    }

    /// Pinned memory with a copy of `values`.
    pub fn pin<T: Plain>(&self, values: &[T]) -> Result<Pinned<T>, Error> {
        let mut pinned = self.pinned(values.len())?;
        pinned.copy_from_slice(values)?;
        Ok(pinned)
    }
}

impl<T> Pinned<T> {
    /// How many values it has.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no value.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// A range of it to upload. A range that does not fit is an error.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<PinnedSlice<'_, T>, Error> {
        Ok(PinnedSlice(self.region().part::<T>(range)?, PhantomData))
    }

    /// A range of it to download into. A range that does not fit is an error.
    pub fn slice_mut(
        &mut self,
        range: impl RangeBounds<usize>,
    ) -> Result<PinnedSliceMut<'_, T>, Error> {
        Ok(PinnedSliceMut(self.region().part::<T>(range)?, PhantomData))
    }

    fn region(&self) -> Region<'_> {
        Region::of(&self.owner, self.len)
    }

    /// The drivers align pinned memory to at least 256 bytes.
    fn start<U>(&self) -> NonNull<U> {
        let start = std::ptr::with_exposed_provenance_mut(self.owner.span.start);
        NonNull::new(start).unwrap_or(NonNull::dangling())
    }

    fn wait(&self, access: Access) -> Result<(), Error> {
        let tracker = self.owner.context.shared().tracker();
        let fences: Vec<_> = tracker.conflicts(self.owner.span, access).collect();
        drop(tracker);
        fences
            .iter()
            .try_for_each(|fence| fence.marker.synchronize("wait for a copy of pinned memory"))
    }

    /// # Safety
    /// The memory must hold `len` values of `U`.
    unsafe fn view<U: Number>(&self, len: usize) -> Result<&[U], Error> {
        self.wait(Access::Read)?;
        // SAFETY: every download has ended, and a new one needs `&mut self`.
        Ok(unsafe { std::slice::from_raw_parts(self.start().as_ptr(), len) })
    }

    /// # Safety
    /// The memory must hold `len` values of `U`.
    unsafe fn view_mut<U: Number>(&mut self, len: usize) -> Result<&mut [U], Error> {
        self.wait(Access::Write)?;
        // SAFETY: every copy has ended, and a new one needs to borrow `self`.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.start().as_ptr(), len) })
    }
}

impl<T: Plain> Pinned<T> {
    /// Waits for the downloads into this memory, and returns the values.
    pub fn to_vec(&self) -> Result<Vec<T>, Error> {
        // SAFETY: the span is the memory's size.
        let bytes: &[u8] = unsafe { self.view(self.owner.span.bytes()) }?;
        let value = |index| T::from_bytes(&bytes[index * size_of::<T>()..]);
        Ok((0..self.len).map(value).collect())
    }

    /// Waits for the copies that use this memory, and replaces all of its values.
    pub fn copy_from_slice(&mut self, values: &[T]) -> Result<(), Error> {
        Error::check_length("copy", self.len, values.len())?;
        // SAFETY: the span is the memory's size.
        let bytes: &mut [u8] = unsafe { self.view_mut(self.owner.span.bytes()) }?;
        for (value, own) in values
            .iter()
            .zip(bytes.chunks_exact_mut(size_of::<T>().max(1)))
        {
            value.to_bytes(own);
        }
        Ok(())
    }
}

impl<T: Number> Pinned<T> {
    /// Waits for the downloads into this memory, and lends the values.
    pub fn as_slice(&self) -> Result<&[T], Error> {
        // SAFETY: the memory was allocated for that many.
        unsafe { self.view(self.len) }
    }

    /// Waits for the copies that use this memory, and lends the values for writing.
    pub fn as_mut_slice(&mut self) -> Result<&mut [T], Error> {
        // SAFETY: the memory was allocated for that many.
        unsafe { self.view_mut(self.len) }
    }
}

impl<'a, T> From<&'a Pinned<T>> for PinnedSlice<'a, T> {
    fn from(pinned: &'a Pinned<T>) -> Self {
        Self(pinned.region(), PhantomData)
    }
}

impl<'a, T> From<&'a mut Pinned<T>> for PinnedSliceMut<'a, T> {
    fn from(pinned: &'a mut Pinned<T>) -> Self {
        Self(pinned.region(), PhantomData)
    }
}

impl<T> fmt::Debug for Pinned<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pinned").field(&self.region()).finish()
    }
}
