//! Finding a GPU and loading the kernels onto it.

use std::collections::hash_map::Entry;
use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};
use std::sync::Arc;

use cudarc::driver::CudaContext;
use cudarc::driver::sys::{self, CUfunction_attribute, CUresult};
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::driver::{Current, call, check};
use super::limits::target_of;
use super::symbols::{LIBRARY_NAME, ask, has_library};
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
            while ask!(cuFuncGetParamInfo(handle, offsets.len(), &mut offset, &mut size)) == CUresult::CUDA_SUCCESS {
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
    context: Context,
    /// The card, which other contexts may be on too.
    pub device: sys::CUdevice,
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

/// While a device is being opened, a refused call means that it cannot be used.
fn unavailable(prefix: &str) -> impl Fn(Error) -> Error {
    move |error| match error {
        Error::Driver(message) => Error::Unavailable(format!("{prefix}{message}")),
        fault => fault,
    }
}

/// A context's handle, and the application's hold on it if it is theirs. Ours is a primary context, retained for good.
struct Context {
    handle: sys::CUcontext,
    _application: Option<Arc<CudaContext>>,
}

// SAFETY: the handle never changes, and the driver lets any thread use it.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

impl Gpu {
    /// How many GPUs this process can see. A driver that is there and cannot say is an error worth reporting.
    pub fn count() -> Result<usize> {
        use CUresult::{CUDA_ERROR_NO_DEVICE, CUDA_ERROR_STUB_LIBRARY};
        let mut count = 0;
        // SAFETY: the driver writes only to `count`.
        unsafe {
            let answer = ask!(cuInit(0));
            if has_library() && answer != CUDA_ERROR_NO_DEVICE && answer != CUDA_ERROR_STUB_LIBRARY {
                check("cuInit", answer).and_then(|()| call!(cuDeviceGetCount(&mut count))).map_err(unavailable(""))?;
            }
        }
        Ok(count as usize)
    }

    pub fn open(ordinal: usize) -> Result<Arc<Self>> {
        if !has_library() {
            return Err(Error::Unavailable(format!("the driver, {LIBRARY_NAME}, was not found")));
        }
        let (mut device, mut handle) = (0, null_mut());
        // SAFETY: the driver writes only to the locals above.
        let retained = unsafe {
            let answer = ask!(cuInit(0));
            if answer == CUresult::CUDA_ERROR_STUB_LIBRARY {
                return Err(Error::Unavailable(format!("{LIBRARY_NAME} is the toolkit's stub, not a driver")));
            }
            check("cuInit", answer)
                .and_then(|()| call!(cuDeviceGet(&mut device, ordinal.try_into().unwrap_or(i32::MAX))))
                .and_then(|()| call!(cuDevicePrimaryCtxRetain(&mut handle, device)))
        };
        retained.map_err(unavailable(&format!("device {ordinal}: ")))?;
        Self::shared(Context { handle, _application: None })
    }

    pub fn in_context(context: Arc<CudaContext>) -> Result<Arc<Self>> {
        Self::shared(Context { handle: context.cu_ctx(), _application: Some(context) })
    }

    fn shared(context: Context) -> Result<Arc<Self>> {
        static OPEN: Mutex<Vec<Arc<Gpu>>> = Mutex::new(Vec::new());
        let mut open = OPEN.lock();
        if let Some(gpu) = open.iter().find(|gpu| gpu.context.handle == context.handle) {
            return Ok(gpu.clone());
        }
        let gpu = Arc::new(Self::load(context)?);
        open.push(gpu.clone());
        Ok(gpu)
    }

    fn load(context: Context) -> Result<Self> {
        if IMAGES.is_empty() {
            return Err(Error::Unavailable(
                "sparsedag was built without nvcc, so it has no kernels; install nvcc, or set \
                NVCC to its path, and rebuild"
                    .into(),
            ));
        }
        let (mut version, mut device, mut name) = (0, 0, [0u8; 256]);
        // SAFETY: `context` is live, and the driver writes only to the locals above, within their lengths.
        let _current = unsafe {
            let current = Current::enter(context.handle)?;
            call!(cuDriverGetVersion(&mut version))?;
            call!(cuCtxGetDevice(&mut device))?;
            call!(cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32 - 1, device))?;
            current
        };
        if version < OLDEST_DRIVER {
            let (major, minor) = (version / 1000, version % 1000 / 10);
            return Err(Error::Unavailable(format!("the driver supports CUDA {major}.{minor}, and 12.4 is needed")));
        }
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
        let (target, mut by_name) = (target_of(device)?, Functions::default());
        for image in IMAGES {
            // SAFETY: nvcc wrote the image.
            let functions = unsafe { load_module(&image.0, target) };
            by_name.extend(functions.map_err(unavailable(&format!("the kernels do not load on {name}: ")))?);
        }
        let (users_modules, by_kernel) = Default::default();
        Ok(Self { context, device, name, target, by_name, users_modules, by_kernel })
    }

    pub(super) fn owns(&self, context: &CudaContext) -> bool {
        self.context.handle == context.cu_ctx()
    }

    /// Makes this device's context current on the calling thread for a while.
    pub(super) fn enter(&self) -> Result<Current> {
        // SAFETY: the context lasts as long as the process.
        unsafe { Current::enter(self.context.handle) }
    }

    pub fn free_bytes(&self) -> Result<usize> {
        let (_current, mut free, mut total) = (self.enter()?, 0, 0);
        // SAFETY: the driver writes only to the locals above.
        unsafe { call!(cuMemGetInfo_v2(&mut free, &mut total)) }?;
        Ok(free)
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
