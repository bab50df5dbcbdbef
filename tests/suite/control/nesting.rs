//! Deeply nested loops are planned in a time that follows their size, and never by the thread that polls.

use std::sync::Arc;
use std::thread::{self, ThreadId};

use futures::FutureExt;
use parking_lot::Mutex;
use sparsedag::custom::{Capacity, Column, CustomOp, Launcher, Operand};
use sparsedag::{Array, Bound, Cause, Graph, Input, Node, Output, Pass, Plan, Result, Shutdown};

use crate::support::{Rig, until};

on_every_backend!(
    nested_loops_are_lowered_few_times_and_off_the_polling_thread,
    a_run_that_is_being_lowered_is_waited_for
);

const DEPTH: usize = 6;

type List = Node<Array<u32>>;
type Lists = (List, List, List, List, List, List, List, List);

/// Notes the thread of each of its lowerings, and gives an empty array.
#[derive(Clone, Default)]
struct Witness(Arc<Mutex<Vec<ThreadId>>>);

// SAFETY: it launches no kernel, and its result's length stays zero.
#[allow(unsafe_code)]
unsafe impl CustomOp for Witness {
    fn name(&self) -> &str {
        "witness"
    }

    fn arity(&self) -> usize {
        1
    }

    fn results(&self, _: &[Capacity]) -> Result<Vec<Capacity>, Cause> {
        Ok(vec![Capacity::of::<u32>(1)])
    }

    fn launch(&self, node: &mut Launcher<'_>) {
        self.0.lock().push(thread::current().id());
        node.result();
    }

    fn run_on_cpu(&self, _: &[Column]) -> Result<Vec<Column>, Cause> {
        Ok(vec![Vec::<u32>::new().into()])
    }
}

/// Each level makes one pass, which shifts the lists along and doubles the one that comes round.
fn shift(graph: &mut Graph, lists: Lists, depth: usize, witness: &Witness) -> Result<Lists> {
    let shifted = graph.repeat(lists, 1, |body, lists: Lists| {
        let (a, b, c, d, e, f, g, mut h) = if depth > 1 { shift(body, lists, depth - 1, witness)? } else { lists };
        if depth == 1 {
            let nothing = body.custom(witness.clone(), &[Operand::array(h)])?.get::<u32>(0)?;
            h = body.concat(h, nothing)?;
        }
        Ok(Pass::new((b, c, d, e, f, g, h, body.concat(a, a)?)))
    });
    Ok(shifted?.state)
}

async fn nested(rig: &Rig, witness: &Witness) -> (Plan, Input<Array<u32>>, Output<Array<u32>>) {
    let mut graph = Graph::new();
    let input = graph.input::<Array<u32>>("list", Bound::array(100));
    let x = input.into();
    let last = shift(&mut graph, (x, x, x, x, x, x, x, x), DEPTH, witness).unwrap().7;
    let output = graph.output("last", last).unwrap();
    (rig.compile(&graph).await.unwrap(), input, output)
}

async fn nested_loops_are_lowered_few_times_and_off_the_polling_thread(rig: Rig) {
    let witness = Witness::default();
    let (plan, input, output) = nested(&rig, &witness).await;
    for len in 1..4 {
        let list = Array::new(vec![7; len]).unwrap();
        let outputs = plan.run().bind(input, &list).to_host().await.unwrap();
        assert_eq!(outputs.host(output).unwrap().as_slice(), vec![7; 2 * len]);
        // Each carried value is revised at most three times. The first count takes in compiling, at every level.
        let (threads, levels) = (std::mem::take(&mut *witness.0.lock()), if len == 1 { DEPTH + 2 } else { 1 });
        assert!((1..=levels * DEPTH * 8 * 3).contains(&threads.len()), "it was lowered {} times", threads.len());
        assert!(!threads.contains(&thread::current().id()));
    }
}

async fn a_run_that_is_being_lowered_is_waited_for(rig: Rig) {
    let (plan, input, output) = nested(&rig, &Witness::default()).await;
    let run = |len| plan.run().bind(input, &Array::new(vec![7; len]).unwrap()).submit();
    drop(run(1));
    until(&rig, |stats| stats.runs_cancelled + stats.runs_succeeded == 1).await;

    let running = run(2);
    rig.shutdown(Shutdown::Drain).await;
    assert_eq!(running.now_or_never().expect("the shutdown waited for it").unwrap().get(output).unwrap().len(), 4);
    assert_eq!(run(3).await.unwrap_err(), sparsedag::Error::ShutDown);
}
