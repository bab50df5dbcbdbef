//! Buffers that pass to and from an application's own cudarc code.

use std::sync::Arc;

use futures::executor::block_on;
use sparsedag::cudarc::driver::{CudaContext, CudaSlice, CudaStream, DevicePtr, result};
use sparsedag::{Array, Bound, Csr, Dense, Error, Executor, Fault, Graph, Triplets};

use crate::support::{Rig, assert_fault, coo, entries, triplets, until};

on_every_backend!(
    matrices_come_apart_and_together_without_a_copy,
    sorted_checks_what_a_coo_promises,
    a_csr_of_arrays_is_checked_where_they_are
);
on_the_gpu!(
    large_buffers_are_ordered_against_the_callers_stream,
    buffers_of_another_context_are_refused,
    the_per_thread_stream_is_refused_with_the_remedy,
    the_callers_thread_keeps_its_context,
    a_chosen_gpu_adopts_an_empty_buffer,
    a_pointers_owner_outlives_the_runs_that_read_it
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

async fn a_csr_of_arrays_is_checked_where_they_are(rig: Rig) {
    let checked = async |offsets: &[u32], cols: &[u32]| {
        let [offsets, cols] = [offsets, cols].map(|numbers| rig.upload(&Array::new(numbers.to_vec()).unwrap()));
        let (offsets, cols) = (offsets.await.unwrap(), cols.await.unwrap());
        let matrix = rig.csr((3, 4), &offsets, &cols, &cols).await?;
        assert_eq!(matrix.arrays().1.device_ptr(), cols.device_ptr());
        matrix.to_host().await
    };
    for (offsets, cols) in [
        ([0, 2, 2, 4], vec![1, 3, 3, 0]),
        ([0, 2, 2, 4], vec![1, 3, 0, 3]),
        ([0, 1, 2, 3], vec![2; 3]),
        ([0; 4], vec![]),
    ] {
        let expected = Csr::new((3, 4), offsets.into(), cols.clone(), cols.clone());
        match (checked(&offsets, &cols).await, expected) {
            (Ok(found), Ok(expected)) => assert!(found.entries().eq(expected.as_host().unwrap().entries())),
            (found, expected) => assert_eq!(found.unwrap_err().cause(), expected.unwrap_err().cause()),
        }
    }
    assert_fault(checked(&[0, 2, 2, 3], &[0, 1, 4]).await, "from_arrays", Fault::OutOfRange, 2);
    assert_fault(checked(&[0, 1, 3, 3], &[1, 1, 1]).await, "from_arrays", Fault::Duplicate, 2);
    for (offsets, at) in [([1, 1, 2, 3], 0), ([0, u32::MAX, 2, 3], 2), ([0, 1, 2, 2], 3), ([0, 1, 2, 4], 3)] {
        assert_fault(checked(&offsets, &[9, 1, 2]).await, "from_arrays", Fault::BadOffset, at);
    }
    assert_eq!(checked(&[], &[]).await.unwrap_err().to_string(), "`offsets` has length 0, but should have 4");
}

#[allow(unsafe_code)]
async fn a_pointers_owner_outlives_the_runs_that_read_it(rig: Rig) {
    let stream = CudaContext::new(0).unwrap().new_stream().unwrap();
    let tensor = Arc::new(stream.clone_htod(&Vec::from_iter(0..10u32)).unwrap());
    let (start, alive) = (tensor.device_ptr(&stream).0, Arc::downgrade(&tensor));
    // SAFETY: both lie within the buffer, which nothing writes again.
    let [skewed, tail] =
        [1, 4].map(|skip| unsafe { rig.adopt_ptr::<u32, _>(start + 4 * skip, 6, tensor.clone(), &stream) });
    drop(tensor);
    assert!(skewed.await.unwrap_err().to_string().contains("not aligned to 16 bytes"));
    let tail = tail.await.unwrap();
    assert_eq!(tail.device_ptr(), Some(start + 16));

    let mut graph = Graph::new();
    let x = graph.input::<Dense<u32>>("x", Bound::dense(&[2, 3]).unwrap());
    let counted = graph.repeat(0u32, 2000, |_, total| Ok(sparsedag::Pass::new(total + x.max()))).unwrap();
    let total = graph.host_output("total", counted.state).unwrap();
    let plan = rig.compile(&graph).await.unwrap();
    let run = plan.run().bind(x, &Dense::from(tail).reshaped(&[2, 3]).unwrap()).submit();
    assert!(alive.strong_count() > 0 || rig.stats().runs_succeeded == 1);
    assert_eq!(run.await.unwrap().scalar(total).unwrap(), 18_000);
    until(&rig, |_| alive.strong_count() == 0).await;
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

#[allow(unsafe_code)]
async fn the_per_thread_stream_is_refused_with_the_remedy(rig: Rig) {
    let context = CudaContext::new(0).unwrap();
    let (per_thread, ordinary) = (context.per_thread_stream(), context.default_stream());
    let buffer = |stream: &Arc<CudaStream>| {
        let buffer = stream.alloc_zeros::<u32>(4).unwrap();
        stream.synchronize().unwrap();
        buffer
    };
    let owner = buffer(&ordinary);
    let address = owner.device_ptr(&ordinary).0;
    let refusals = [
        rig.adopt(buffer(&ordinary), &per_thread).await.unwrap_err(),
        rig.adopt(buffer(&per_thread), &ordinary).await.unwrap_err(),
        // SAFETY: the owner holds these elements, and nothing writes them.
        unsafe { rig.adopt_ptr::<u32, _>(address, 4, owner, &per_thread) }.await.unwrap_err(),
        rig.upload(&Array::new(vec![1u32]).unwrap()).await.unwrap().lend(&per_thread).unwrap_err(),
    ];
    per_thread.synchronize().unwrap();
    assert!(refusals.iter().all(|refusal| refusal.to_string().contains("new_cuda_with_stream")), "{refusals:?}");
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
