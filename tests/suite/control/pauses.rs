//! A run that pauses gives what it would have given in one go.

use std::sync::atomic::Ordering::SeqCst;

use sparsedag::custom::{Capacity, Column, CustomOp, Launch, Launcher, Operand};
use sparsedag::{Array, Cause, Fault, Graph, Node, Pass, Running};

use crate::executor::gate::shared_word;
use crate::support::endless::Counter;
use crate::support::{Rig, assert_fault, is_brief};

on_every_backend!(
    a_users_kernels_run_once_however_often_the_run_pauses,
    the_first_failure_is_reported_across_pauses,
    a_reservation_is_outgrown_after_a_pause,
    a_profile_covers_a_loop_among_others,
);

/// Keeps some run of the executor waiting at all times, so that its loops pause whenever they may.
pub async fn crowd(rig: &Rig) -> Vec<Running> {
    Counter::new(rig).await.endless(5)
}

/// An even number that makes a loop outlast a time slice.
pub fn slow_passes(rig: &Rig) -> u32 {
    match rig.backend() {
        _ if is_brief() => 10,
        sparsedag::Backend::Cpu if !cfg!(debug_assertions) => 20_000,
        _ if rig.launches_graphs() => 3000,
        _ => 400,
    }
}

fn add_slowly(graph: &mut Graph, x: Node<Array<u32>>, passes: u32) -> Node<Array<u32>> {
    graph.repeat(x, passes, |_, x| Ok(Pass::new(x + 1))).unwrap().state
}

/// Counts its launches, and copies its operand's one element.
const PTX: &str = "
.version 7.0
.target sm_80
.address_size 64
.visible .entry tally(.param .u64 counter, .param .u64 from, .param .u64 to) {
    .reg .u64 %counter, %from, %to;
    .reg .u32 %word;
    ld.param.u64 %counter, [counter];
    ld.param.u64 %from, [from];
    ld.param.u64 %to, [to];
    ld.volatile.u32 %word, [%counter];
    add.u32 %word, %word, 1;
    st.volatile.u32 [%counter], %word;
    ld.u32 %word, [%from];
    st.u32 [%to], %word;
    ret;
}";

struct Tally(&'static std::sync::atomic::AtomicU32);

// SAFETY: the counter is never freed, and the operand and the result each have room for an element.
#[allow(unsafe_code)]
unsafe impl CustomOp for Tally {
    fn name(&self) -> &str {
        "tally"
    }

    fn arity(&self) -> usize {
        1
    }

    fn results(&self, operands: &[Capacity]) -> Result<Vec<Capacity>, Cause> {
        assert_eq!(operands, [Capacity::of::<u32>(1)]);
        Ok(operands.to_vec())
    }

    fn launch(&self, node: &mut Launcher<'_>) {
        let (from, to) = (node.operand(0), node.result_as_long_as(0));
        node.launch(Launch::new(PTX.as_bytes(), "tally", 1, 1), &[(self.0.as_ptr() as u64).into(), from.data, to.data]);
    }

    fn run_on_cpu(&self, operands: &[Column]) -> Result<Vec<Column>, Cause> {
        self.0.fetch_add(1, SeqCst);
        Ok(operands.to_vec())
    }
}

async fn a_users_kernels_run_once_however_often_the_run_pauses(rig: Rig) {
    let (mut graph, passes) = (Graph::new(), slow_passes(&rig));
    let counters = [(); 5].map(|()| shared_word(rig.backend()));
    counters.iter().for_each(|counter| counter.store(0, SeqCst));
    let tally = |graph: &mut Graph, counter: usize, x: Node<Array<u32>>| {
        graph.custom(Tally(counters[counter]), &[Operand::array(x)]).unwrap().get::<u32>(0).unwrap()
    };
    let zero = graph.fill::<Array<u32>>(&[1], 0).unwrap();
    let (start, beside) = (tally(&mut graph, 0, zero), tally(&mut graph, 1, zero));
    let looped = graph.repeat(start, 3, |body, x| {
        let x = tally(body, 2, x);
        let x = add_slowly(body, x, passes);
        Ok(Pass::new(tally(body, 3, x)))
    });
    let end = tally(&mut graph, 4, looped.unwrap().state);
    let [end, beside] = [("end", end), ("beside", beside)].map(|(name, x)| graph.output(name, x).unwrap());

    let (plan, _crowd) = (rig.compile(&graph).await.unwrap(), crowd(&rig).await);
    for runs in 1..=2 {
        let outputs = plan.run().to_host().await.unwrap();
        assert_eq!([end, beside].map(|output| outputs.host(output).unwrap().into_vec()), [[3 * passes], [0]]);
        assert_eq!(counters.map(|counter| counter.load(SeqCst)), [1, 1, 3, 3, 1].map(|launches| launches * runs));
    }
}

async fn the_first_failure_is_reported_across_pauses(rig: Rig) {
    let (passes, _crowd) = (slow_passes(&rig), crowd(&rig).await);
    let mut sketch = rig.sketch();
    let x = sketch.array(&[0u32, 1]);
    let failing = sketch.repeat(x, passes + 9, |body, x: Node<Array<u32>>| {
        let quotient = body.eval(1 / (passes - x))?;
        Ok(Pass::new(x + 1 + 0 * body.named("in the loop", quotient)?))
    });
    sketch.deliver(failing.unwrap().state);
    // This fails long before the loop does, and comes after it among the nodes.
    sketch.deliver(1 / x);
    let outcome = sketch.run().await;
    assert_eq!(outcome.as_ref().unwrap_err().pass(), Some(passes - 1));
    assert_fault(outcome, "in the loop", Fault::DivisionByZero, 1);
}

async fn a_reservation_is_outgrown_after_a_pause(rig: Rig) {
    let (passes, _crowd) = (slow_passes(&rig), crowd(&rig).await);
    let mut sketch = rig.sketch();
    let (one, list) = (sketch.array(&[0u32]), sketch.array(&[7u32; 3000]));
    let grown = sketch.repeat((one, list), 2, |body, (x, list): (_, Node<Array<u32>>)| {
        let x = add_slowly(body, x, passes);
        let more = body.eval(list + x.at(0))?;
        Ok(Pass::new((x, body.concat(list, more)?)))
    });
    let expected = [0, 1, 2, 3].map(|times| [7 + times * passes; 3000]).concat();
    assert_eq!(sketch.eval_array(grown.unwrap().state.1).await.unwrap(), expected);
    assert!(rig.stats().reruns > 0);
}

async fn a_profile_covers_a_loop_among_others(rig: Rig) {
    let (counter, _crowd) = (Counter::new(&rig).await, crowd(&rig).await);
    let outputs = counter.run(2, slow_passes(&rig)).profiled().await.unwrap();
    assert_eq!(counter.count(&outputs), 2 * slow_passes(&rig));
    assert!(!outputs.profile().unwrap().spans().is_empty());
}
