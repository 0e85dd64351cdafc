//! A loaded kernel: what it needs, whether a grid suits it, and the driver's call that starts it.

use std::ffi::{CStr, c_int, c_void};
use std::fmt;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use super::calls::{self, Handle, LaunchAttribute, LaunchConfig};
use super::vendor::Driver;
use super::{Error, Grid, Limits, Module};
use crate::lock;

/// Every GPU with clusters takes this many blocks in one. A larger cluster must be asked for.
const PORTABLE_CLUSTER: u64 = 8;

/// A kernel of a loaded module.
pub struct Function<'a> {
    module: &'a Module<'a>,
    name: &'static CStr,
    loaded: Arc<Loaded>,
}

/// What the driver says of a kernel. A module asks once.
pub(super) struct Loaded {
    handle: Handle,
    max_threads: u32,
    static_shared_bytes: u32,
    local_bytes: u32,
    registers: u32,
    /// Its `__cluster_dims__`.
    cluster: Option<[u32; 3]>,
    /// The most dynamic shared memory that it has been allowed.
    allowed_shared_bytes: Mutex<u32>,
}

impl Loaded {
    pub fn find(module: &Module<'_>, symbol: &CStr) -> Result<Self, Error> {
        let shared = module.context().shared();
        let operation = format!("load the kernel {symbol:?}");
        let mut handle = Handle::NULL;
        // SAFETY: the pointers are to a local and to a C string, and the module is loaded.
        shared.driver.call(&operation, |calls| unsafe {
            calls.find_function(&mut handle, module.handle, symbol.as_ptr())
        })?;
        let get = |attribute: c_int| {
            let mut value = 0;
            // SAFETY: the pointer is to a local, and the function is loaded.
            shared.driver.call(&operation, |calls| unsafe {
                calls.function_attribute(&mut value, attribute, handle)
            })?;
            Ok::<_, Error>(value.cast_unsigned())
        };
        let mut cluster = [0; 3];
        if shared.limits.has_clusters {
            cluster = [
                get(calls::FUNCTION_CLUSTER_X)?,
                get(calls::FUNCTION_CLUSTER_Y)?,
                get(calls::FUNCTION_CLUSTER_Z)?,
            ];
        }
        Ok(Self {
            handle,
            max_threads: get(calls::FUNCTION_MAX_THREADS)?,
            static_shared_bytes: get(calls::FUNCTION_STATIC_SHARED)?,
            local_bytes: get(calls::FUNCTION_LOCAL_BYTES)?,
            registers: get(calls::FUNCTION_REGISTERS)?,
            cluster: (!cluster.contains(&0)).then_some(cluster),
            allowed_shared_bytes: Mutex::default(),
        })
    }
}

impl<'a> Function<'a> {
    pub(super) fn new(module: &'a Module<'a>, name: &'static CStr, loaded: Arc<Loaded>) -> Self {
        Self {
            module,
            name,
            loaded,
        }
    }

    /// The most threads in a block, as its launch bound and its registers allow.
    pub fn max_threads(&self) -> u32 {
        self.loaded.max_threads
    }

    /// The registers of each thread. On AMD, those are the vector registers.
    pub fn registers(&self) -> u32 {
        self.loaded.registers
    }

    /// The size of its `__shared__` variables, without the `extern` array.
    pub fn static_shared_bytes(&self) -> u32 {
        self.loaded.static_shared_bytes
    }

    /// The stack and spills of each thread.
    pub fn local_bytes(&self) -> u32 {
        self.loaded.local_bytes
    }

    /// How many blocks one multiprocessor runs at once, given their threads and their dynamic shared
    /// memory. A cooperative launch may have that many for each multiprocessor.
    pub fn blocks_per_multiprocessor(&self, threads: u32, shared_bytes: u32) -> Result<u32, Error> {
        let operation = format_args!("compute the occupancy of {:?}", self.name);
        check_block(self.name, operation, [threads, 1, 1], self.max_threads())?;
        self.allow_shared_bytes(shared_bytes)?;
        let mut blocks = 0;
        // SAFETY: the pointer is to a local, and the function is loaded.
        self.driver().call(operation, |calls| unsafe {
            calls.occupancy(
                &mut blocks,
                self.loaded.handle,
                threads.cast_signed(),
                shared_bytes as usize,
            )
        })?;
        Ok(blocks.cast_unsigned())
    }

