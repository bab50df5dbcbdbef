//! Rows, induced subgraphs and sampled neighbourhoods.

use std::collections::HashSet;

use sparsedag::{Array, Bound, GatherOptions, Host, Replacement, Scalar, Triplets};

use super::model::Model;
use super::rmat20;
use crate::common::save::Folder;
use crate::common::workloads::{features, permutation};
use crate::resident::Resident;
use crate::session::{Session, csr, time};

const BATCHES: usize = 64;
const BATCH_LEN: usize = 1024;
const DRAWS: u32 = 10;
const WIDTH: usize = 64;

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Rows,
    Subgraph,
}

pub async fn run(session: &mut Session) {
    for (id, part, len) in [
        ("rows-rmat20", Part::Rows, 100_000),
        ("rows-rmat20-10", Part::Rows, 10),
        ("subgraph-rmat20", Part::Subgraph, 100_000),
        ("subgraph-rmat20-7e4", Part::Subgraph, 70_000),
    ] {
        if session.wants(id) {
            select(session, id, part, len).await;
        }
    }
    if session.wants("sample-rmat20") {
        sample(session, "sample-rmat20").await;
    }
}

async fn select(session: &mut Session, id: &str, part: Part, len: usize) {
    let work = rmat20(session);
    let mut vertices = Vec::from_iter(permutation(work.order as usize, 1)[..len].iter().map(|&vertex| vertex as u32));
    vertices.sort_unstable();
    let expected = Model::new(work.order, &work.matrix).select(&vertices, |col| match part {
        Part::Rows => Some(col),
        Part::Subgraph => vertices.binary_search(&col).ok().map(|place| place as u32),
    });
    session.save(id, &|folder: &mut Folder| {
        folder.array("vertices", &vertices)?;
        folder.matrix("selected", &expected, len as u32)
    });

    let mut graph = Resident::new(&session.executor);
    let (matrix, list) = (graph.matrix(&csr(work.order, &work.matrix)).await, graph.array(&vertices).await);
    let selected = match part {
        Part::Rows => graph.select_rows(matrix, list),
        Part::Subgraph => graph.subgraph(matrix, list),
    };
    let selected = graph.output("selected", selected.unwrap()).unwrap();
    let run = graph.runs().await;

    let found = run().to_host().await.unwrap().host(selected).unwrap();
    assert_eq!(found.shape(), (len as u32, if part == Part::Rows { work.order } else { len as u32 }));
    assert!(found.offsets() == expected.offsets(len as u32));
    assert!(found.indices() == expected.cols && found.values() == expected.values);
    println!("{id}: {} entries", expected.values.len());
    session.record(id, time(run).await);
}

async fn sample(session: &mut Session, id: &str) {
    let work = rmat20(session);
    let model = Model::new(work.order, &work.matrix);
    let shuffled = permutation(work.order as usize, 2).into_iter().map(|vertex| vertex as u32);
    let seeds = Vec::from_iter(shuffled.filter(|&vertex| model.row(vertex).len() > 0).take(BATCHES * BATCH_LEN));
    session.save(id, &|folder: &mut Folder| {
        folder.fact("batches", BATCHES as u64);
        folder.fact("draws", DRAWS.into());
        folder.fact("width", WIDTH as u64);
        folder.array("seeds", &seeds)
    });
    let mut batches = Vec::new();
    for batch in seeds.chunks(BATCH_LEN) {
        batches.push(session.executor.upload(&Array::new(batch.to_vec()).unwrap()).await.unwrap());
    }
    let [features] = features(work.order, WIDTH as u32);

    let mut graph = Resident::new(&session.executor);
    let edges = graph.matrix(&csr(work.order, &work.matrix)).await;
    let table = graph.dense(&features, WIDTH as u32).await;
    let batch = graph.input::<Array<u32>>("batch", Bound::array(BATCH_LEN));
    let seed = graph.input::<Scalar<u64>>("seed", Bound::SCALAR);
    let near = graph.sample_neighbours(edges, batch, DRAWS, Replacement::With, 2 * seed).unwrap();
    let (near, inner) = graph.renumber(near, batch).unwrap();
    let far = graph.sample_neighbours(edges, inner, DRAWS, Replacement::With, 2 * seed + 1).unwrap();
    let (far, outer) = graph.renumber(far, inner).unwrap();
    let gathered = graph.gather_nd(table, outer, 1, GatherOptions::new()).unwrap();
    let hidden = graph.spmm_mean(far, gathered).unwrap();
    let means = graph.spmm_mean(near, hidden).unwrap();
    let means = graph.output("means", means).unwrap();
    let timed = graph.runs_so_far().await;

    // A second plan also gives the draws, which the same seed makes the same.
    let (near, far) = (graph.output("near", near).unwrap(), graph.output("far", far).unwrap());
    let (inner, outer) = (graph.output("inner", inner).unwrap(), graph.output("outer", outer).unwrap());
    let inspected = graph.runs().await;
    let in_turn = |run: sparsedag::Run, turn: usize| {
        run.bind(batch, &batches[turn % BATCHES]).bind(seed, &Scalar::new(turn as u64))
    };

    let drawn = in_turn(inspected(), 0).to_host().await.unwrap();
    let (near, far) = (drawn.host(near).unwrap(), drawn.host(far).unwrap());
    let (inner, outer) = (drawn.host(inner).unwrap().into_vec(), drawn.host(outer).unwrap().into_vec());
    check_hop(&model, &near, &seeds[..BATCH_LEN], &inner);
    check_hop(&model, &far, &inner, &outer);
    let gathered = outer.iter().flat_map(|&vertex| &features[vertex as usize * WIDTH..][..WIDTH]);
    let expected = mean_layer(&near, &mean_layer(&far, &Vec::from_iter(gathered.map(|&feature| f64::from(feature)))));
    let found = in_turn(timed(), 0).to_host().await.unwrap().host(means).unwrap().into_vec();
    assert_eq!(found.len(), expected.len());
    assert!(found.iter().zip(expected).all(|(&found, expected)| (f64::from(found) - expected).abs() < 1e-5));
    println!("{id}: {} and {} vertices", inner.len(), outer.len());

    let mut turns = 1..;
    session.record(id, time(|| in_turn(timed(), turns.next().unwrap())).await);
}

/// Every vertex of `from` has all its draws, each a neighbour, and `met` lists those after `from`, as first seen.
fn check_hop(model: &Model<f32>, hop: &Host<Triplets<f32>>, from: &[u32], met: &[u32]) {
    assert!(hop.rows().iter().copied().eq((0..from.len() as u32 * DRAWS).map(|draw| draw / DRAWS)));
    let ends = Vec::from_iter(hop.cols().iter().map(|&place| met[place as usize]));
    for (&vertex, ends) in from.iter().zip(ends.chunks(DRAWS as usize)) {
        assert!(ends.iter().all(|&end| model.row(vertex).any(|(neighbour, _)| neighbour == end)));
    }
    let mut seen = HashSet::new();
    assert!(from.iter().chain(&ends).filter(|&&vertex| seen.insert(vertex)).eq(met));
}

fn mean_layer(hop: &Host<Triplets<f32>>, features: &[f64]) -> Vec<f64> {
    let mean = |ends: &[u32], col| {
        ends.iter().map(|&end| features[end as usize * WIDTH + col]).sum::<f64>() / f64::from(DRAWS)
    };
    hop.cols().chunks(DRAWS as usize).flat_map(|ends| (0..WIDTH).map(move |col| mean(ends, col))).collect()
}
