//! Compile once, run many times.

use sparsedag::{Array, Backend, Bound, Coo, Fault, Graph, Reduce, Scalar, Triplets};

use crate::support::{Rig, assert_fault, assert_same, coo, entries, model, rng, triplets};

on_every_backend!(
    one_plan_serves_every_length_with_one_launch_a_run,
    one_plan_serves_every_shape,
    a_result_takes_at_most_a_quarter_more_in_a_roomy_plan,
    a_result_fed_back_keeps_memory_flat,
    a_value_that_two_streams_read_lasts_for_both,
    the_earliest_failure_is_reported_and_the_next_run_succeeds,
    inputs_can_be_outputs,
    shrinking_a_mostly_empty_result_gives_its_room_back,
    host_outputs_reuse_the_callers_vectors,
    a_plan_reports_its_bytes_whatever_the_budget,
    sorting_takes_about_twice_the_input_as_scratch,
    a_wide_and_long_graph,
);

async fn one_plan_serves_every_length_with_one_launch_a_run(rig: Rig) {
    let mut graph = Graph::new();
    let input = graph.input("entries", Bound::new((7, 1), 100_000));
    let sums = graph.coalesce(input, Reduce::Sum).unwrap();
    let output = graph.output("sums", sums).unwrap();
    let plan = rig.compile(&graph).await.unwrap();

    for len in [100_000, 0, 1, 3073, 20_000, 100_000] {
        let data = Triplets::from_entries((7, 1), (0..len).map(|i| (i % 7, 0, 1f32))).unwrap();
        let result = plan.run().bind(input, &data).await.unwrap().get(output).unwrap();
        let expected = (0..len.min(7)).map(|row| (row, 0, (len - row).div_ceil(7) as f32));
        assert_eq!(entries(&result).await, Vec::from_iter(expected));
    }
    let (stats, graphs) = (rig.stats(), u64::from(rig.launches_graphs()));
    assert_eq!((stats.instantiations, stats.graph_launches, stats.runs_succeeded), (graphs, 6 * graphs, 6));
    assert_eq!(stats.kernel_launches > 0, rig.backend() == Backend::Cuda && graphs == 0);
}

async fn a_result_takes_at_most_a_quarter_more_in_a_roomy_plan(rig: Rig) {
    let held_by = async |len: u32, bound: u32| {
        let (executor, mut graph) = (rig.builder.clone().build().unwrap(), Graph::new());
        let input = graph.input("values", Bound::array(bound as usize));
        let both = graph.concat(input, input).unwrap();
        let (output, data) = (graph.output("both", both).unwrap(), Array::new(Vec::from_iter(0..len)).unwrap());
        let result = executor.compile(&graph).await.unwrap().run().bind(input, &data).await.unwrap().get(output);
        executor.trim().await;
        let bytes = executor.stats().device_bytes;
        assert_eq!(result.unwrap().len(), 2 * len as usize);
        bytes
    };
    for len in [1025, 4097, 9217, 33_000, 73_729, 131_073] {
        let (exact, roomy) = (held_by(len, len).await, held_by(len, 10_000_000).await);
        assert!(exact >= 8 * len as usize && roomy <= exact + exact / 4, "{len}: {exact} and {roomy}");
    }
}

async fn one_plan_serves_every_shape(rig: Rig) {
    let mut graph = Graph::new();
    let [a, b] = ["a", "b"].map(|name| graph.input(name, Bound::new((u32::MAX, u32::MAX), 50_000)));
    let difference = graph.sub(a, b).unwrap();
    let output = graph.output("difference", difference).unwrap();
    let (plan, rng) = (rig.compile(&graph).await.unwrap(), &mut rng(1));

    for (shape, len) in
        [((2, 2), 10), ((u32::MAX, 9), 20_000), ((300, 200), 50_000), ((1, 1), 14_000), ((70_000, 70_000), 900)]
    {
        let [x, y] = [len, len / 2].map(|len| model::random_triplets::<f64>(rng, shape, len));
        let result =
            plan.run().bind(a, &triplets(shape, &x)).bind(b, &triplets(shape, &y)).await.unwrap().get(output).unwrap();
        assert_eq!(result.shape(), shape);
        assert_same(&entries(&result).await, &model::elementwise(sparsedag::Binary::Sub, &x, &y), shape);
    }
    assert_eq!(rig.stats().instantiations, u64::from(rig.launches_graphs()));
}

async fn a_result_fed_back_keeps_memory_flat(rig: Rig) {
    let mut matrix = coo((3, 3), &[(0, 1, 1f32), (2, 0, 3.)]);
    let mut bytes = Vec::new();
    for _ in 0..20 {
        matrix = rig.add(&matrix, &matrix).await.unwrap();
        bytes.push(rig.stats().device_bytes);
    }
    assert_eq!(entries(&matrix).await, [(0, 1, 1_048_576.), (2, 0, 3_145_728.)]);
    assert!(bytes.iter().all(|&now| now == bytes[0] && now > 0), "{bytes:?}");
    drop(matrix);
    rig.trim().await;
    assert_eq!((rig.stats().device_bytes, rig.stats().cached_device_bytes, rig.stats().pinned_bytes), (0, 0, 0));
}

