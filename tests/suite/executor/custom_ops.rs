//! Ops from outside the crate, well and badly behaved.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use sparsedag::custom::{Capacity, Column, CustomOp, Launch, Launcher, Operand};
use sparsedag::{Array, Backend, Bound, Cause, Error, Fault, Graph, Mode, Reduce};

use super::gate::shared_word;
use crate::examples::{example, outcome};
use crate::support::{Rig, assert_cause, assert_fault};

on_every_backend!(sees_scalars_and_lengths_from_the_device, reads_nothing_after_a_failure, is_checked_like_any_node);
on_the_gpu!(
    a_missing_kernel_fails_only_its_run,
    a_missing_kernel_loses_no_variable,
    gets_the_shared_memory_that_it_asks_for
);

/// `describe` makes `[len, *scalar]`, `shared_size` makes `[dynamic shared bytes]`, and `spy` copies a word.
const PTX: &str = "
.version 7.0
.target sm_80
.address_size 64
.visible .entry describe(.param .u32 count, .param .u64 len, .param .u64 scalar, .param .u64 out, .param .u64 out_len) {
    .reg .u64 %from, %to;
    .reg .u32 %word;
    ld.param.u64 %to, [out];
    ld.param.u64 %from, [len];
    ld.u32 %word, [%from];
    st.u32 [%to], %word;
    ld.param.u64 %from, [scalar];
    ld.u32 %word, [%from];
    st.u32 [%to+4], %word;
    ld.param.u64 %to, [out_len];
    ld.param.u32 %word, [count];
    st.u32 [%to], %word;
    ret;
}
.visible .entry shared_size(.param .u32 count, .param .u64 len, .param .u64 scalar, .param .u64 out, .param .u64 out_len) {
    .reg .u64 %to;
    .reg .u32 %word;
    ld.param.u64 %to, [out];
    mov.u32 %word, %dynamic_smem_size;
    st.u32 [%to], %word;
    ld.param.u64 %to, [out_len];
    st.u32 [%to], 1;
    ret;
}
.visible .entry spy(.param .u64 from, .param .u64 to) {
    .reg .u64 %address;
    .reg .u32 %word;
    ld.param.u64 %address, [from];
    ld.u32 %word, [%address];
    ld.param.u64 %address, [to];
    st.release.sys.u32 [%address], %word;
    ret;
}";

struct Describe {
    kernel: &'static str,
}

const DESCRIBE: Describe = Describe { kernel: "describe" };
/// More than a kernel may have without asking.
const SHARED_BYTES: u32 = 64 << 10;
const PANICS: u32 = 13;
const RETURNS_TOO_MUCH: u32 = 14;

// SAFETY: a kernel reads at most two words, and writes a result of at most two elements and its length.
#[allow(unsafe_code)]
unsafe impl CustomOp for Describe {
    fn name(&self) -> &str {
        "describe"
    }

    fn arity(&self) -> usize {
        2
    }

    fn results(&self, operands: &[Capacity]) -> Result<Vec<Capacity>, Cause> {
        operands[1].expect::<u32>().map(|()| vec![Capacity::of::<u32>(2)])
    }

    fn launch(&self, node: &mut Launcher<'_>) {
        let (array, scalar, result) = (node.operand(0), node.operand(1), node.result());
        node.launch(
            Launch::new(PTX.as_bytes(), self.kernel, 1, 1).shared_bytes(SHARED_BYTES as usize),
            &[2u32.into(), array.len, scalar.data, result.data, result.len],
        );
    }

    fn run_on_cpu(&self, operands: &[Column]) -> Result<Vec<Column>, Cause> {
        match operands[1].as_slice::<u32>()[0] {
            PANICS => panic!("unlucky"),
            RETURNS_TOO_MUCH => Ok(vec![vec![0u32; 3].into()]),
            scalar => Ok(vec![vec![operands[0].len() as u32, scalar].into()]),
        }
    }
}

async fn describe(rig: &Rig, op: Describe, scalar: u32) -> sparsedag::Result<Vec<u32>> {
    let mut sketch = rig.sketch();
    sketch.tries_more_room = false;
    let ((values, flags), scalar) = (sketch.pairs(&[(1., true), (2., false), (3f32, true)]), sketch.scalar(scalar));
    let kept = sketch.compact(values, flags)?;
    let described = sketch.custom(op, &[Operand::array(kept), Operand::scalar(scalar)])?.get(0)?;
    sketch.eval_array(described).await
}

async fn sees_scalars_and_lengths_from_the_device(rig: Rig) {
    assert_eq!(describe(&rig, DESCRIBE, 77).await.unwrap(), [2, 77]);
    assert_eq!(rig.stats().graph_launches, 2 * u64::from(rig.launches_graphs()));

    let mut sketch = rig.sketch();
    let terms = sketch.array(&[5u32, 6, 7]);
    let (_, total) = sketch.scan(terms, sparsedag::Scan::Inclusive).unwrap();
    let described = sketch.custom(DESCRIBE, &[Operand::array(terms), Operand::scalar(total)]).unwrap().get(0).unwrap();
    let (sums, _) = sketch.scan::<u32>(described, sparsedag::Scan::Inclusive).unwrap();
    assert_eq!(sketch.eval_array(sums).await.unwrap(), [3, 21]);
}

