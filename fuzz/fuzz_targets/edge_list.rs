//! Any bytes give a one-line error, or edges within the limits on which the three kinds of ids agree.

#![no_main]

use sparsedag::io::{EdgeOptions, Ids, Reader};
use sparsedag::{Host, Number, Triplets};

const MAX_ENTRIES: usize = 1000;

fn read<T: Number>(bytes: &[u8], options: EdgeOptions) -> Option<(Host<Triplets<T>>, Vec<u64>)> {
    let edges = Reader::new().max_bytes(1 << 20).max_entries(MAX_ENTRIES).read_edges(bytes, options);
    let edges = edges.inspect_err(|error| assert!(!error.to_string().contains(char::is_control))).ok()?;
    let matrix = edges.matrix.as_host().unwrap();
    let order = matrix.rows().iter().chain(matrix.cols()).max().map_or(0, |largest| largest + 1);
    assert!(matrix.len() <= MAX_ENTRIES && matrix.shape() == (order, order));
    if let Some(names) = edges.names {
        assert!(names.len() == order as usize && names.is_sorted_by(|a, b| a < b));
    }
    Some((matrix, edges.ids.unwrap_or_default()))
}

fn ends<T: Number>(matrix: &Host<Triplets<T>>, id_of: impl Fn(u32) -> u64) -> Vec<u64> {
    matrix.rows().iter().chain(matrix.cols()).map(|&index| id_of(index)).collect()
}

fn check<T: Number>(bytes: &[u8], options: EdgeOptions) {
    let renumbered = read::<T>(bytes, options.ids(Ids::Renumbered));
    for (ids, first) in [(Ids::FromZero, 0), (Ids::FromOne, 1)] {
        if let Some((matrix, _)) = read::<T>(bytes, options.ids(ids)) {
            let (renumbered, table) = renumbered.as_ref().expect("any ids can be renumbered");
            assert!(table.is_sorted_by(|a, b| a < b));
            assert_eq!(
                ends(&matrix, |index| u64::from(index) + first),
                ends(renumbered, |index| table[index as usize])
            );
        }
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check::<f32>(bytes, EdgeOptions::new());
    check::<i64>(bytes, EdgeOptions::new());
    check::<f32>(bytes, EdgeOptions::new().ignore_weights(true));
    check::<f32>(bytes, EdgeOptions::new().columns(3, 1).weight_column("w"));
    read::<f32>(bytes, EdgeOptions::new().ids(Ids::Named).header(true));
});