async fn a_value_that_two_streams_read_lasts_for_both(rig: Rig) {
    let mut sketch = rig.sketch();
    let a = sketch.sorted(&coo((2, 2), &[(0, 0, 5f32), (1, 1, 2.)]));
    let b = sketch.sorted(&coo((2, 2), &[(0, 1, 3f32), (1, 1, 7.)]));
    let x = sketch.add(a, b).unwrap();
    // Prunes that drop nothing hold the product back, and give the other stream buffers to place meanwhile.
    let mut pass_through =
        |from, times: u8| (0..times).fold(from, |from, i| sketch.prune(from, -f64::from(i)).unwrap());
    let late = pass_through(x, 6);
    let (square, double) = (sketch.mul(late, x).unwrap(), sketch.add(x, x).unwrap());
    let double = (0..3).fold(double, |from, _| sketch.prune(from, 0.0).unwrap());
    let sum = sketch.add(double, square).unwrap();
    let output = sketch.output("sum", sum).unwrap();
    let plan = rig.compile(&sketch).await.unwrap();
    assert_eq!(plan.summary().streams, 2);

    for _ in 0..1000 {
        let result = sketch.bind_all(plan.run()).to_host().await.unwrap().host(output).unwrap();
        assert!(result.entries().eq([(0, 0, 35.), (0, 1, 15.), (1, 1, 99.)]));
    }
}

async fn the_earliest_failure_is_reported_and_the_next_run_succeeds(rig: Rig) {
    let mut graph = Graph::new();
    let [slow, quick] = ["slow", "quick"].map(|name| graph.input(name, Bound::new((9, 9), 60_000)));
    let [first, second] = [slow, quick].map(|input| graph.coalesce(input, Reduce::Sum).unwrap());
    let sum = graph.add(first, second).unwrap();
    let output = graph.output("sum", sum).unwrap();
    let plan = rig.compile(&graph).await.unwrap();
    let ones = |len: u32, last_row: u32| {
        Triplets::from_entries((9, 9), (0..len).map(|i| (if i + 1 == len { last_row } else { 0 }, 0, 1f32))).unwrap()
    };

    for _ in 0..5 {
        let run = |slow_row, quick_row| plan.run().bind(slow, &ones(60_000, slow_row)).bind(quick, &ones(1, quick_row));
        assert_fault(run(9, 9).await, "coalesce#2", Fault::OutOfRange, 59_999);
        assert_fault(run(0, 9).await, "coalesce#3", Fault::OutOfRange, 0);
        assert_eq!(entries(&run(0, 0).await.unwrap().get(output).unwrap()).await, [(0, 0, 60_001.)]);
    }
    assert_eq!((rig.stats().runs_failed, rig.stats().instantiations), (10, u64::from(rig.launches_graphs())));
}

async fn shrinking_a_mostly_empty_result_gives_its_room_back(rig: Rig) {
    let held = || rig.stats().device_bytes - rig.stats().idle_workspace_bytes;
    let repeats = Triplets::from_entries((3, 1), (0..90_000).map(|i| (i % 3, 0, 1f64))).unwrap();
    let mut sums = rig.coalesce(&repeats, Reduce::Sum).await.unwrap();
    assert!(held() > 90_000 * 16 || rig.backend() == Backend::Cpu);
    sums = rig.shrink(&sums).await.unwrap();
    assert!(held() <= 1024);
    assert_eq!(entries(&sums).await, [(0, 0, 30_000.), (1, 0, 30_000.), (2, 0, 30_000.)]);

    let csr = rig.shrink(&rig.to_csr(&sums).await.unwrap()).await.unwrap();
    assert_eq!(csr.to_host().await.unwrap().offsets(), [0, 1, 2, 3]);
    assert_eq!(rig.shrink(&Scalar::new(7u8)).await.unwrap().to_host().await.unwrap().get(), 7);
}