    /// Its `CUfunction` or `hipFunction_t`, which is valid until the module is dropped. This has the
    /// same effect on copies as [`Module::as_raw`].
    pub fn as_raw(&self) -> *mut c_void {
        self.module.as_raw();
        self.loaded.handle.0
    }

    /// Refuses a grid that the device cannot run, and asks the driver for what the grid needs. The
    /// drivers' own errors would not name the limit.
    pub(super) fn prepare(&self, grid: &Grid) -> Result<(), Error> {
        check_block(
            self.name,
            Launching(self.name, None),
            grid.threads,
            self.max_threads(),
        )?;
        self.check_dimensions(grid)?;
        self.allow_shared_bytes(grid.shared_bytes)?;
        self.allow_cluster(grid)?;
        if grid.is_cooperative {
            self.require(self.limits().has_cooperative_launch, "cooperative launches")?;
            let each =
                self.blocks_per_multiprocessor(grid.threads_per_block(), grid.shared_bytes)?;
            let limit = u64::from(each) * u64::from(self.limits().multiprocessors);
            self.check_limit(
                "blocks in a cooperative launch",
                product(grid.blocks),
                limit,
            )?;
        }
        Ok(())
    }

    fn check_dimensions(&self, grid: &Grid) -> Result<(), Error> {
        const BLOCK: [&str; 3] = [
            "threads in a block's x",
            "threads in a block's y",
            "threads in a block's z",
        ];
        const GRID: [&str; 3] = ["blocks in x", "blocks in y", "blocks in z"];
        const TOTAL: [&str; 3] = ["threads in x", "threads in y", "threads in z"];
        let limits = self.limits();
        for axis in 0..3 {
            let (blocks, threads) = (grid.blocks_in(axis), u64::from(grid.threads[axis]));
            self.check_limit(BLOCK[axis], threads, limits.max_threads[axis].into())?;
            if self.driver().cuda().is_some() {
                self.check_limit(GRID[axis], blocks, limits.max_blocks[axis].into())?;
            } else {
                // AMD's hardware takes the grid in threads, as 32-bit numbers.
                match blocks.checked_mul(threads) {
                    Some(total) => self.check_limit(TOTAL[axis], total, u32::MAX.into())?,
                    None => self.check_limit(GRID[axis], blocks, u64::from(u32::MAX) / threads)?,
                }
            }
        }
        Ok(())
    }

    fn allow_shared_bytes(&self, bytes: u32) -> Result<(), Error> {
        let total = u64::from(bytes) + u64::from(self.static_shared_bytes());
        self.check_limit(
            "bytes of shared memory in a block",
            total,
            self.limits().max_shared_bytes.into(),
        )?;
        // CUDA gives a kernel more than 48 KiB only if it is asked to.
        let mut allowed = lock(&self.loaded.allowed_shared_bytes);
        if bytes > *allowed {
            self.set_cuda_attribute(calls::FUNCTION_DYNAMIC_SHARED, bytes.cast_signed())?;
            *allowed = bytes;
        }
        Ok(())
    }

