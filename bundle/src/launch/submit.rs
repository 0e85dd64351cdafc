//! Launches a kernel: finds the memory that it can reach, orders it behind earlier work, and records it.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::calls::{self, Address, Handle};
use super::context::open_devices;
use super::function::{Launching, check_block};
use super::queue::{Fence, Marker, Queue};
use super::tracker::Reach;
use super::{Error, Grid, Module, Stream};
use crate::Kernel;

/// No GPU takes a larger block.
const MAX_THREADS: u32 = 1024;

/// The stream of a launch.
#[derive(Clone, Copy)]
enum Destination<'a> {
    Default,
    Own(&'a Queue),
    /// We cannot tell when this stream's work ends. It may be destroyed, or replayed as a graph.
    Foreign(Handle),
}

impl Module<'_> {
    /// Starts a kernel, behind the earlier work of every stream. `kernel` is a struct of the
    /// bindings, or a reference to one if the launch is to be repeated.
    ///
    /// # Safety
    /// With this grid and these arguments, the kernel must stay within its buffers and slices, and
    /// be free of races. Each pointer that it follows or stores must be into live memory that
    /// this device can access, also one that it finds in memory. It must not write through an `In`.
    /// `K` must be from the bindings of this bundle.
    pub unsafe fn launch<K: Kernel>(&self, grid: Grid, kernel: K) -> Result<(), Error> {
        // SAFETY: the caller vouches for the launch.
        unsafe { self.submit(Destination::Default, grid, kernel) }
    }

    /// Starts a kernel in a stream. It follows the copies of its ranges in any stream, and the
    /// launches that share a range with it if either has that range as an `Out`. A stream of
    /// another device is an error.
    ///
    /// # Safety
    /// As for [`launch`](Self::launch). You must order the kernel with other streams' launches that
    /// share a module's variable with it, and with other libraries' work.
    ///
    /// If the kernel reaches a buffer through an address that a kernel has stored, or that was
    /// uploaded as an integer, you must order it with other streams' launches and copies of that
    /// buffer. If a stored address has come back through the host as plain numbers, that holds for
    /// blocking copies too.
    pub unsafe fn launch_on<K: Kernel>(
        &self,
        stream: &Stream,
        grid: Grid,
        kernel: K,
    ) -> Result<(), Error> {
        let contexts = [stream.context(), self.context()];
        let [of_stream, of_module] = contexts.map(|context| context.shared().driver.id());
        if of_stream != of_module {
            return Err(Error::OtherDevice {
                kernel: K::NAME,
                stream: of_stream,
                module: of_module,
            });
        }
        // SAFETY: the stream is of this device, and the caller vouches for the rest.
        unsafe { self.submit(Destination::Own(&stream.queue), grid, kernel) }
    }

    /// Starts a kernel in another library's `CUstream` or `hipStream_t`. From then on, copies of the
    /// [`Buffer`](super::Buffer)s among its arguments wait for the whole device.
    ///
    /// # Safety
    /// As for [`launch_on`](Self::launch_on), and it must be a stream of this device.
    pub unsafe fn launch_on_raw<K: Kernel>(
        &self,
        stream: *mut c_void,
        grid: Grid,
        kernel: K,
    ) -> Result<(), Error> {
        let queues = self.context().shared().open_queues();
        let destination = match queues.iter().find(|queue| queue.handle.0 == stream) {
            Some(queue) => Destination::Own(queue),
            None if stream.is_null() => Destination::Default,
            None => Destination::Foreign(Handle(stream)),
        };
        // SAFETY: the caller vouches for the stream and the launch.
        unsafe { self.submit(destination, grid, kernel) }
    }

    /// # Safety
    /// As for `launch_on_raw`.
    unsafe fn submit<K: Kernel>(
        &self,
        destination: Destination<'_>,
        grid: Grid,
        mut kernel: K,
    ) -> Result<(), Error> {
        // This comes first, so that the pointers of a refused launch do not count as another library's.
        let words = words(kernel.argument_bytes());
        let shared = self.context().shared();
        let reach = shared.tracker().reach(self.owner.span, &words);
        let outside = Vec::from_iter(reach.outside.iter().copied());
        let has_peer_memory = !shared.receive_from_peers(&outside).is_empty();

        let operation = Launching(K::NAME, None);
        check_block(
            K::NAME,
            operation,
            grid.threads,
            K::MAX_THREADS.unwrap_or(MAX_THREADS),
        )?;
        let function = self.function::<K>()?;
        if grid.blocks.contains(&0) {
            return Ok(());
        }
        function.prepare(&grid)?;

        let stream = destination.handle();
        // SAFETY: the caller vouches for the stream.
        let is_capturing =
            !stream.0.is_null() && unsafe { shared.driver.is_capturing(stream, operation) }?;
        let earlier = match is_capturing {
            true => shared.tracker().copies_before_launch(&reach),
            false => shared.tracker().before_launch(&reach),
        };
        let destination = if is_capturing {
            Destination::Foreign(stream)
        } else {
            destination
        };
        // No other device's tracker can record this launch, so it runs alone. It is not refused: the
        // program may have enabled peer access, and a number may only look like an address.
        let runs_alone = has_peer_memory && !is_capturing;
        if runs_alone {
            open_devices()
                .iter()
                .try_for_each(|device| device.synchronize(operation))?;
        }
        let lenders = Lenders::of(self, &words, stream);
        // SAFETY: the caller vouches for the stream and the launch, and cudarc for its streams.
        unsafe {
            destination.wait_for(&earlier, operation)?;
            for lender in lenders.handles() {
                self.order(lender, stream, operation)?;
            }
            function.start(&grid, stream, &mut kernel.params())?;
            self.record(reach, destination, operation)?;
            if runs_alone {
                shared.synchronize(operation)?;
            }
            lenders
                .handles()
                .try_for_each(|lender| self.order(stream, lender, operation))
        }
    }

    fn record(
        &self,
        reach: Reach,
        destination: Destination<'_>,
        operation: Launching,
    ) -> Result<(), Error> {
        let shared = self.context().shared();
        match destination {
            Destination::Default => {}
            Destination::Own(queue) => {
                let end = queue.fence_or_finish(operation)?;
                shared.add_uses(reach.spans, &end);
            }
            Destination::Foreign(_) => {
                shared.has_raw_launches.store(true, Ordering::Relaxed);
                let mut tracker = shared.tracker();
                reach
                    .spans
                    .iter()
                    .for_each(|(span, _)| tracker.escape(*span));
            }
        }
        Ok(())
    }

    /// Makes the later work of `second` wait for the work that `first` has now.
    ///
    /// # Safety
    /// Each must be null or a stream of this device.
    unsafe fn order(
        &self,
        first: Handle,
        second: Handle,
        operation: Launching,
    ) -> Result<(), Error> {
        let driver = &self.context().shared().driver;
        // SAFETY: the caller vouches for both streams.
        unsafe {
            Marker::record(driver, first, calls::EVENT_UNTIMED, operation)?
                .block_stream(second, operation)
        }
    }
}

