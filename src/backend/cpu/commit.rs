//! Writing a variable in place on the CPU.
//!
//! Safe Rust writes only through the last handle to a value, and a run's own is never that: the variable keeps one, in
//! case the run fails or is dropped. So the write waits until the run has succeeded and let go of its inputs.

use std::sync::Arc;

use crate::backend::Commit;
use crate::data::{Contents, Spec, Value};
use crate::graph::{Operation, OwningNode, Values, on_this_thread};
use crate::panics::catch_panic;

/// The write that `operation` makes to its first operand, given its `others`.
pub(super) fn defer(operation: Arc<dyn Operation>, others: &[Value], inputs: Vec<Spec>, outputs: Vec<Spec>) -> Commit {
    let mut operands = Values::from(others);
    Box::new(move |old| {
        let lease = old.sharing(*old.spec(), Contents::Host([].into_iter().collect()));
        operands.insert(0, old);
        let node = OwningNode { inputs: &mut operands, input_specs: &inputs, output_specs: &outputs };
        let results = on_this_thread(|| catch_panic(|| operation.consume_on_cpu(node)));
        let new = &results.expect("a commit does not panic").expect("its operands have been checked")[0];
        lease.sharing(*new.spec(), new.contents().clone())
    })
}
