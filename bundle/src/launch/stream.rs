//! Queues of launches.

use std::ffi::c_void;

use super::calls::Handle;
use super::{Context, Error};

/// A queue whose launches run in order, and beside those of other streams. All of them are ordered
/// with the launches that name no stream.
#[derive(Debug)]
pub struct Stream {
    context: Context,
    handle: Handle,
}

impl Context {
    /// A new stream.
    pub fn stream(&self) -> Result<Stream, Error> {
        let mut handle = Handle::NULL;
        // SAFETY: the pointer is to a local.
        self.call(|calls| unsafe { calls.create_stream(&mut handle, 0) })?;
        let context = self.clone();
        Ok(Stream { context, handle })
    }
}

impl Stream {
    /// Waits for its launches.
    pub fn synchronize(&self) -> Result<(), Error> {
        // SAFETY: the stream lives as long as `self`.
        self.context
            .call(|calls| unsafe { calls.await_stream(self.handle) })
    }

    pub(super) fn context(&self) -> &Context {
        &self.context
    }

    /// Its `CUstream` or `hipStream_t`.
    pub fn as_raw(&self) -> *mut c_void {
        self.handle.0
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: it was created here. Both drivers let its launches finish.
        self.context
            .call(|calls| unsafe { calls.destroy_stream(self.handle) })
            .ok();
    }
}