impl Destination<'_> {
    /// # Safety
    /// It must be a stream of the fences' device.
    unsafe fn wait_for(self, fences: &[Arc<Fence>], operation: Launching) -> Result<(), Error> {
        match self {
            // The driver orders the default stream behind all of ours.
            Self::Default => Ok(()),
            Self::Own(queue) => queue.wait_for(fences, operation),
            // SAFETY: the caller vouches for the stream.
            Self::Foreign(stream) => fences
                .iter()
                .try_for_each(|fence| unsafe { fence.marker.block_stream(stream, operation) }),
        }
    }

    fn handle(self) -> Handle {
        match self {
            Self::Default => Handle::NULL,
            Self::Own(queue) => queue.handle,
            Self::Foreign(handle) => handle,
        }
    }
}

/// The streams that own the cudarc slices among a kernel's arguments, other than the launch's own.
/// cudarc copies and frees a slice in its stream, so the launch is ordered with that stream.
struct Lenders(#[cfg(feature = "cudarc")] Vec<Arc<cudarc::driver::CudaStream>>);

#[cfg(feature = "cudarc")]
impl Lenders {
    fn of(module: &Module<'_>, words: &[Address], stream: Handle) -> Self {
        let device = module.context().shared().driver.id();
        let mut streams = crate::cudarc_slices::streams_of(words);
        streams.retain(|own| {
            (crate::Backend::Cuda, own.context().ordinal() as u32) == device
                && own.cu_stream().cast() != stream.0
        });
        Self(streams)
    }

    fn handles(&self) -> impl Iterator<Item = Handle> {
        self.0
            .iter()
            .map(|stream| Handle(stream.cu_stream().cast()))
    }
}

#[cfg(not(feature = "cudarc"))]
impl Lenders {
    fn of(_module: &Module<'_>, _words: &[Address], _stream: Handle) -> Self {
        Self()
    }

    fn handles(&self) -> impl Iterator<Item = Handle> {
        std::iter::empty()
    }
}

/// Each aligned word of a kernel's arguments. Looking at all of them also finds the pointers in
/// nested structs and in opaque bytes.
///
/// A word may be padding, which Rust code must not read. An empty assembly block turns it into some
/// ordinary number.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn words(arguments: &[MaybeUninit<u8>]) -> Vec<Address> {
    let read = |bytes: &[MaybeUninit<u8>]| {
        let word: Address;
        // SAFETY: the chunk has the size of a word, and the block only leaves a register as it is.
        unsafe {
            let raw = bytes
                .as_ptr()
                .cast::<MaybeUninit<Address>>()
                .read_unaligned();
            std::arch::asm!("/* {0} */", inout(reg) raw => word, options(nomem, nostack, preserves_flags));
        }
        word
    };
    arguments
        .chunks_exact(size_of::<Address>())
        .map(read)
        .collect()
}

/// On other processors no pointer is seen, so every buffer counts as another library's.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn words(_arguments: &[MaybeUninit<u8>]) -> Vec<Address> {
    Vec::new()
}
