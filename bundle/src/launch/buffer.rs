//! Typed memory on the device.

use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;

use super::reclaim::{Owner, Place};
use super::region::Region;
use super::{Context, Error, Slice, SliceMut, Stream};
use crate::plain::Content;
use crate::{In, Out, Plain};

/// Memory on the device for some values of `T`. It may be dropped at any time: its memory is kept
/// for as long as any work may use it.
pub struct Buffer<T> {
    owner: Owner,
    len: usize,
    values: PhantomData<[T]>,
}

impl Context {
    /// A buffer with a copy of `values`.
    pub fn upload<T: Plain>(&self, values: &[T]) -> Result<Buffer<T>, Error> {
        let mut buffer = Buffer::new(self, values.len())?;
        buffer.upload(values)?;
        Ok(buffer)
    }

    /// A buffer of `len` values whose bytes are all 0.
    pub fn zeros<T: Plain>(&self, len: usize) -> Result<Buffer<T>, Error> {
        let mut buffer = Buffer::new(self, len)?;
        buffer.fill_zeros()?;
        Ok(buffer)
    }

    /// A buffer of `len` arbitrary values, for a kernel or a copy to fill. Reading them first is a
    /// mistake, but is safe. Pointers are the exception: they start as null.
    pub fn uninit<T: Plain>(&self, len: usize) -> Result<Buffer<T>, Error> {
        match T::CONTENT {
            Content::Pointers => self.zeros(len),
            Content::Numbers => Buffer::new(self, len),
        }
    }
}

/// The size of `len` values. A size above `isize::MAX` could wrap when a driver rounds it up.
pub(super) fn bytes_of<T>(verb: &'static str, len: usize) -> Result<usize, Error> {
    let value_bytes = size_of::<T>();
    let bytes = len
        .checked_mul(value_bytes)
        .filter(|bytes| isize::try_from(*bytes).is_ok());
    bytes.ok_or(Error::TooLarge {
        verb,
        len,
        value_bytes,
    })
}

impl<T: Plain> Buffer<T> {
    fn new(context: &Context, len: usize) -> Result<Self, Error> {
        Ok(Self {
            owner: Owner::allocate(context, Place::Device, bytes_of::<T>("allocate", len)?)?,
            len,
            values: PhantomData,
        })
    }

    /// Waits for the work that may use the buffer, and replaces all of its values.
    pub fn upload(&mut self, values: &[T]) -> Result<(), Error> {
        SliceMut::from(self).upload(values)
    }

    /// Waits for the work that may use the buffer, and returns the values.
    pub fn download(&self) -> Result<Vec<T>, Error> {
        Slice::from(self).download()
    }

    /// Waits for the work that may use either side, and copies a buffer or a slice. Both sides must
    /// have one length and one device.
    pub fn copy_from<'a>(&mut self, from: impl Into<Slice<'a, T>>) -> Result<(), Error>
    where
        T: 'a,
    {
        SliceMut::from(self).copy_from(from)
    }

    /// Waits for the work that may use the buffer, and sets all of its bytes to 0.
    pub fn fill_zeros(&mut self) -> Result<(), Error> {
        SliceMut::from(self).fill_zeros()
    }
}

impl<T> Buffer<T> {
    /// Its address as a kernel's `const T*`.
    pub fn read(&self) -> In<'_, T> {
        Slice::from(self).read()
    }

    /// Its address as a kernel's `T*`.
    pub fn write(&mut self) -> Out<'_, T> {
        SliceMut::from(self).into_out()
    }

    /// Its address for another library's work in `stream`, such as a launcher's. The stream first
    /// waits for what a launch with this pointer would wait for. Later copies of the buffer, and of
    /// those that it points to, wait for the stream.
    ///
    /// [`read`](Self::read) serves too, but later copies then wait for the whole device.
    pub fn read_on(&self, stream: &Stream) -> Result<In<'_, T>, Error> {
        Slice::from(self).read_on(stream)
    }

    /// As [`read_on`](Self::read_on), for work that writes.
    pub fn write_on(&mut self, stream: &Stream) -> Result<Out<'_, T>, Error> {
        stream.share(self.region(), true).map(Out::new)
    }

    /// A range of it, for reading. A range that does not fit is an error.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Slice<'_, T>, Error> {
        self.region().part::<T>(range).map(Slice::new)
    }

    /// A range of it, for writing. A range that does not fit is an error.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<SliceMut<'_, T>, Error> {
        self.region().part::<T>(range).map(SliceMut::new)
    }

    /// The values before `index`, and the rest. Both can be written at the same time.
    pub fn split_at_mut(
        &mut self,
        index: usize,
    ) -> Result<(SliceMut<'_, T>, SliceMut<'_, T>), Error> {
        SliceMut::from(self).split_at_mut(index)
    }

    /// How many values it has.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no value. Its address is then null.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    fn region(&self) -> Region<'_> {
        Region::of(&self.owner, self.len)
    }
}

impl<'a, T> From<&'a Buffer<T>> for Slice<'a, T> {
    fn from(buffer: &'a Buffer<T>) -> Self {
        Self::new(buffer.region())
    }
}

impl<'a, T> From<&'a mut Buffer<T>> for SliceMut<'a, T> {
    fn from(buffer: &'a mut Buffer<T>) -> Self {
        Self::new(buffer.region())
    }
}

impl<T> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Buffer").field(&self.region()).finish()
    }
}
