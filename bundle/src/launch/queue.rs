//! Owns the driver's streams and events. It knows nothing of the memory that their work uses.

use std::ffi::c_uint;
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use super::Error;
use super::calls::{self, Handle};
use super::vendor::Driver;
use crate::lock;

/// Identifies a queue. Unlike the driver's handle, it is never used for a second one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueueId(u64);

/// One of the driver's streams. Its context keeps it until its work is complete.
pub struct Queue {
    driver: Arc<Driver>,
    pub handle: Handle,
    pub id: QueueId,
    /// How many fences have been recorded.
    fences: Mutex<u64>,
    /// The end of all its work, once its `Stream` has been dropped.
    end: OnceLock<Arc<Fence>>,
}

/// One of the driver's events. It is recorded once, when it is made.
pub struct Marker {
    driver: Arc<Driver>,
    pub handle: Handle,
    is_reached: AtomicBool,
}

/// A marker with its place in a queue. A fence with a higher number is reached later.
pub struct Fence {
    pub queue: QueueId,
    pub number: u64,
    pub marker: Marker,
}

impl Queue {
    pub fn new(driver: &Arc<Driver>, flags: c_uint) -> Result<Self, Error> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let mut handle = Handle::NULL;
        // SAFETY: the pointer is to a local.
        driver.call("create a stream", |calls| unsafe {
            calls.create_stream(&mut handle, flags)
        })?;
        Ok(Self {
            driver: Arc::clone(driver),
            handle,
            id: QueueId(NEXT_ID.fetch_add(1, Ordering::Relaxed)),
            fences: Mutex::default(),
            end: OnceLock::new(),
        })
    }

    /// Marks the end of the work that is queued now.
    pub fn fence(&self, operation: impl Display) -> Result<Arc<Fence>, Error> {
        if let Some(end) = self.end.get() {
            return Ok(Arc::clone(end));
        }
        let mut fences = lock(&self.fences);
        // SAFETY: the stream lives as long as `self`.
        let marker =
            unsafe { Marker::record(&self.driver, self.handle, calls::EVENT_UNTIMED, operation) }?;
        *fences += 1;
        Ok(Arc::new(Fence {
            queue: self.id,
            number: *fences,
            marker,
        }))
    }

    /// Records that it gets no more work, so that one fence serves all who wait for it.
    pub fn close(&self) {
        let operation = "drop a stream";
        // SAFETY: the stream lives as long as `self`.
        if let Ok(false) = unsafe { self.driver.is_capturing(self.handle, operation) }
            && let Ok(end) = self.fence(operation)
        {
            _ = self.end.set(end);
        }
    }

    /// As `fence`, for work that has just been queued. If no fence can be recorded, nothing would
    /// wait for that work later, so this waits for it now.
    pub fn fence_or_finish(&self, operation: impl Display) -> Result<Arc<Fence>, Error> {
        self.fence(&operation)
            .inspect_err(|_| _ = self.synchronize(&operation))
    }

    /// Makes the work that is queued from now on wait for `fences`.
    pub fn wait_for(&self, fences: &[Arc<Fence>], operation: impl Display) -> Result<(), Error> {
        for fence in fences.iter().filter(|fence| fence.queue != self.id) {
            // SAFETY: the stream lives as long as `self`.
            unsafe { fence.marker.block_stream(self.handle, &operation) }?;
        }
        Ok(())
    }

    pub fn synchronize(&self, operation: impl Display) -> Result<(), Error> {
        // SAFETY: the stream lives as long as `self`.
        self.driver.call(operation, |calls| unsafe {
            calls.synchronize_stream(self.handle)
        })
    }

    pub fn is_idle(&self) -> Result<bool, Error> {
        // SAFETY: the stream lives as long as `self`.
        self.driver.poll("query a stream", |calls| unsafe {
            calls.query_stream(self.handle)
        })
    }
}

impl Driver {
    /// Whether another library is recording a stream's work into a graph.
    ///
    /// # Safety
    /// `stream` must be a stream of this device.
    pub unsafe fn is_capturing(
        &self,
        stream: Handle,
        operation: impl Display,
    ) -> Result<bool, Error> {
        let mut status = calls::NOT_CAPTURING;
        // SAFETY: the pointer is to a local, and the caller vouches for the stream.
        self.call(operation, |calls| unsafe {
            calls.capture_status(stream, &mut status)
        })?;
        Ok(status != calls::NOT_CAPTURING)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the stream was created here. Both drivers let its work finish.
        _ = self.driver.call("destroy a stream", |calls| unsafe {
            calls.destroy_stream(self.handle)
        });
    }
}

impl Marker {
    /// # Safety
    /// `stream` must be null or a stream of this device.
    pub unsafe fn record(
        driver: &Arc<Driver>,
        stream: Handle,
        flags: c_uint,
        operation: impl Display,
    ) -> Result<Self, Error> {
        let mut handle = Handle::NULL;
        // SAFETY: the pointer is to a local.
        driver.call(&operation, |calls| unsafe {
            calls.create_event(&mut handle, flags)
        })?;
        let marker = Self {
            driver: Arc::clone(driver),
            handle,
            is_reached: AtomicBool::new(false),
        };
        // SAFETY: the caller vouches for the stream.
        driver.call(&operation, |calls| unsafe {
            calls.record_event(handle, stream)
        })?;
        Ok(marker)
    }

    pub fn is_reached(&self, operation: impl Display) -> Result<bool, Error> {
        if self.is_reached.load(Ordering::Acquire) {
            return Ok(true);
        }
        // SAFETY: the event lives as long as `self`.
        let is_reached = self
            .driver
            .poll(operation, |calls| unsafe { calls.query_event(self.handle) })?;
        self.is_reached.fetch_or(is_reached, Ordering::Release);
        Ok(is_reached)
    }

    /// Makes this thread wait.
    pub fn synchronize(&self, operation: impl Display) -> Result<(), Error> {
        if !self.is_reached.load(Ordering::Acquire) {
            // SAFETY: the event lives as long as `self`.
            self.driver.call(operation, |calls| unsafe {
                calls.synchronize_event(self.handle)
            })?;
            self.is_reached.store(true, Ordering::Release);
        }
        Ok(())
    }

    /// Makes the later work of `stream` wait, and returns at once.
    ///
    /// # Safety
    /// `stream` must be null or a stream of this device.
    pub unsafe fn block_stream(
        &self,
        stream: Handle,
        operation: impl Display,
    ) -> Result<(), Error> {
        if self.is_reached(&operation)? {
            return Ok(());
        }
        // SAFETY: the caller vouches for the stream. Both drivers let the event be destroyed while
        // a stream still waits for it.
        self.driver.call(operation, |calls| unsafe {
            calls.wait_for_event(stream, self.handle, 0)
        })
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        // SAFETY: the event was created here. Neither driver waits for it.
        _ = self.driver.call("destroy an event", |calls| unsafe {
            calls.destroy_event(self.handle)
        });
    }
}
