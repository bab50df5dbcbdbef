//! Loading a module of kernels into a context.

use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};
use std::sync::Arc;

use cudarc::driver::sys::{self, CUfunction_attribute, CUjit_option, CUresult};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::driver::{call, is_out_of_memory};
use super::symbols::ask;
use super::traffic::Traffic;
use crate::error::{Error, Result};
use crate::launch::{Kernel, Target};

pub(super) struct Function {
    pub handle: sys::CUfunction,
    /// Where each parameter starts in the arguments.
    offsets: SmallVec<[usize; 2]>,
    bytes: usize,
    /// Whether it was compiled for Hopper or later, where our kernels support programmatic dependent launch.
    pub can_start_early: bool,
}

// SAFETY: a function handle never changes, and the driver lets any thread use it.
unsafe impl Send for Function {}
// SAFETY: as above.
unsafe impl Sync for Function {}

impl Function {
    /// Loads the function now. Loading it at its first launch could wait for other runs while holding a driver lock.
    ///
    /// # Safety
    /// `handle` must belong to a module of the current context that outlives the result.
    unsafe fn prepare(handle: sys::CUfunction, target: Target) -> Result<Self> {
        let (mut offsets, mut bytes) = (SmallVec::new(), 0);
        let (mut offset, mut size, mut declared, mut architecture) = (0, 0, 0, 0);
        // SAFETY: the caller vouches for the handle, and the driver writes only to the locals above.
        unsafe {
            call!(cuFuncLoad(handle))?;
            while ask!(cuFuncGetParamInfo(handle, offsets.len(), &mut offset, &mut size)) == CUresult::CUDA_SUCCESS {
                offsets.push(offset);
                bytes = offset + size;
            }
            call!(cuFuncGetAttribute(
                &mut declared,
                CUfunction_attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
                handle
            ))?;
            call!(cuFuncGetAttribute(&mut architecture, CUfunction_attribute::CU_FUNC_ATTRIBUTE_PTX_VERSION, handle))?;
            let most_dynamic = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            call!(cuFuncSetAttribute(handle, most_dynamic, target.shared_bytes as i32 - declared))?;
        }
        Ok(Self { handle, offsets, bytes, can_start_early: architecture >= 90 })
    }

    /// A pointer to each parameter within `arguments`, which must be as long as the kernel expects.
    pub fn parameters(&self, kernel: &Kernel, arguments: &[u8]) -> Result<SmallVec<[*mut c_void; 4]>> {
        if arguments.len() != self.bytes.next_multiple_of(8) {
            let (expected, given) = (self.bytes, arguments.len());
            return Err(Error::Driver(format!(
                "the kernel {kernel} takes {expected} bytes of arguments, and was given {given}"
            )));
        }
        Ok(self.offsets.iter().map(|&offset| arguments[offset..].as_ptr().cast_mut().cast()).collect())
    }
}

pub(super) struct Module {
    library: sys::CUlibrary,
    pub functions: FxHashMap<String, Arc<Function>>,
}

// SAFETY: a library's handle never changes, and the driver lets any thread use it.
unsafe impl Send for Module {}
// SAFETY: as above.
unsafe impl Sync for Module {}

impl Module {
    /// Loads a module into the current context. It stays loaded unless [`unload`](Self::unload) is called.
    ///
    /// # Safety
    /// `image` must be an aligned cubin or fatbin, or PTX that ends in a zero.
    pub unsafe fn load(image: &[u8], target: Target, traffic: &Traffic) -> Result<Self> {
        let mut log = [0u8; 1024];
        let mut options = [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let mut values = [log.as_mut_ptr().cast(), std::ptr::without_provenance_mut(log.len() - 1)];
        let (image, options, values, mut library) =
            (image.as_ptr().cast(), options.as_mut_ptr(), values.as_mut_ptr(), null_mut());
        // SAFETY: the caller vouches for the image, which the driver copies. It writes only to the locals above, and only
        // until the functions are loaded.
        let loaded = unsafe {
            // Loading a library compiles any PTX and holds nothing up. `cuModuleLoadData` would stop all launches meanwhile.
            call!(cuLibraryLoadData(&mut library, image, options, values, 2, null_mut(), null_mut(), 0)).and_then(
                |()| {
                    let _paused = traffic.pause_loops();
                    functions_of(library, target).inspect_err(|_| _ = ask!(cuLibraryUnload(library)))
                },
            )
        };
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
        loaded.map(|functions| Self { library, functions }).map_err(|error| match &error {
            Error::Driver(message) if !log.is_empty() && !is_out_of_memory(&error) => {
                Error::Driver(format!("{message}: {}", log.trim()))
            }
            _ => error,
        })
    }

    /// Waits for all running work.
    ///
    /// # Safety
    /// None of its functions may be launched again, or be in a graph that is.
    pub unsafe fn unload(self) {
        // SAFETY: the caller vouches for that, and nobody else has the handle.
        unsafe { ask!(cuLibraryUnload(self.library)) };
    }
}

/// Has the driver load its PTX compiler now. That adds exit handlers, which must be added before that of
/// [`delay_exit`](super::drop_queue::delay_exit), or a process that exits during a compile would crash.
pub(super) fn start_compiler() {
    // Valid PTX could be found in the driver's cache, without the compiler.
    const INVALID: &CStr = c".version 8.4\n.target sm_80\n.address_size 64\ninvalid\n";
    let (image, mut library) = (INVALID.as_ptr().cast(), null_mut());
    // SAFETY: the image is PTX that ends in a zero, the driver writes only to `library`, and nobody else has that.
    unsafe {
        // The driver reports a failed compile only when it is asked for the module.
        if call!(cuLibraryLoadData(&mut library, image, null_mut(), null_mut(), 0, null_mut(), null_mut(), 0)).is_ok() {
            ask!(cuLibraryUnload(library));
        }
    }
}

/// # Safety
/// `library` must be loaded.
unsafe fn functions_of(library: sys::CUlibrary, target: Target) -> Result<FxHashMap<String, Arc<Function>>> {
    let (mut module, mut count) = (null_mut(), 0);
    // SAFETY: `handles` has room for the module's functions, and each name is a C string that the module owns.
    unsafe {
        call!(cuLibraryGetModule(&mut module, library))?;
        call!(cuModuleGetFunctionCount(&mut count, module))?;
        let mut handles = vec![null_mut(); count as usize];
        call!(cuModuleEnumerateFunctions(handles.as_mut_ptr(), count, module))?;
        let named = |handle| {
            let (function, mut name) = (Function::prepare(handle, target)?, null());
            call!(cuFuncGetName(&mut name, handle))?;
            Ok((CStr::from_ptr(name).to_string_lossy().into_owned(), Arc::new(function)))
        };
        handles.into_iter().map(named).collect()
    }
}
