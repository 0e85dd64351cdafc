//! Typed memory on the device.

use std::marker::PhantomData;

use super::calls::Address;
use super::{Context, Error};
use crate::{In, Out, Plain};

/// How much of a buffer is held as bytes on the host at one time.
const CHUNK_BYTES: usize = 16 << 20;

/// Memory on the device for some values of `T`. Dropping it waits for the device, so no launch
/// loses its memory.
#[derive(Debug)]
pub struct Buffer<T> {
    context: Context,
    address: Address,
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
        let buffer = Buffer::new(self, len)?;
        if buffer.bytes() > 0 {
            // SAFETY: those are the buffer's own bytes.
            self.call(|calls| unsafe { calls.fill(buffer.address, 0, buffer.bytes()) })?;
            self.synchronize()?;
        }
        Ok(buffer)
    }
}

impl<T: Plain> Buffer<T> {
    fn new(context: &Context, len: usize) -> Result<Self, Error> {
        // No driver has that much, and each says so. A larger size could wrap when it is rounded up.
        let bytes = len.saturating_mul(size_of::<T>()).min(usize::MAX / 2);
        let mut address = 0;
        // CUDA refuses to allocate nothing.
        if bytes > 0 {
            // SAFETY: the pointer is to a local.
            context.call(|calls| unsafe { calls.allocate(&mut address, bytes) })?;
        }
        Ok(Self {
            context: context.clone(),
            address,
            len,
            values: PhantomData,
        })
    }

    /// Replaces all of its values, once the device is idle.
    pub fn upload(&mut self, values: &[T]) -> Result<(), Error> {
        if values.len() != self.len {
            return Err(Error::Length {
                buffer: self.len,
                values: values.len(),
            });
        }
        if self.bytes() == 0 {
            return Ok(());
        }
        self.context.synchronize()?;
        let size = size_of::<T>();
        let mut bytes = Vec::new();
        let mut to = self.address;
        for chunk in values.chunks(Self::chunk_len()) {
            bytes.resize(size_of_val(chunk), 0_u8);
            for (value, own) in chunk.iter().zip(bytes.chunks_exact_mut(size)) {
                value.to_bytes(own);
            }
            self.context.call(|calls| {
                // SAFETY: both sides have that many bytes.
                unsafe { calls.copy_in(to, bytes.as_ptr().cast(), bytes.len()) }
            })?;
            to += bytes.len();
        }
        // The copy may return before it has arrived, and not every stream would wait for it.
        self.context.synchronize()
    }

    /// Waits for the device, and returns the values.
    pub fn download(&self) -> Result<Vec<T>, Error> {
        self.context.synchronize()?;
        let size = size_of::<T>();
        let mut values = Vec::with_capacity(self.len);
        let mut bytes = Vec::new();
        while values.len() < self.len {
            let count = Self::chunk_len().min(self.len - values.len());
            bytes.resize(count * size, 0_u8);
            let to = bytes.as_mut_ptr().cast();
            let from = self.address + values.len() * size;
            self.context.call(|calls| {
                // SAFETY: both sides have that many bytes.
                unsafe { calls.copy_out(to, from, count * size) }
            })?;
            // SAFETY: each address is null, was uploaded as a `T`, or was left by a launch, whose
            // caller has vouched for it.
            let value = |index| unsafe { T::from_bytes_with_addresses(&bytes[index * size..]) };
            values.extend((0..count).map(value));
        }
        Ok(values)
    }

    fn chunk_len() -> usize {
        (CHUNK_BYTES / size_of::<T>().max(1)).max(1)
    }
}

impl<T> Buffer<T> {
    /// It as a kernel's `const T*`.
    pub fn read(&self) -> In<'_, T> {
        In::new(self.address as u64)
    }

    /// It as a kernel's `T*`.
    pub fn write(&mut self) -> Out<'_, T> {
        Out::new(self.address as u64)
    }

    /// How many values it has.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has none. Its address is then null.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    fn bytes(&self) -> usize {
        self.len * size_of::<T>()
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        if self.address != 0 {
            // SAFETY: it was allocated here, and nothing borrows it any more.
            self.context
                .release(|calls| unsafe { calls.free(self.address) })
                .ok();
        }
    }
}
