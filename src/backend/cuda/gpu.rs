//! Finding a GPU and loading the kernels onto it.

use std::collections::hash_map::Entry;
use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};
use std::sync::Arc;

use cudarc::driver::sys::{self, CUdevice_attribute, CUfunction_attribute, CUresult};
use cudarc::driver::{CudaContext, DriverError};
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::driver::{call, check};
use crate::error::{Error, Result};
use crate::launch::{Image, Kernel, Target};

/// The first driver that can list a module's functions and their parameters.
const OLDEST_DRIVER: i32 = 12040;

#[repr(C, align(16))]
struct Aligned<Bytes: ?Sized>(Bytes);

/// One fatbin for each kernel file. There are none if the crate was built without nvcc.
static IMAGES: &[&Aligned<[u8]>] = include!(concat!(env!("OUT_DIR"), "/images.rs"));

pub(super) struct Function {
    pub handle: sys::CUfunction,
    /// Where each parameter starts in the arguments.
    offsets: SmallVec<[usize; 2]>,
    bytes: usize,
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
        let (mut offset, mut size, mut declared) = (0, 0, 0);
        // SAFETY: the caller vouches for the handle, and the driver writes only to the locals above.
        unsafe {
            call!(cuFuncLoad(handle))?;
            while sys::cuFuncGetParamInfo(handle, offsets.len(), &mut offset, &mut size) == CUresult::CUDA_SUCCESS {
                offsets.push(offset);
                bytes = offset + size;
            }
            call!(cuFuncGetAttribute(
                &mut declared,
                CUfunction_attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
                handle
            ))?;
            let most_dynamic = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            call!(cuFuncSetAttribute(handle, most_dynamic, target.shared_bytes as i32 - declared))?;
        }
        Ok(Self { handle, offsets, bytes })
    }

    /// A pointer to each parameter within `arguments`, which must be as long as the kernel expects.
    pub fn parameters(&self, kernel: Kernel, arguments: &[u8]) -> Result<SmallVec<[*mut c_void; 4]>> {
        if arguments.len() != self.bytes.next_multiple_of(8) {
            let (expected, given) = (self.bytes, arguments.len());
            return Err(Error::Driver(format!(
                "the kernel {kernel} takes {expected} bytes of arguments, and was given {given}"
            )));
        }
        Ok(self.offsets.iter().map(|&offset| arguments[offset..].as_ptr().cast_mut().cast()).collect())
    }
}

/// A device with the kernels loaded. Executors share it, and it lasts as long as the process: unloading would block,
/// and could race with the driver's own teardown.
pub(crate) struct Gpu {
    context: Arc<CudaContext>,
    pub(super) name: String,
    pub(super) target: Target,
    by_name: Functions,
    users_modules: Mutex<FxHashMap<Image, Functions>>,
    by_kernel: RwLock<FxHashMap<Kernel, Arc<Function>>>,
}

type Functions = FxHashMap<String, Arc<Function>>;

