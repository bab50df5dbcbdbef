//! Calls into the driver's library.
//!
//! cudarc's bindings return the answer as an enum, so a code that is newer than they are would be undefined behaviour.
//! These calls take only their signatures from cudarc, and return the code as a number.

use std::ffi::c_void;
use std::sync::LazyLock;

use cudarc::driver::sys::CUresult;
use libloading::Library;

/// The name has a version because plain `libcuda.so` is often the toolkit's stub.
pub(super) const LIBRARY_NAME: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };

// SAFETY: this is NVIDIA's driver, and it is never unloaded.
static LIBRARY: LazyLock<Option<Library>> = LazyLock::new(|| unsafe { Library::new(LIBRARY_NAME) }.ok());

/// A driver call's return code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Answer(pub u32);

impl PartialEq<CUresult> for Answer {
    fn eq(&self, known: &CUresult) -> bool {
        self.0 == *known as u32
    }
}

pub(super) fn has_library() -> bool {
    LIBRARY.is_some()
}

/// The address of a function, or zero if the library or the function is missing.
pub(super) fn address_of(name: &str) -> usize {
    // SAFETY: only the address is read.
    let symbol = LIBRARY.as_ref().and_then(|library| unsafe { library.get::<*const c_void>(name) }.ok());
    symbol.map_or(0, |symbol| symbol.expose_provenance())
}

/// The type of one of cudarc's bindings.
pub(super) trait Signature {
    type Function: Copy;

    /// The function at this address, which takes the binding's arguments.
    ///
    /// # Safety
    /// The address must be zero, or that of such a function.
    unsafe fn at(&self, address: usize) -> Option<Self::Function> {
        // SAFETY: an optional function pointer is an address, with zero for none.
        unsafe { std::mem::transmute_copy(&std::ptr::with_exposed_provenance::<c_void>(address)) }
    }
}

macro_rules! signatures {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first, $($rest),*> Signature for unsafe fn($first, $($rest),*) -> CUresult {
            type Function = unsafe extern "system" fn($first, $($rest),*) -> Answer;
        }
        signatures!($($rest)*);
    };
}
signatures!(A B C D E F G H I J K);

macro_rules! inferred {
    ($argument:expr) => {
        _
    };
}
pub(super) use inferred;

/// Calls the driver, for its [`Answer`]. It needs an `unsafe` block around it.
macro_rules! ask {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::backend::cuda::symbols::ask!($function($($argument),*) like cudarc::driver::sys::$function)
    };
    ($function:ident($($argument:expr),*) like $binding:expr) => {{
        use $crate::backend::cuda::symbols::{Answer, Signature, address_of, inferred};
        static ADDRESS: std::sync::LazyLock<usize> = std::sync::LazyLock::new(|| address_of(stringify!($function)));
        let binding: unsafe fn($(inferred!($argument)),*) -> _ = $binding;
        match binding.at(*ADDRESS) {
            Some(function) => function($($argument),*),
            None => Answer(cudarc::driver::sys::CUresult::CUDA_ERROR_NOT_FOUND as u32),
        }
    }};
}
pub(super) use ask;