/// Tells the host how long its operand was, even in a run that fails.
struct Spy(&'static AtomicU32);

// SAFETY: the kernel reads its operand's length, and writes a word that is never freed.
#[allow(unsafe_code)]
unsafe impl CustomOp for Spy {
    fn name(&self) -> &str {
        "spy"
    }

    fn arity(&self) -> usize {
        1
    }

    fn results(&self, _: &[Capacity]) -> Result<Vec<Capacity>, Cause> {
        Ok(vec![Capacity::of::<u32>(0)])
    }

    fn launch(&self, node: &mut Launcher<'_>) {
        let (operand, seen) = (node.operand(0), self.0.as_ptr() as u64);
        node.result();
        node.launch(Launch::new(PTX.as_bytes(), "spy", 1, 1), &[operand.len, seen.into()]);
    }

    fn run_on_cpu(&self, operands: &[Column]) -> Result<Vec<Column>, Cause> {
        self.0.store(operands[0].len() as u32, SeqCst);
        Ok(vec![Vec::<u32>::new().into()])
    }
}

async fn reads_nothing_after_a_failure(rig: Rig) {
    const NOT_CALLED: u32 = 99;
    let seen = shared_word(rig.backend());
    let spy_on_gather = async |indices: [u32; 2]| {
        let mut sketch = rig.sketch();
        sketch.tries_more_room = false;
        let indices = sketch.array(&indices);
        let gathered = sketch.gather(indices, indices).unwrap();
        let spied = sketch.custom(Spy(seen), &[Operand::array(gathered)]).unwrap().get::<u32>(0).unwrap();
        seen.store(NOT_CALLED, SeqCst);
        sketch.eval(spied).await
    };
    spy_on_gather([0, 1]).await.unwrap();
    assert_eq!(seen.load(SeqCst), 2);
    assert_fault(spy_on_gather([0, 9]).await, "gather", Fault::OutOfRange, 1);
    assert_eq!(seen.load(SeqCst), if rig.backend() == Backend::Cpu { NOT_CALLED } else { 0 });
}

async fn is_checked_like_any_node(rig: Rig) {
    let mut sketch = rig.sketch();
    let (array, float, number) =
        (Operand::array(sketch.array(&[1u8])), Operand::scalar(sketch.scalar(1f32)), sketch.scalar(1u32));
    assert_cause(sketch.custom(DESCRIBE, &[array]), "describe#3", Cause::MissingPort(1));
    assert!(matches!(sketch.custom(DESCRIBE, &[array, float]).unwrap_err().cause(), Some(Cause::TypeMismatch { .. })));
    let results = sketch.custom(DESCRIBE, &[array, Operand::scalar(number)]).unwrap();
    assert_cause(results.get::<u32>(1), "describe#3", Cause::NoSuchOutputPort(1));
    assert!(matches!(results.get::<i32>(0).unwrap_err().cause(), Some(Cause::TypeMismatch { .. })));
}

async fn gets_the_shared_memory_that_it_asks_for(rig: Rig) {
    assert_eq!(describe(&rig, Describe { kernel: "shared_size" }, 1).await.unwrap(), [SHARED_BYTES]);
}

async fn a_missing_kernel_fails_only_its_run(rig: Rig) {
    let error = describe(&rig, Describe { kernel: "absent" }, 1).await.unwrap_err();
    assert_eq!(error, Error::Driver("the module has no kernel named absent".into()));
    assert_eq!(describe(&rig, DESCRIBE, 1).await.unwrap(), [2, 1]);
}

async fn a_missing_kernel_loses_no_variable(rig: Rig) {
    let mut graph = Graph::new();
    let slots = graph.input::<Array<u32>>("slots", Bound::array(3));
    let total = graph.eval(slots.sum()).unwrap();
    let results =
        graph.custom(Describe { kernel: "absent" }, &[Operand::array(slots), Operand::scalar(total)]).unwrap();
    let next = graph.scatter(slots, results.get::<u32>(0).unwrap(), 1, Reduce::Sum).unwrap();
    graph.update(slots, next).unwrap();

    let plan = rig.compile(&graph).await.unwrap();
    let variable = rig.variable(&Array::new(vec![0u32, 1, 0]).unwrap()).await.unwrap();
    assert!(matches!(plan.run().bind_variable(slots, &variable).await, Err(Error::Driver(_))));
    assert_eq!(variable.snapshot().await.unwrap().to_host().await.unwrap().as_slice(), [0, 1, 0]);
}

#[test]
fn a_panic_or_a_wrong_result_on_the_cpu_fails_only_its_run() {
    Rig::test(Backend::Cpu, Mode::Graph, |rig| async move {
        assert_cause(describe(&rig, DESCRIBE, PANICS).await, "describe", Cause::Panicked("unlucky".into()));
        assert!(
            describe(&rig, DESCRIBE, RETURNS_TOO_MUCH).await.unwrap_err().to_string().contains("not what it declared")
        );
        assert_eq!(describe(&rig, DESCRIBE, 1).await.unwrap(), [2, 1]);
    });
}

on_both_backends!(the_example_runs);

fn the_example_runs(backend: &str) {
    let printed = outcome(example("custom_op").args(["--backend", backend])).unwrap();
    assert!(printed.ends_with("limit 4: [(0, 0, 4.0), (0, 2, -4.0), (1, 1, 3.0)]\n"), "{printed}");
}