/// Loads a module into the current context, for good.
///
/// # Safety
/// `image` must be an aligned cubin or fatbin, or PTX that ends in a zero, and must last as long as the functions.
unsafe fn load_module(image: &[u8], target: Target) -> Result<Functions> {
    let (mut module, mut count) = (null_mut(), 0);
    // SAFETY: the caller vouches for the image. `handles` has room for the module's functions, and each name is a C
    // string that the module owns.
    unsafe {
        call!(cuModuleLoadData(&mut module, image.as_ptr().cast()))?;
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

fn ours<T>(call: &str, result: Result<T, DriverError>) -> Result<T> {
    result.map_err(|error| check(call, error.0).expect_err("cudarc reported an error"))
}

impl Gpu {
    /// Whether this machine has a driver and a device at all. If so, failing to open it is an error worth reporting.
    pub fn is_present() -> bool {
        Self::load_driver().is_ok()
            && !matches!(CudaContext::device_count(), Ok(0) | Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)))
    }

    /// cudarc panics if the library is missing, so look for it first.
    fn load_driver() -> Result<()> {
        let name = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
        // SAFETY: this is NVIDIA's driver, which cudarc is about to load anyway. It is never unloaded.
        let library = unsafe { libloading::Library::new(name) };
        library.map(std::mem::forget).map_err(|_| Error::Unavailable(format!("the driver, {name}, was not found")))
    }

    pub fn open(ordinal: usize) -> Result<Arc<Self>> {
        Self::load_driver()?;
        let context = ours("opening it", CudaContext::new(ordinal));
        Self::in_context(context.map_err(|error| match error {
            Error::Driver(message) => Error::Unavailable(format!("device {ordinal}: {message}")),
            fault => fault,
        })?)
    }

    pub fn in_context(context: Arc<CudaContext>) -> Result<Arc<Self>> {
        static OPEN: Mutex<Vec<Arc<Gpu>>> = Mutex::new(Vec::new());
        let mut open = OPEN.lock();
        if let Some(gpu) = open.iter().find(|gpu| gpu.owns(&context)) {
            return Ok(gpu.clone());
        }
        let gpu = Arc::new(Self::load(context)?);
        open.push(gpu.clone());
        Ok(gpu)
    }

    fn load(context: Arc<CudaContext>) -> Result<Self> {
        if IMAGES.is_empty() {
            return Err(Error::Unavailable(
                "sparsedag was built without nvcc, so it has no kernels; install nvcc, or set \
                NVCC to its path, and rebuild"
                    .into(),
            ));
        }
        let mut version = 0;
        // SAFETY: the driver writes only to `version`.
        unsafe { call!(cuDriverGetVersion(&mut version)) }?;
        if version < OLDEST_DRIVER {
            let (major, minor) = (version / 1000, version % 1000 / 10);
            return Err(Error::Unavailable(format!("the driver supports CUDA {major}.{minor}, and 12.4 is needed")));
        }

        let attribute =
            |attribute| ours("cuDeviceGetAttribute", context.attribute(attribute)).map(|value| value as usize);
        let target = Target {
            multiprocessors: attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            shared_bytes: attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
        };
        let name = ours("cuDeviceGetName", context.name())?;
        let (by_name, users_modules, by_kernel) = Default::default();
        let mut gpu = Self { context, name, target, by_name, users_modules, by_kernel };
        gpu.bind()?;
        for image in IMAGES {
            // SAFETY: nvcc wrote the image.
            let functions = unsafe { load_module(&image.0, target) }.map_err(|error| match error {
                Error::Driver(message) => {
                    Error::Unavailable(format!("the kernels do not load on {}: {message}", gpu.name))
                }
                fault => fault,
            })?;
            gpu.by_name.extend(functions);
        }
        Ok(gpu)
    }

    pub(super) fn owns(&self, context: &CudaContext) -> bool {
        self.context.cu_ctx() == context.cu_ctx()
    }

    /// Makes this device's context current on the calling thread, as every other call needs.
    pub(super) fn bind(&self) -> Result<()> {
        // SAFETY: `self.context` keeps the context alive.
        unsafe { call!(cuCtxSetCurrent(self.context.cu_ctx())) }
    }

    pub fn free_bytes(&self) -> Result<usize> {
        self.bind()?;
        Ok(ours("cuMemGetInfo", cudarc::driver::result::mem_get_info())?.0)
    }

    pub(super) fn function(&self, kernel: Kernel) -> Result<Arc<Function>> {
        if let Some(function) = self.by_kernel.read().get(&kernel) {
            return Ok(function.clone());
        }
        let name = kernel.to_string();
        let function = match kernel.image {
            None => self.by_name.get(&name).cloned().ok_or_else(|| Error::Internal(format!("no kernel {name}"))),
            Some(image) => self.users_function(image, &name),
        }?;
        self.by_kernel.write().insert(kernel, function.clone());
        Ok(function)
    }

    fn users_function(&self, image: Image, name: &str) -> Result<Arc<Function>> {
        let mut modules = self.users_modules.lock();
        let functions = match modules.entry(image) {
            Entry::Occupied(loaded) => loaded.into_mut(),
            Entry::Vacant(unloaded) => {
                // The copy is aligned, and ends in the zero that PTX needs.
                let mut words = vec![0u64; image.0.len() / 8 + 1];
                bytemuck::cast_slice_mut(&mut words)[..image.0.len()].copy_from_slice(image.0);
                // SAFETY: whoever registered the op vouched for its module, and a copy that loads is never freed.
                let functions = unsafe { load_module(bytemuck::cast_slice(&words), self.target) }?;
                words.leak();
                unloaded.insert(functions)
            }
        };
        functions.get(name).cloned().ok_or_else(|| Error::Driver(format!("the module has no kernel named {name}")))
    }
}
