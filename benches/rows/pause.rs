//! A small add that finds the host and the device idle, beside the least that any launch then costs.

use std::ffi::CStr;
use std::thread::sleep;
use std::time::{Duration, Instant};

use sparsedag::Backend;
use sparsedag::cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use sparsedag::cudarc::driver::{CudaContext, DevicePtr, result};

use crate::service::resident_add;
use crate::session::{Session, Timing};

const PAUSE: Duration = Duration::from_millis(2);
const SAMPLES: u32 = 200;

/// A kernel that counts its launches.
const COUNT_PTX: &CStr = c"
.version 7.0
.target sm_80
.address_size 64
.visible .entry count(.param .u64 counter) {
    .reg .u64 %address;
    ld.param.u64 %address, [counter];
    red.add.u32 [%address], 1;
    ret;
}";

pub async fn run(session: &mut Session) {
    if session.wants("add-1e3-after-pause") {
        let (merger, operands) = &*resident_add(&session.executor, 1000).await;
        let mut samples = Vec::new();
        for _ in 0..SAMPLES {
            let started = pause();
            assert_eq!(merger.merge(operands).await.unwrap().len(), 1500);
            samples.push(started.elapsed().as_secs_f64() * 1e6);
        }
        session.record("add-1e3-after-pause", Timing::of(samples));
    }
    if session.wants("bare-launch-after-pause") && session.executor.backend() == Backend::Cuda {
        session.record("bare-launch-after-pause", bare_launch());
    }
}

/// Sleeps, and gives the time of waking. Tokio's timer would round the pause up.
fn pause() -> Instant {
    sleep(PAUSE);
    Instant::now()
}

/// A graph of one kernel of one thread, up to a stream synchronisation.
#[allow(unsafe_code, reason = "cudarc's safe module loader needs NVRTC")]
fn bare_launch() -> Timing {
    let stream = CudaContext::new(0).unwrap().new_stream().unwrap();
    let counter = stream.alloc_zeros::<u32>(1).unwrap();
    let mut address = counter.device_ptr(&stream).0;
    // SAFETY: the PTX ends in a NUL, and its kernel takes the address of one `u32`, which outlives every launch.
    unsafe {
        let module = result::module::load_data(COUNT_PTX.as_ptr().cast()).unwrap();
        let kernel = result::module::get_function(module, c"count".to_owned()).unwrap();
        stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED).unwrap();
        let arguments = &mut [(&raw mut address).cast()];
        result::launch_kernel(kernel, (1, 1, 1), (1, 1, 1), 0, stream.cu_stream(), arguments).unwrap();
    }
    // cudarc must be given a flag, and this one does nothing for a graph that allocates no memory.
    let flag = CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    let graph = stream.end_capture(flag).unwrap().expect("a launch was captured");

    let sample = |_| {
        let started = pause();
        graph.launch().unwrap();
        stream.synchronize().unwrap();
        started.elapsed().as_secs_f64() * 1e6
    };
    let timing = Timing::of((0..SAMPLES).map(sample).collect());
    assert_eq!(stream.clone_dtoh(&counter).unwrap(), [SAMPLES]);
    timing
}
