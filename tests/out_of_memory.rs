//! The reader when memory runs out. This is a program of its own, since it replaces the allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr;

use sparsedag::Triplets;
use sparsedag::io::{EdgeOptions, Error, ErrorKind, Ids, Reader};

/// No buffer of a fixed size is this large.
const LARGE_BYTES: usize = 100_000;

thread_local! {
    /// How many more large blocks this thread may have.
    static RATION: Cell<usize> = const { Cell::new(usize::MAX) };
}

struct Rationed;

#[global_allocator]
static ALLOCATOR: Rationed = Rationed;

#[allow(unsafe_code)]
// SAFETY: it passes each call on to the system's allocator, or refuses it.
unsafe impl GlobalAlloc for Rationed {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() >= LARGE_BYTES && RATION.replace(RATION.get().saturating_sub(1)) == 0 {
            return ptr::null_mut();
        }
        // SAFETY: the caller's duties are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block came from there.
        unsafe { System.dealloc(block, layout) }
    }
}

fn check(text: &str, entries: usize) {
    check_reading(|| Reader::new().read(text.as_bytes()), entries);
}

/// Lets memory run out at each large block that `read` asks for, in turn.
fn check_reading(read: impl Fn() -> Result<Triplets<f64>, Error>, entries: usize) {
    let mut refusals = 0;
    for ration in 0.. {
        RATION.set(ration);
        let outcome = read();
        let enough = RATION.replace(usize::MAX) > 0;
        match outcome {
            Ok(matrix) => assert_eq!(matrix.len(), entries),
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::Io(std::io::ErrorKind::OutOfMemory), "{error}");
                assert!(error.to_string().contains("out of memory"), "{error}");
                refusals += 1;
            }
        }
        if enough {
            break;
        }
    }
    assert!(refusals > 0);
}

#[test]
fn many_entries() {
    check(&format!("%%MatrixMarket matrix array real general\n200 200\n{}", "0\n".repeat(40_000)), 40_000);
}

#[test]
fn symmetric_entries_in_both_triangles() {
    let above = String::from_iter((3..20_000).map(|col| format!("1 {col}\n")));
    check(&format!("%%MatrixMarket matrix coordinate pattern symmetric\n20000 20000 19998\n2 1\n{above}"), 39_996);
}

#[test]
fn a_long_line() {
    check(&format!("%%MatrixMarket matrix array real general\n{}\n1 1\n1\n", "%".repeat(1_000_000)), 1);
}

#[test]
fn an_edge_list_with_many_ids() {
    let text = String::from_iter((0..30_000).map(|id| format!("{id} {}\n", 7 * id)));
    let options = EdgeOptions::new().ids(Ids::Renumbered);
    check_reading(|| Reader::new().read_edges(text.as_bytes(), options).map(|edges| edges.matrix), 30_000);
}

#[test]
fn an_edge_list_with_many_names() {
    let text = String::from_iter((1..=30_000).map(|id| format!("v{id} v{}\n", 7 * id)));
    let options = EdgeOptions::new().ids(Ids::Renumbered);
    check_reading(|| Reader::new().read_edges(text.as_bytes(), options).map(|edges| edges.matrix), 30_000);
}

#[cfg(feature = "numpy")]
#[test]
fn a_scipy_matrix() {
    let matrix = sparsedag::Csr::new((1, 40_000), vec![0, 40_000], (0..40_000).collect(), vec![1f32; 40_000]).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    sparsedag::io::write_npz(&file, &matrix.as_host().unwrap()).unwrap();
    check_reading(|| Reader::new().read_npz_file(&file), 40_000);
}
