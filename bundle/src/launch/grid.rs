//! The shape of a launch.

/// How many blocks a launch has, and how many threads each of those. A launch with no block does
/// nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Grid {
    /// `gridDim`.
    pub blocks: [u32; 3],
    /// `blockDim`.
    pub threads: [u32; 3],
    /// The size of each block's `extern __shared__` array.
    pub shared_bytes: u32,
    /// Whether all blocks run at the same time, as `this_grid().sync()` needs.
    pub is_cooperative: bool,
    /// How many blocks a cluster has in each dimension, if the launch sets that.
    pub cluster: Option<[u32; 3]>,
    /// How many blocks `linear` needed beyond `u32::MAX`.
    excess_blocks: u64,
}

impl Grid {
    /// Blocks and threads in three dimensions.
    pub fn new(blocks: [u32; 3], threads: [u32; 3]) -> Self {
        Self {
            blocks,
            threads,
            shared_bytes: 0,
            is_cooperative: false,
            cluster: None,
            excess_blocks: 0,
        }
    }

    /// Enough blocks of `threads` for one thread to each of `count` elements.
    pub fn linear(count: usize, threads: u32) -> Self {
        let blocks = count.div_ceil(threads.max(1) as usize);
        let fitting = blocks.try_into().unwrap_or(u32::MAX);
        Self {
            excess_blocks: blocks as u64 - u64::from(fitting),
            ..Self::new([fitting, 1, 1], [threads, 1, 1])
        }
    }

    /// Sets the size of each block's `extern __shared__` array.
    #[must_use]
    pub fn with_shared_bytes(self, shared_bytes: u32) -> Self {
        Self {
            shared_bytes,
            ..self
        }
    }

    /// Makes the launch cooperative, so that the kernel may synchronise its whole grid. All of the
    /// blocks must then fit on the device at once.
    #[must_use]
    pub fn cooperative(self) -> Self {
        Self {
            is_cooperative: true,
            ..self
        }
    }

    /// Groups the blocks into clusters of this shape, which must divide the grid. Only NVIDIA's
    /// GPUs from sm_90 on have clusters.
    #[must_use]
    pub fn with_cluster(self, blocks: [u32; 3]) -> Self {
        Self {
            cluster: Some(blocks),
            ..self
        }
    }

    /// How many blocks were asked for in one dimension, even if `blocks` cannot hold that number.
    pub(super) fn blocks_in(&self, axis: usize) -> u64 {
        match (axis, self.blocks[axis]) {
            (0, u32::MAX) => u64::from(u32::MAX) + self.excess_blocks,
            (_, blocks) => blocks.into(),
        }
    }

    pub(super) fn threads_per_block(&self) -> u32 {
        self.threads.into_iter().fold(1, u32::saturating_mul)
    }
}
