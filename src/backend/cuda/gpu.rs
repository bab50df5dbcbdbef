//! Finding a GPU and loading the kernels onto it.

use std::collections::hash_map::Entry;
use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cudarc::driver::CudaContext;
use cudarc::driver::sys::{self, CUresult};
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;

use super::driver::{Current, call, check, is_out_of_memory};
use super::drop_queue::{DropQueue, delay_exit};
use super::images::{self, KERNELS};
use super::kernel_cache::{Fingerprint, KernelCache};
use super::limits::target_of;
use super::module::{Function, Module, start_compiler};
use super::symbols::{LIBRARY_NAME, ask, has_library};
use super::traffic::Traffic;
use crate::error::{Error, Result};
use crate::graph::{Generates, Operation};
use crate::kernels;
use crate::launch::{Image, Kernel, Target};

/// The first driver that can list a module's functions and their parameters.
const OLDEST_DRIVER: i32 = 12040;
const OLDEST_CARD: (i32, i32) = (8, 0);

/// Advice that ends every start-up error.
const OR_CPU: &str = "or choose `Backend::Cpu`";
const INSTALL_DRIVER: &str = "install NVIDIA's driver, 550 or later";
const CHECK_DRIVER: &str = "see that `nvidia-smi` works, which after a driver's update takes a restart";

/// A device with the kernels loaded. Executors share it, and it lasts as long as the process: unloading would block,
/// and could race with the driver's own teardown.
pub(crate) struct Gpu {
    context: Context,
    /// The card, which other contexts may be on too.
    pub device: sys::CUdevice,
    pub(super) name: String,
    pub(super) target: Target,
    pub(super) traffic: Traffic,
    drop_queue: Arc<DropQueue>,
    /// Each of our images, once it is loaded.
    modules: Vec<Mutex<Option<Module>>>,
    users_modules: Mutex<FxHashMap<Image, Module>>,
    pub(super) generated: KernelCache<Module>,
    by_name: RwLock<FxHashMap<KernelName, Arc<Function>>>,
}