async fn inputs_can_be_outputs(rig: Rig) {
    let mut sketch = rig.sketch();
    let (matrix, scalar) = (sketch.sorted(&coo((2, 2), &[(1, 0, 4i64)])), sketch.scalar(2.5f64));
    let values = sketch.values(matrix).unwrap();
    let (matrix, values) = (sketch.output("matrix", matrix).unwrap(), sketch.output("values", values).unwrap());
    let scalar = sketch.output("scalar", scalar).unwrap();
    let outputs = sketch.bind_all(rig.compile(&sketch).await.unwrap().run()).await.unwrap();
    assert_eq!(entries(&outputs.get(matrix).unwrap()).await, [(1, 0, 4)]);
    assert_eq!(outputs.get(values).unwrap().to_host().await.unwrap().as_slice(), [4]);
    assert_eq!(outputs.get(scalar).unwrap().to_host().await.unwrap().get(), 2.5);

    assert_eq!(rig.upload(&Scalar::new(7u8)).await.unwrap().to_host().await.unwrap().get(), 7);
    let numbers = Vec::from_iter(0..5_000_001u32);
    let round_trip = rig.upload(&Array::new(numbers.clone()).unwrap()).await.unwrap().to_host().await.unwrap();
    assert!(round_trip.as_slice() == numbers);
}

async fn host_outputs_reuse_the_callers_vectors(rig: Rig) {
    for len in [100, 200_000] {
        let mut sketch = rig.sketch();
        let input = sketch.array(&vec![0u8; len]);
        let numbers = sketch.iota(input).unwrap();
        let output = sketch.output("numbers", numbers).unwrap();
        let plan = rig.compile(&sketch).await.unwrap();

        let spare = Array::new(vec![9u32; len + 5]).unwrap().as_host().unwrap();
        let address = spare.as_slice().as_ptr();
        let run = |spare| sketch.bind_all(plan.run()).to_host_reusing(output, spare);
        let shared = run(spare.clone()).await.unwrap().host(output).unwrap();
        assert!(spare.as_slice().iter().all(|&element| element == 9));
        let reused = run(spare).await.unwrap().host(output).unwrap();
        assert!(reused.as_slice().iter().copied().eq(0..len as u32) && reused.as_slice() == shared.as_slice());
        assert_eq!(reused.as_slice().as_ptr() == address, rig.backend() == Backend::Cuda);
    }
}

async fn a_plan_reports_its_bytes_whatever_the_budget(rig: Rig) {
    const LEN: usize = 10_000_000;
    fn add<M: sparsedag::Entries<Element = f32>>() -> Graph {
        let mut graph = Graph::new();
        let [a, b] = ["a", "b"].map(|name| graph.input::<M>(name, Bound::new((625_000, 625_000), LEN)));
        let sum = graph.add(a, b).unwrap();
        graph.output("sum", sum).unwrap();
        graph
    }
    let input_bytes = 2 * 12 * LEN;
    let sorted = rig.compile(&add::<Coo<f32>>()).await.unwrap().summary();
    assert!(sorted.workspace_bytes <= input_bytes / 100 && sorted.bytes >= input_bytes, "{sorted:?}");
    let unsorted = rig.compile(&add::<Triplets<f32>>()).await.unwrap().summary();
    assert!(unsorted.workspace_bytes <= input_bytes * 21 / 10, "{unsorted:?}");
    assert_eq!(rig.stats().device_bytes, 0);

    let small = rig.builder.clone().max_device_bytes(input_bytes).build().unwrap();
    assert_eq!(small.compile(&add::<Coo<f32>>()).await.unwrap().summary(), sorted);
}

async fn sorting_takes_about_twice_the_input_as_scratch(rig: Rig) {
    let cases = [20_000, 1_000_000, 1_500_000, 50_000_000]
        .map(|len| [1000, 60_000, 3_000_000, u32::MAX].map(|order| (len, order)));
    for (len, order) in cases.into_iter().flatten() {
        let mut graph = Graph::new();
        let [a, b] = ["a", "b"].map(|name| graph.input::<Triplets<f32>>(name, Bound::new((order, order), len)));
        let sum = crate::pipeline::by_hand::long_pipeline(&mut graph, a, b, sparsedag::Binary::Add, 0.0).unwrap();
        graph.output("sum", sum).unwrap();
        let summary = rig.compile(&graph).await.unwrap().summary();
        let input_bytes = 2 * 12 * len;
        assert!(
            summary.workspace_bytes <= 2 * input_bytes + (input_bytes / 10).max(3 << 20),
            "{len} in {order}: {summary:?}"
        );
    }
}

async fn a_wide_and_long_graph(rig: Rig) {
    let mut sketch = rig.sketch();
    let mut layer =
        Vec::from_iter((0..64).map(|i| sketch.unsorted(&triplets((8, 8), &[(i / 8, i % 8, 1i32), (0, 0, 1)]))))
            .into_iter()
            .map(|input| sketch.coalesce(input, Reduce::Sum).unwrap())
            .collect::<Vec<_>>();
    while layer.len() > 1 {
        layer = layer.chunks(2).map(|pair| sketch.add(pair[0], pair[1]).unwrap()).collect();
    }
    let expected = Vec::from_iter((0..64).map(|i| (i / 8, i % 8, if i == 0 { 65 } else { 1 })));
    assert_eq!(sketch.eval_entries(layer[0]).await.unwrap(), expected);
}