    fn allow_cluster(&self, grid: &Grid) -> Result<(), Error> {
        let required = self.loaded.cluster;
        let Some(cluster) = grid.cluster.or(required) else {
            return Ok(());
        };
        self.require(self.limits().has_clusters || cluster == [1; 3], "clusters")?;
        let divides = (0..3).all(|axis| grid.blocks[axis].is_multiple_of(cluster[axis]));
        if !divides || required.is_some_and(|required| required != cluster) {
            return Err(Error::Cluster {
                kernel: self.name,
                blocks: grid.blocks,
                cluster,
                required,
            });
        }
        if product(cluster) > PORTABLE_CLUSTER {
            self.set_cuda_attribute(calls::FUNCTION_LARGE_CLUSTERS, 1)?;
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Module::launch_on_raw`]. `params` must point to the kernel's arguments.
    pub(super) unsafe fn start(
        &self,
        grid: &Grid,
        stream: Handle,
        params: &mut [*mut c_void],
    ) -> Result<(), Error> {
        let driver = self.driver();
        let (function, params) = (self.loaded.handle, params.as_mut_ptr());
        let Grid {
            blocks,
            threads,
            shared_bytes,
            ..
        } = *grid;
        let ([x, y, z], [block_x, block_y, block_z]) = (blocks, threads);
        let cluster = grid.cluster.filter(|_| self.limits().has_clusters);
        // SAFETY: the driver copies the arguments before it returns. The caller vouches for them.
        driver.call(Launching(self.name, cluster), |calls| unsafe {
            if let Some((cluster, cuda)) = cluster.zip(driver.cuda()) {
                let mut attributes = [
                    LaunchAttribute::new(calls::LAUNCH_CLUSTER, &cluster),
                    LaunchAttribute::new(calls::LAUNCH_COOPERATIVE, &[1]),
                ];
                let config = LaunchConfig {
                    blocks,
                    threads,
                    shared_bytes,
                    stream,
                    attributes: attributes.as_mut_ptr(),
                    attribute_count: if grid.is_cooperative { 2 } else { 1 },
                };
                cuda.launch_with_attributes(&config, function, params, null_mut())
            } else if grid.is_cooperative {
                calls.launch_cooperative(
                    function,
                    x,
                    y,
                    z,
                    block_x,
                    block_y,
                    block_z,
                    shared_bytes,
                    stream,
                    params,
                )
            } else {
                calls.launch(
                    function,
                    x,
                    y,
                    z,
                    block_x,
                    block_y,
                    block_z,
                    shared_bytes,
                    stream,
                    params,
                    null_mut(),
                )
            }
        })?;
        driver.note_launch(self.name);
        Ok(())
    }

    fn set_cuda_attribute(&self, attribute: c_int, value: c_int) -> Result<(), Error> {
        let Some(cuda) = self.driver().cuda() else {
            return Ok(());
        };
        // SAFETY: the function is loaded.
        self.driver().call(Launching(self.name, None), |_| unsafe {
            cuda.set_function_attribute(self.loaded.handle, attribute, value)
        })
    }

    fn check_limit(&self, what: &'static str, asked: u64, limit: u64) -> Result<(), Error> {
        if asked <= limit {
            return Ok(());
        }
        let kernel = self.name;
        Err(Error::Limit {
            kernel,
            what,
            asked,
            limit,
        })
    }

    fn require(&self, is_supported: bool, feature: &str) -> Result<(), Error> {
        if is_supported {
            return Ok(());
        }
        let device = self.module.context().device();
        Err(Error::Unsupported {
            operation: Launching(self.name, None).to_string(),
            reason: format!("{} ({}) has no {feature}", device.name, device.gpu),
        })
    }

    fn driver(&self) -> &Driver {
        &self.module.context().shared().driver
    }

    fn limits(&self) -> &Limits {
        self.module.context().limits()
    }
}

pub(super) fn check_block(
    kernel: &'static CStr,
    operation: impl fmt::Display,
    shape: [u32; 3],
    limit: u32,
) -> Result<(), Error> {
    let threads = shape.into_iter().fold(1, u32::saturating_mul);
    if (1..=limit).contains(&threads) {
        return Ok(());
    }
    Err(Error::Block {
        operation: operation.to_string(),
        shape,
        kernel,
        threads,
        limit,
    })
}

fn product(shape: [u32; 3]) -> u64 {
    shape
        .into_iter()
        .map(u64::from)
        .fold(1, u64::saturating_mul)
}

/// How a launch is named in an error: by its kernel, and its cluster if it has one.
#[derive(Clone, Copy)]
pub(super) struct Launching(pub &'static CStr, pub Option<[u32; 3]>);

impl fmt::Display for Launching {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "launch {:?}", self.0)?;
        self.1
            .map_or(Ok(()), |cluster| write!(f, " in clusters of {cluster:?}"))
    }
}

impl fmt::Debug for Function<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Function").field(&self.name).finish()
    }
}
