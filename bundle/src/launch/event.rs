//! Points in a stream, for ordering and for timing.

use std::ffi::c_void;
use std::fmt;
use std::time::Duration;

use super::calls::{self, Handle};
use super::queue::Marker;
use super::{Context, Error, Stream};

/// The moment at which a stream completes the work that it had when the event was recorded.
pub struct Event {
    marker: Marker,
    context: Context,
}

impl Context {
    /// Records an event behind the launches that name no stream, and so behind every stream's work.
    pub fn record(&self) -> Result<Event, Error> {
        // SAFETY: null is the default stream.
        unsafe { Event::record(self, Handle::NULL) }
    }
}

impl Stream {
    /// Records an event behind this stream's work.
    pub fn record(&self) -> Result<Event, Error> {
        // SAFETY: the stream is of its own context.
        unsafe { Event::record(&self.context, self.queue.handle) }
    }

    /// Makes this stream's later work wait for an event of the same device. It returns at once.
    pub fn wait(&self, event: &Event) -> Result<(), Error> {
        let operation = "make a stream wait for an event";
        self.context.check_same_device(&event.context, operation)?;
        // SAFETY: the stream and the event are of one device.
        unsafe { event.marker.block_stream(self.queue.handle, operation) }
    }
}

impl Event {
    /// # Safety
    /// `stream` must be null or a stream of this device.
    unsafe fn record(context: &Context, stream: Handle) -> Result<Self, Error> {
        let driver = &context.shared().driver;
        // SAFETY: the caller vouches for the stream.
        let marker =
            unsafe { Marker::record(driver, stream, calls::EVENT_TIMED, "record an event") }?;
        let context = context.clone();
        Ok(Self { marker, context })
    }

    /// Waits until the event has happened.
    pub fn synchronize(&self) -> Result<(), Error> {
        self.marker.synchronize("wait for an event")
    }

    /// Whether the event has happened. This does not wait.
    pub fn is_done(&self) -> Result<bool, Error> {
        self.marker.is_reached("query an event")
    }

    /// Waits for both events, and returns the device's time from `start` to this one. The time is
    /// zero if `start` happened later.
    pub fn elapsed_since(&self, start: &Self) -> Result<Duration, Error> {
        let operation = "measure the time between two events";
        self.context.check_same_device(&start.context, operation)?;
        start.marker.synchronize(operation)?;
        self.marker.synchronize(operation)?;
        let mut milliseconds = 0.0;
        self.context.shared().driver.call(operation, |calls| {
            // SAFETY: the pointer is to a local, and both events are of this device.
            unsafe { calls.elapsed(&mut milliseconds, start.marker.handle, self.marker.handle) }
        })?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1000.0).unwrap_or_default())
    }

    /// Its `CUevent` or `hipEvent_t`. Another library may wait for it, and must not record it again.
    pub fn as_raw(&self) -> *mut c_void {
        self.marker.handle.0
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Event")
            .field(&self.context)
            .field(&self.as_raw())
            .finish()
    }
}
