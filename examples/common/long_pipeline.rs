//! The classic sparse merge, written by hand from the public primitives.

use sparsedag::{Binary, Coo, Entries, Graph, Node, Number, Result, Scan, Source};

/// `op` of two matrices, without the entries whose magnitude is at most `threshold`.
pub fn long_pipeline<T: Number>(
    graph: &mut Graph,
    a: impl Source<Data: Entries<Element = T>>,
    b: impl Source<Data: Entries<Element = T>>,
    op: Binary,
    threshold: f64,
) -> Result<Node<Coo<T>>> {
    // Both operands in one list, each entry tagged with its source.
    let (a_keys, b_keys) = (graph.keys(a)?, graph.keys(b)?);
    let (a_values, b_values) = (graph.values(a)?, graph.values(b)?);
    let keys = graph.concat(a_keys, b_keys)?;
    let (values, tags) = graph.concat_tagged(a_values, b_values)?;

    // Sort the keys once. The values and the tags follow on branches of their own.
    let places = graph.iota(values)?;
    let (keys, permutation) = graph.sort_pairs(keys, places)?;
    let values = graph.gather(values, permutation)?;
    let tags = graph.gather(tags, permutation)?;

    // One entry for each run of equal keys that the op keeps.
    let starts = match op {
        Binary::Mul | Binary::Div => graph.mark_intersections(keys, tags)?,
        _ => graph.mark_unique(keys)?,
    };
    let (positions, _) = graph.scan(starts, Scan::Exclusive)?;
    let (keys, values) = graph.merge_runs_at(keys, values, tags, positions, op)?;

    let nonzero = graph.mark_nonzero(values, threshold)?;
    let (positions, _) = graph.scan(nonzero, Scan::Exclusive)?;
    let keys = graph.compact_at(keys, nonzero, positions)?;
    let values = graph.compact_at(values, nonzero, positions)?;
    graph.coo(keys, values)
}
