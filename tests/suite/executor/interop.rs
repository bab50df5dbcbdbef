//! Buffers that pass to and from an application's own cudarc code.

use std::sync::Arc;

use futures::executor::block_on;
use sparsedag::cudarc::driver::{CudaContext, CudaSlice, CudaStream, result};
use sparsedag::{Array, Error, Executor, Fault, Triplets};

use super::gate::until;
use crate::support::{Rig, assert_fault, coo, entries, triplets};

on_every_backend!(matrices_come_apart_and_together_without_a_copy, sorted_checks_what_a_coo_promises);
on_the_gpu!(
    large_buffers_are_ordered_against_the_callers_stream,
    buffers_of_another_context_are_refused,
    the_callers_thread_keeps_its_context,
    a_chosen_gpu_adopts_an_empty_buffer
);

async fn matrices_come_apart_and_together_without_a_copy(rig: Rig) {
    let matrix = coo((2, 3), &[(0, 2, 1.5f32), (1, 0, 2.5)]);
    let (rows, cols, values) = rig.add(&matrix, &matrix).await.unwrap().arrays();
    let bytes = rig.stats().device_bytes;
    assert!(bytes > rig.stats().idle_workspace_bytes);
    let swapped = Triplets::from_arrays((3, 2), &cols, &rows, &values).unwrap();
    assert_eq!(rig.stats().device_bytes, bytes);
    assert!(swapped.to_host().await.unwrap().entries().eq([(2, 0, 3.), (0, 1, 5.)]));

    let short = rig.upload(&Array::new(vec![1f32]).unwrap()).await.unwrap();
    assert_eq!(
        Triplets::from_arrays((3, 3), &rows, &cols, &short).unwrap_err().to_string(),
        "`values` has length 1, but should have 2"
    );
    let mixed = Triplets::from_arrays((3, 3), &rows, &cols, &Array::new(vec![1, 2]).unwrap());
    assert_eq!(mixed.is_err(), rig.backend() == sparsedag::Backend::Cuda);
}

async fn sorted_checks_what_a_coo_promises(rig: Rig) {
    let checked = |input: &[(u32, u32, i32)]| rig.sorted(&triplets((4, 4), input));
    assert_eq!(entries(&checked(&[(0, 3, 1), (1, 0, 2)]).await.unwrap()).await, [(0, 3, 1), (1, 0, 2)]);
    assert_fault(checked(&[(0, 0, 1), (0, 4, 1), (0, 1, 1)]).await, "sorted", Fault::OutOfRange, 1);
    assert_fault(checked(&[(1, 0, 1), (0, 3, 1)]).await, "sorted", Fault::Unsorted, 1);
    assert_fault(checked(&[(0, 0, 1), (1, 1, 1), (1, 1, 1)]).await, "sorted", Fault::Duplicate, 2);
}

/// Queues about 10 ms of work on the stream.
fn keep_busy(stream: &Arc<CudaStream>, ballast: &mut CudaSlice<u8>) {
    (0..30).for_each(|_| stream.memset_zeros(ballast).unwrap());
}

#[allow(unsafe_code)]
async fn large_buffers_are_ordered_against_the_callers_stream(rig: Rig) {
    const LEN: u32 = 1 << 20;
    for tracking in [true, false] {
        let context = CudaContext::new(0).unwrap();
        if !tracking {
            // SAFETY: everything below is on one stream.
            unsafe { context.disable_event_tracking() };
        }
        let executor = rig.builder.clone().context(context.clone()).build().unwrap();
        let stream = context.new_stream().unwrap();
        let mut ballast = stream.alloc_zeros::<u8>(1 << 30).unwrap();

        // Each buffer is still zero when it is handed over, and is filled only once the stream gets that far.
        let counting = stream.clone_htod(&Vec::from_iter(0..LEN)).unwrap();
        let [mut rows, cols] = [(); 2].map(|()| stream.alloc_zeros::<u32>(LEN as usize).unwrap());
        let values = stream.clone_htod(&vec![1.5f32; LEN as usize]).unwrap();
        keep_busy(&stream, &mut ballast);
        stream.memcpy_dtod(&counting, &mut rows).unwrap();
        let arrays = tokio::try_join!(
            executor.adopt(rows, &stream),
            executor.adopt(cols, &stream),
            executor.adopt(values, &stream)
        );
        let (rows, cols, values) = arrays.unwrap();
        let matrix = executor.sorted(&Triplets::from_arrays((LEN, 1), &rows, &cols, &values).unwrap()).await.unwrap();
        assert_eq!(executor.stats().device_bytes, executor.stats().idle_workspace_bytes, "nothing was copied");

        // The sum is dropped while the stream has yet to read it, and another run wants memory of just that size.
        let (.., sums) = executor.add(&matrix, &matrix).await.unwrap().arrays();
        let (lent, mut copy) = (sums.lend(&stream).unwrap(), stream.alloc_zeros::<f32>(LEN as usize).unwrap());
        keep_busy(&stream, &mut ballast);
        stream.memcpy_dtod(&*lent, &mut copy).unwrap();
        drop((lent, sums));
        executor.sub(&matrix, &matrix).await.unwrap();
        let copy = stream.clone_dtoh(&copy).unwrap();
        stream.synchronize().unwrap();
        assert!(copy.iter().all(|&sum| sum == 3.));
        until(&executor, |stats| stats.device_bytes == stats.idle_workspace_bytes).await;
    }
}

async fn a_chosen_gpu_adopts_an_empty_buffer(rig: Rig) {
    let (executor, stream) =
        (rig.builder.clone().gpu(0).build().unwrap(), CudaContext::new(0).unwrap().default_stream());
    let empty = executor.adopt(stream.null::<u32>().unwrap(), &stream).await.unwrap();
    let matrix = Triplets::from_arrays((2, 2), &empty, &empty, &empty).unwrap();
    assert_eq!(entries(&executor.sorted(&matrix).await.unwrap()).await, []);
}

async fn buffers_of_another_context_are_refused(rig: Rig) {
    let stream = CudaContext::new(0).unwrap().default_stream();
    let cpu = Executor::builder().backend(sparsedag::Backend::Cpu).build().unwrap();
    assert!(matches!(cpu.adopt(stream.alloc_zeros::<u32>(4).unwrap(), &stream).await, Err(Error::Unavailable(_))));
    assert!(Array::new(vec![1u32]).unwrap().lend(&stream).unwrap_err().to_string().contains("upload it first"));

    let other = CudaContext::new_non_primary(0, 0).unwrap().new_stream().unwrap();
    let refused = rig.adopt(other.alloc_zeros::<u32>(4).unwrap(), &other).await.unwrap_err();
    assert!(refused.to_string().contains("another CUDA context"), "{refused}");
}

async fn the_callers_thread_keeps_its_context(rig: Rig) {
    let work = move || {
        let (executor, matrix) = (rig.builder.clone().build().unwrap(), coo((1, 1), &[(0, 0, 1f32)]));
        for _ in 0..3 {
            let sum = block_on(executor.add(&matrix, &matrix)).unwrap();
            assert_eq!(block_on(entries(&sum)), [(0, 0, 2.)]);
        }
    };
    let on_a_fresh_thread = move || {
        work();
        assert_eq!(result::ctx::get_current().unwrap(), None);
        let own = CudaContext::new_non_primary(0, 0).unwrap();
        own.bind_to_thread().unwrap();
        work();
        assert_eq!(result::ctx::get_current().unwrap(), Some(own.cu_ctx()));
    };
    std::thread::spawn(on_a_fresh_thread).join().unwrap();
}
