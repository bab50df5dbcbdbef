//! Driver errors, streams and events.

use std::ffi::CStr;
use std::ptr::{null, null_mut};
use std::time::Duration;

use cudarc::driver::sys::{self, CUresult};

use crate::error::{Error, Result};

/// Turns the driver's answer to `call` into ours.
pub(super) fn check(call: &str, answer: CUresult) -> Result<()> {
    if answer == CUresult::CUDA_SUCCESS {
        return Ok(());
    }
    let mut text = null();
    // SAFETY: the driver points `text` at a static C string, or leaves it null.
    let text = unsafe {
        sys::cuGetErrorString(answer, &mut text);
        if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
    };
    let message = format!("{call}: {} ({answer:?})", text.to_string_lossy());
    // These are the errors that cuda.h says leave the context unusable.
    Err(match answer as u32 {
        214 | 226 | 700 | 702 | 709 | 710 | 714..=719 | 721 | 810 | 911 | 999 => Error::DeviceFault(message),
        _ => Error::Driver(message),
    })
}

/// Calls the driver and checks its answer. It needs an `unsafe` block around it.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::backend::cuda::driver::check(stringify!($function), cudarc::driver::sys::$function($($argument),*))
    };
}
pub(super) use call;

/// A stream of the context that was current when it was made.
pub(super) struct Stream(pub sys::CUstream);

// SAFETY: the driver lets any thread use a stream.
unsafe impl Send for Stream {}
// SAFETY: and several at once.
unsafe impl Sync for Stream {}

impl Stream {
    pub fn new(urgent: bool) -> Result<Self> {
        // The driver clamps a priority to the range that the device has.
        let (mut stream, priority) = (null_mut(), if urgent { -100 } else { 0 });
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the driver writes only to `stream`.
        unsafe { call!(cuStreamCreateWithPriority(&mut stream, flags, priority)) }?;
        Ok(Self(stream))
    }

    pub fn is_idle(&self) -> Result<bool> {
        // SAFETY: the stream is live.
        match unsafe { sys::cuStreamQuery(self.0) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            answer => check("cuStreamQuery", answer).map(|()| true),
        }
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is live.
        unsafe { call!(cuStreamSynchronize(self.0)) }
    }

    pub fn record(&self, event: &Event) -> Result<()> {
        // SAFETY: both are live.
        unsafe { call!(cuEventRecord(event.0, self.0)) }
    }

    pub fn wait_for(&self, event: &Event) -> Result<()> {
        // SAFETY: both are live.
        unsafe { call!(cuStreamWaitEvent(self.0, event.0, 0)) }
    }

    /// # Safety
    /// The range must be device memory that nothing else uses until the stream has got this far.
    pub unsafe fn fill(&self, address: u64, byte: u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for the range.
        unsafe { call!(cuMemsetD8Async(address, byte, bytes, self.0)) }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: nobody else has the handle, and the driver lets work that is queued finish.
        unsafe { sys::cuStreamDestroy_v2(self.0) };
    }
}

pub(super) struct Event(pub sys::CUevent);

// SAFETY: the driver lets any thread use an event.
unsafe impl Send for Event {}

impl Event {
    pub fn new(timed: bool) -> Result<Self> {
        let flags =
            if timed { sys::CUevent_flags::CU_EVENT_DEFAULT } else { sys::CUevent_flags::CU_EVENT_DISABLE_TIMING };
        let mut event = null_mut();
        // SAFETY: the driver writes only to `event`.
        unsafe { call!(cuEventCreate(&mut event, flags as u32)) }?;
        Ok(Self(event))
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the event is live.
        unsafe { call!(cuEventSynchronize(self.0)) }
    }

    /// Both must be timed, and have happened.
    pub fn since(&self, earlier: &Self) -> Result<Duration> {
        // SAFETY: both are live. cudarc picks the name that its CUDA version has for this call.
        match unsafe { cudarc::driver::result::event::elapsed(earlier.0, self.0) } {
            Ok(milliseconds) => Ok(Duration::from_secs_f64(f64::from(milliseconds.max(0.0)) / 1e3)),
            Err(error) => check("cuEventElapsedTime", error.0).map(|()| Duration::ZERO),
        }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: nobody else has the handle, and the driver keeps it for any wait that is queued.
        unsafe { sys::cuEventDestroy_v2(self.0) };
    }
}
