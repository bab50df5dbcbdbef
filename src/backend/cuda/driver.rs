//! Driver errors, the current context, streams and events.

use std::ffi::{CStr, c_char};
use std::marker::PhantomData;
use std::ptr::{null, null_mut};
use std::time::Duration;

use cudarc::driver::sys::{self, CUresult};

use super::symbols::{Answer, ask};
use crate::error::{Error, Result};

/// Whether an error has left the context unusable. `ask_context` makes a harmless call on it.
fn is_fault(answer: Answer, ask_context: impl FnOnce() -> Answer) -> bool {
    // cuda.h documents these errors as sticky.
    let is_fatal = |Answer(code)| matches!(code, 226 | 700 | 702 | 710 | 714..=719 | 721 | 810 | 911);
    // An uncorrectable memory error, a destroyed context and an unknown error may or may not be sticky.
    let may_last = |Answer(code)| matches!(code, 214 | 709 | 999);
    is_fatal(answer) || (may_last(answer) && Some(ask_context()).is_some_and(|next| is_fatal(next) || may_last(next)))
}

/// Converts the driver's return code for `call` into a `Result`.
pub(super) fn check(call: &str, answer: Answer) -> Result<()> {
    if answer == CUresult::CUDA_SUCCESS {
        return Ok(());
    }
    // Pass the code as a plain number, since cudarc's enum may not have it.
    let binding: unsafe fn(Answer, *mut *const c_char) -> CUresult = |_, _| unreachable!("only its type");
    let (mut text, mut name) = (null(), null());
    // SAFETY: the driver points each at a static C string, or leaves it null.
    let (text, name) = unsafe {
        ask!(cuGetErrorString(answer, &mut text) like binding);
        ask!(cuGetErrorName(answer, &mut name) like binding);
        let read = |text: *const c_char| (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into_owned());
        (read(text).unwrap_or("unknown error".into()), read(name).unwrap_or(format!("error {}", answer.0)))
    };
    let message = format!("{call}: {text} ({name})");
    // SAFETY: the null stream is the current context's own, and asking changes nothing.
    let is_fault = is_fault(answer, || unsafe { ask!(cuStreamQuery(null_mut())) });
    Err(if is_fault { Error::DeviceFault(message) } else { Error::Driver(message) })
}

/// Whether [`check`] made this error because the driver ran out of memory for its own objects.
pub(super) fn is_out_of_memory(error: &Error) -> bool {
    matches!(error, Error::Driver(message) if message.ends_with("(CUDA_ERROR_OUT_OF_MEMORY)"))
}

/// Calls the driver and checks its answer. It needs an `unsafe` block around it.
macro_rules! call {
    ($function:ident $($rest:tt)*) => {
        $crate::backend::cuda::driver::check(
            stringify!($function),
            $crate::backend::cuda::symbols::ask!($function $($rest)*),
        )
    };
}
pub(super) use call;

/// Keeps a context current on this thread, as nearly every call needs. Dropping it restores the previous one.
#[must_use]
pub(super) struct Current {
    displaced: Option<sys::CUcontext>,
    _on_this_thread: PhantomData<*const ()>,
}

impl Current {
    /// # Safety
    /// The context must outlive the result.
    pub unsafe fn enter(context: sys::CUcontext) -> Result<Self> {
        let mut previous = null_mut();
        // SAFETY: the driver writes only to `previous`.
        unsafe { call!(cuCtxGetCurrent(&mut previous)) }?;
        let displaced = (previous != context).then_some(previous);
        if displaced.is_some() {
            // SAFETY: the caller vouches for the context.
            unsafe { call!(cuCtxSetCurrent(context)) }?;
        }
        Ok(Self { displaced, _on_this_thread: PhantomData })
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        if let Some(previous) = self.displaced {
            // SAFETY: this is what the thread had, and null stands for none.
            unsafe { ask!(cuCtxSetCurrent(previous)) };
        }
    }
}

/// A stream of the context that was current when it was made.
pub(super) struct Stream(pub sys::CUstream);

// SAFETY: the driver lets any thread use a stream.
unsafe impl Send for Stream {}
// SAFETY: and several at once.
unsafe impl Sync for Stream {}

impl Stream {
    pub fn new(urgent: bool) -> Result<Self> {
        // The driver clamps a priority to the range that the device has.
        let mut stream = null_mut();
        let priority = if urgent { -100 } else { 0 };
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the driver writes only to `stream`.
        unsafe { call!(cuStreamCreateWithPriority(&mut stream, flags, priority)) }?;
        Ok(Self(stream))
    }

    pub fn is_idle(&self) -> Result<bool> {
        // SAFETY: the stream is live.
        match unsafe { ask!(cuStreamQuery(self.0)) } {
            answer if answer == CUresult::CUDA_ERROR_NOT_READY => Ok(false),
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
        unsafe { ask!(cuStreamDestroy_v2(self.0)) };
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
        // Every driver exports this symbol, though CUDA 13's bindings omit it.
        let binding: unsafe fn(*mut f32, sys::CUevent, sys::CUevent) -> CUresult =
            |_, _, _| unreachable!("only its type");
        let mut milliseconds = 0f32;
        // SAFETY: both are live, and the driver writes only to `milliseconds`.
        unsafe { call!(cuEventElapsedTime(&mut milliseconds, earlier.0, self.0) like binding) }?;
        Ok(Duration::from_secs_f64(f64::from(milliseconds.max(0.0)) / 1e3))
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: nobody else has the handle, and the driver keeps it for any wait that is queued.
        unsafe { ask!(cuEventDestroy_v2(self.0)) };
    }
}

#[cfg(test)]
mod tests {
    use super::{Answer, is_fault};

    #[test]
    fn an_error_that_may_pass_is_a_fault_only_if_the_context_says_so() {
        for code in [214, 709, 999] {
            for (next, expected) in [(0, false), (600, false), (201, false), (code, true), (719, true)] {
                assert_eq!(is_fault(Answer(code), || Answer(next)), expected, "{code}, then {next}");
            }
        }
        assert!(is_fault(Answer(700), || unreachable!()));
        assert!(!is_fault(Answer(1), || unreachable!()));
    }
}
