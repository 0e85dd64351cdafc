//! Makes `In` and `Out` of cudarc's slices and views.

#[cfg(feature = "launch")]
use std::collections::BTreeMap;
use std::sync::Arc;
#[cfg(feature = "launch")]
use std::sync::{Mutex, Weak};

use cudarc::driver::{
    CudaSlice, CudaStream, CudaView, CudaViewMut, DevicePtr, DevicePtrMut, DeviceRepr,
};

use crate::{In, Out};

macro_rules! convert {
    ($pointer:ident: $function:ident($($slice:ty),*)) => {$(
        /// A launch by `gpu_bundle::launch` is ordered with the stream that the slice belongs to.
        impl<'a, T> From<$slice> for $pointer<'a, T> {
            fn from(slice: $slice) -> Self {
                Self::new($function(slice))
            }
        }
    )*};
}

convert!(In: read(&'a CudaSlice<T>, &'a CudaView<'_, T>, &'a CudaViewMut<'_, T>));
convert!(Out: write(&'a mut CudaSlice<T>, &'a mut CudaViewMut<'_, T>));

// SAFETY: the pointer is laid out as its address, so cudarc can pass it to a kernel.
unsafe impl<T> DeviceRepr for In<'_, T> {}
// SAFETY: as for `In`.
unsafe impl<T> DeviceRepr for Out<'_, T> {}

/// Asking cudarc for the address makes the slice's own stream wait for its users in other streams.
fn read<T>(slice: &impl DevicePtr<T>) -> u64 {
    let address = slice.device_ptr(slice.stream()).0;
    remember(address, slice.num_bytes(), slice.stream());
    address
}

fn write<T>(slice: &mut impl DevicePtrMut<T>) -> u64 {
    let stream = Arc::clone(slice.stream());
    let address = slice.device_ptr_mut(&stream).0;
    remember(address, slice.num_bytes(), &stream);
    #[cfg(feature = "launch")]
    crate::launch::add_raw_writer(address);
    address
}

/// The end and the stream of each slice that was converted, by its first address. No two overlap.
/// An entry may outlive its slice, which at worst orders a launch with one stream too many.
#[cfg(feature = "launch")]
static CONVERTED: Mutex<BTreeMap<u64, (u64, Weak<CudaStream>)>> = Mutex::new(BTreeMap::new());

#[cfg(feature = "launch")]
fn remember(address: u64, bytes: usize, stream: &Arc<CudaStream>) {
    let (mut start, mut end) = (address, address + bytes as u64);
    if start == end {
        return;
    }
    let stream = Arc::downgrade(stream);
    let mut converted = crate::lock(&CONVERTED);
    while let Some((&old_start, (old_end, old_stream))) = converted.range(..end).next_back()
        && *old_end > start
    {
        // Views of one slice share its stream. An entry with another stream is of a freed slice.
        if old_stream.ptr_eq(&stream) {
            (start, end) = (start.min(old_start), end.max(*old_end));
        }
        converted.remove(&old_start);
    }
    converted.insert(start, (end, stream));
}

#[cfg(not(feature = "launch"))]
fn remember(_address: u64, _bytes: usize, _stream: &Arc<CudaStream>) {}

/// The streams of the converted slices that `words` point into.
#[cfg(feature = "launch")]
pub fn streams_of(words: &[usize]) -> Vec<Arc<CudaStream>> {
    let converted = crate::lock(&CONVERTED);
    let stream_of = |word: &usize| {
        let (_, (end, stream)) = converted.range(..=*word as u64).next_back()?;
        stream.upgrade().filter(|_| (*word as u64) < *end)
    };
    let mut streams: Vec<_> = words.iter().filter_map(stream_of).collect();
    streams.sort_by_key(Arc::as_ptr);
    streams.dedup_by_key(|stream| Arc::as_ptr(stream));
    streams
}