/// With the image of a user's kernel.
type KernelName = (Option<Image>, &'static str);

/// While a device is being opened, a refused call means that it cannot be used.
fn unavailable(prefix: &str, remedy: &str) -> impl Fn(Error) -> Error {
    move |error| match error {
        Error::Driver(message) => Error::Unavailable(format!("{prefix}{message}; {remedy}, {OR_CPU}")),
        fault => fault,
    }
}

fn refusal<T>(cause: &str, remedy: &str) -> Result<T> {
    Err(Error::Unavailable(format!("{cause}; {remedy}, {OR_CPU}")))
}

/// A context's handle, with a reference that keeps it alive if the application made it. Otherwise it is a primary
/// context that is never released.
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
                check("cuInit", answer)
                    .and_then(|()| call!(cuDeviceGetCount(&mut count)))
                    .map_err(unavailable("", CHECK_DRIVER))?;
            }
        }
        Ok(count as usize)
    }

    pub fn open(ordinal: usize) -> Result<Arc<Self>> {
        if !has_library() {
            return refusal(&format!("the driver, {LIBRARY_NAME}, was not found"), INSTALL_DRIVER);
        }
        let (mut device, mut handle) = (0, null_mut());
        // SAFETY: the driver writes only to the locals above.
        let retained = unsafe {
            let answer = ask!(cuInit(0));
            if answer == CUresult::CUDA_ERROR_STUB_LIBRARY {
                let remedy = format!("take its folder off the library path and {INSTALL_DRIVER}");
                return refusal(&format!("{LIBRARY_NAME} is the toolkit's stub, not a driver"), &remedy);
            }
            check("cuInit", answer)
                .and_then(|()| call!(cuDeviceGet(&mut device, ordinal.try_into().unwrap_or(i32::MAX))))
                .and_then(|()| call!(cuDevicePrimaryCtxRetain(&mut handle, device)))
        };
        let remedy = "pick a GPU that `nvidia-smi` shows free and CUDA_VISIBLE_DEVICES allows";
        retained.map_err(unavailable(&format!("device {ordinal}: "), remedy))?;
        Self::shared(Context { handle, _application: None })
    }

    pub fn in_context(context: Arc<CudaContext>) -> Result<Arc<Self>> {
        let gpu = Self::shared(Context { handle: context.cu_ctx(), _application: Some(context) })?;
        gpu.traffic.is_shared.store(true, Relaxed);
        Ok(gpu)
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
        let (mut version, mut device, mut name, mut card) = (0, 0, [0u8; 256], (0, 0));
        // SAFETY: `context` is live, and the driver writes only to the locals above, within their lengths.
        let _current = unsafe {
            use sys::CUdevice_attribute::*;
            let current = Current::enter(context.handle)?;
            call!(cuDriverGetVersion(&mut version))?;
            call!(cuCtxGetDevice(&mut device))?;
            call!(cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32 - 1, device))?;
            call!(cuDeviceGetAttribute(&mut card.0, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device))?;
            call!(cuDeviceGetAttribute(&mut card.1, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device))?;
            current
        };
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
        let driver = (version / 1000, version % 1000 / 10);
        if version < OLDEST_DRIVER {
            let cause = format!("the driver supports CUDA {}.{}, and 12.4 is needed", driver.0, driver.1);
            return refusal(&cause, INSTALL_DRIVER);
        }
        if card < OLDEST_CARD {
            let cause = format!("{name} has compute capability {}.{}, and 8.0 is needed", card.0, card.1);
            return refusal(&cause, "use a card from Ampere on");
        }
        if KERNELS.images.is_empty() {
            let remedy =
                "install nvcc, set NVCC to its path and rebuild, or use the package that scripts/package makes";
            return refusal("sparsedag was built without nvcc, so it has no kernels", remedy);
        }
        let modules = KERNELS.images.iter().map(|_| Mutex::default()).collect();
        let target = target_of(device)?;
        let (drop_queue, users_modules, generated, by_name) = Default::default();
        let traffic = Traffic::new()?;
        let mut gpu =
            Self { context, device, name, target, traffic, drop_queue, modules, users_modules, generated, by_name };
        for index in KERNELS.loaded_at_start(card, images::is_ptx_forced()) {
            let prefix = format!("the kernels do not load on {}: ", gpu.name);
            gpu.with_module(index, |_| ()).map_err(unavailable(&prefix, &KERNELS.remedy(card, driver)))?;
        }
        start_compiler();
        // A graph's node can be given any kernel, so generated ones start early only if all ours can.
        gpu.target.starts_kernels_early = gpu.function(&kernels::idle().kernel)?.can_start_early;
        Ok(gpu)
    }

    /// Calls `look` with a built-in image's module, first loading the image into the current context if needed.
    fn with_module<T>(&self, index: usize, look: impl FnOnce(&Module) -> T) -> Result<T> {
        Ok(look(match &mut *self.modules[index].lock() {
            Some(module) => module,
            unloaded => {
                // SAFETY: nvcc wrote the image.
                unloaded.insert(unsafe { Module::load(KERNELS.images[index].bytes(), self.target, &self.traffic) }?)
            }
        }))
    }

    /// Gives an op its generated kernel if that is loaded already, and says whether it was.
    pub(super) fn find_generated(&self, op: &dyn Generates) -> bool {
        self.generated
            .get(&Fingerprint::of(op as &dyn Operation))
            .map(|module| op.kernel().set_loaded(module))
            .is_some()
    }

    /// The same, but it has the driver compile one that is not. Blocks.
    pub(super) fn load_generated(&self, op: &dyn Generates) -> Result<()> {
        const REMEDY: &str =
            "see that the driver's libnvidia-ptxjitcompiler is installed, and that CUDA_DISABLE_PTX_JIT is not set";
        let (_before_exit, _current) = (delay_exit(), self.enter()?);
        let module = self.generated.get_or_load(Fingerprint::of(op as &dyn Operation), || {
            let ptx = op.ptx(self.target) + "\0";
            // SAFETY: it is PTX, and ends in a zero.
            unsafe { Module::load(ptx.as_bytes(), self.target, &self.traffic) }
        });
        let refused = unavailable("the driver did not compile a generated kernel: ", REMEDY);
        op.kernel().set_loaded(module.map_err(|error| if is_out_of_memory(&error) { error } else { refused(error) })?);
        for module in self.generated.take_surplus() {
            let _paused = self.traffic.pause_loops();
            // SAFETY: every plan and every graph that has one of its functions holds the module too.
            unsafe { module.unload() };
        }
        Ok(())
    }

    pub(super) fn owns(&self, context: &CudaContext) -> bool {
        self.context.handle == context.cu_ctx()
    }

    /// Makes this device's context current on the calling thread for a while.
    pub(super) fn enter(&self) -> Result<Current> {
        // SAFETY: the context lasts as long as the process.
        unsafe { Current::enter(self.context.handle) }
    }

    /// Drops something that holds this device's memory, on another thread and with the loops paused.
    pub(super) fn discard(&self, garbage: impl Send + 'static) {
        self.drop_queue.push((garbage, self.traffic.pause_loops()));
    }

    /// Blocks until all that was discarded is freed.
    pub fn free_discarded(&self) {
        self.drop_queue.drain();
    }

    pub fn free_bytes(&self) -> Result<usize> {
        let (_current, mut free, mut total) = (self.enter()?, 0, 0);
        // SAFETY: the driver writes only to the locals above.
        unsafe { call!(cuMemGetInfo_v2(&mut free, &mut total)) }?;
        Ok(free)
    }

    pub(super) fn function(&self, kernel: &Kernel) -> Result<Arc<Function>> {
        let key @ (image, name) = match *kernel {
            Kernel::Own(name) => (None, name),
            Kernel::Users(image, name) => (Some(image), name),
            Kernel::Generated(ref kernel) => {
                let function = kernel.loaded::<Module>().and_then(|module| module.functions.values().next().cloned());
                return function.ok_or_else(|| Error::Internal("a generated kernel was not loaded".into()));
            }
        };
        if let Some(function) = self.by_name.read().get(&key) {
            return Ok(function.clone());
        }
        let function = image.map_or_else(|| self.own_function(name), |image| self.users_function(image, name))?;
        self.by_name.write().insert(key, function.clone());
        Ok(function)
    }

    fn own_function(&self, name: &str) -> Result<Arc<Function>> {
        let missing = || Error::Internal(format!("no kernel {name}"));
        let index = KERNELS.images.iter().position(|image| image.kernels.contains(&name)).ok_or_else(missing)?;
        self.with_module(index, |module| module.functions.get(name).cloned())?.ok_or_else(missing)
    }

    fn users_function(&self, image: Image, name: &str) -> Result<Arc<Function>> {
        let mut modules = self.users_modules.lock();
        let module = match modules.entry(image) {
            Entry::Occupied(loaded) => loaded.into_mut(),
            Entry::Vacant(unloaded) => {
                // The copy is aligned, and ends in the zero that PTX needs.
                let mut words = vec![0u64; image.0.len() / 8 + 1];
                bytemuck::cast_slice_mut(&mut words)[..image.0.len()].copy_from_slice(image.0);
                // SAFETY: whoever registered the op vouched for its module.
                unloaded.insert(unsafe { Module::load(bytemuck::cast_slice(&words), self.target, &self.traffic) }?)
            }
        };
        module
            .functions
            .get(name)
            .cloned()
            .ok_or_else(|| Error::Driver(format!("the module has no kernel named {name}")))
    }
}
