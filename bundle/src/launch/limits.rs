//! What a device has, and what a launch may ask of it.

use super::vendor::Driver;
use super::{Error, calls};

/// A device's size and limits, as its driver reports them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// NVIDIA's streaming multiprocessors, or AMD's compute units. On RDNA, HIP counts them in pairs.
    pub multiprocessors: u32,
    /// The device's usual wave size. A kernel's own is that of [its image](crate::Image::wave_size).
    pub wave_size: u32,
    /// All of the device's memory.
    pub memory_bytes: usize,
    /// The most threads that one multiprocessor runs at once.
    pub max_threads_per_multiprocessor: u32,
    /// The most threads in a block. A [kernel](super::Function::max_threads) may allow fewer.
    pub max_threads_per_block: u32,
    /// The largest `blockDim`.
    pub max_threads: [u32; 3],
    /// The largest `gridDim`.
    pub max_blocks: [u32; 3],
    /// The most shared memory of a block, static and dynamic together.
    pub max_shared_bytes: u32,
    /// Whether a launch can be [cooperative](super::Grid::cooperative).
    pub has_cooperative_launch: bool,
    /// Whether a launch can have [clusters](super::Grid::with_cluster).
    pub has_clusters: bool,
}

impl Limits {
    pub(super) fn of(driver: &Driver) -> Result<Self, Error> {
        let get = |attribute| driver.attribute(attribute);
        // Drivers before CUDA 11.8 do not know the attribute.
        let has_clusters =
            driver.cuda().is_some() && get([calls::CLUSTERS; 2]).is_ok_and(|has| has != 0);
        Ok(Self {
            multiprocessors: get(calls::MULTIPROCESSORS)?,
            wave_size: get(calls::WAVE_SIZE)?,
            memory_bytes: driver.memory()?.1,
            max_threads_per_multiprocessor: get(calls::THREADS_PER_MULTIPROCESSOR)?,
            max_threads_per_block: get(calls::THREADS_PER_BLOCK)?,
            max_threads: [
                get(calls::THREADS_X)?,
                get(calls::THREADS_Y)?,
                get(calls::THREADS_Z)?,
            ],
            max_blocks: [
                get(calls::BLOCKS_X)?,
                get(calls::BLOCKS_Y)?,
                get(calls::BLOCKS_Z)?,
            ],
            max_shared_bytes: get(calls::SHARED_BYTES)?,
            has_cooperative_launch: get(calls::COOPERATIVE)? != 0,
            has_clusters,
        })
    }
}

impl Driver {
    /// The device's free bytes, and all of its bytes.
    pub fn memory(&self) -> Result<(usize, usize), Error> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: the pointers are to locals.
        self.call("measure the device's memory", |calls| unsafe {
            calls.memory(&mut free, &mut total)
        })?;
        Ok((free, total))
    }
}
