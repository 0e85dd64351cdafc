//! Launches a kernel: finds the memory that it can reach, orders it behind copies, and records it.

use std::collections::BTreeSet;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering;

use super::calls::{self, Address, Handle};
use super::function::{Launching, check_block};
use super::queue::{Marker, Queue};
use super::tracker::{Access, Span};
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
    /// be free of races. Each pointer that it follows or stores must be into a live buffer of this
    /// device, also one that it finds in memory. `K` must be from the bindings of this bundle.
    pub unsafe fn launch<K: Kernel>(&self, grid: Grid, kernel: K) -> Result<(), Error> {
        // SAFETY: the caller vouches for the launch.
        unsafe { self.submit(Destination::Default, grid, kernel) }
    }

    /// Starts a kernel in a stream, behind the copies of its buffers in any stream. A stream of
    /// another device is an error.
    ///
    /// # Safety
    /// As for [`launch`](Self::launch). No launch in another stream may write what this one uses.
    ///
    /// If the kernel reaches a buffer through an address that a kernel has stored, or that was
    /// uploaded as an integer, no other stream may copy that buffer while the kernel runs.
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
        let reached = self
            .context()
            .shared()
            .tracker()
            .reach(self.owner.span, &words);

        check_block(
            K::NAME,
            grid.threads_per_block(),
            K::MAX_THREADS.unwrap_or(MAX_THREADS),
        )?;
        let function = self.function::<K>()?;
        if grid.blocks.contains(&0) {
            return Ok(());
        }
        function.prepare(&grid)?;

        let operation = Launching(K::NAME, None);
        let destination = match destination {
            Destination::Own(queue) if queue.is_capturing(operation)? => {
                Destination::Foreign(queue.handle)
            }
            other => other,
        };
        let stream = destination.handle();
        let lenders = Lenders::of(self, &words, stream);
        // SAFETY: the caller vouches for the stream and the launch, and cudarc for its streams.
        unsafe {
            self.wait_for_copies(&reached, destination, operation)?;
            for lender in lenders.handles() {
                self.order(lender, stream, operation)?;
            }
            function.start(&grid, stream, &mut kernel.params())?;
            self.record(reached, destination, operation)?;
            lenders
                .handles()
                .try_for_each(|lender| self.order(stream, lender, operation))
        }
    }

    /// # Safety
    /// `destination` must be a stream of this device.
    unsafe fn wait_for_copies(
        &self,
        reached: &BTreeSet<Span>,
        destination: Destination<'_>,
        operation: Launching,
    ) -> Result<(), Error> {
        let copies = || {
            let tracker = self.context().shared().tracker();
            let conflicts = reached
                .iter()
                .flat_map(|span| tracker.conflicts(*span, Access::Launch));
            conflicts.collect::<Vec<_>>()
        };
        match destination {
            // The driver orders the default stream behind all of ours.
            Destination::Default => Ok(()),
            Destination::Own(queue) => queue.wait_for(&copies(), operation),
            // SAFETY: the caller vouches for the stream.
            Destination::Foreign(stream) => copies()
                .iter()
                .try_for_each(|copy| unsafe { copy.marker.block_stream(stream, operation) }),
        }
    }

    fn record(
        &self,
        reached: BTreeSet<Span>,
        destination: Destination<'_>,
        operation: Launching,
    ) -> Result<(), Error> {
        let shared = self.context().shared();
        match destination {
            Destination::Default => {}
            Destination::Own(queue) => {
                let end = queue.fence_or_finish(operation)?;
                shared.add_uses(reached.into_iter().map(|span| (span, Access::Launch)), &end);
            }
            Destination::Foreign(_) => {
                shared.has_raw_launches.store(true, Ordering::Relaxed);
                let mut tracker = shared.tracker();
                reached.into_iter().for_each(|span| tracker.escape(span));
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
struct Lenders(#[cfg(feature = "cudarc")] Vec<std::sync::Arc<cudarc::driver::CudaStream>>);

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
