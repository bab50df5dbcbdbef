//! Loop-invariant code motion: moves what does not depend on the pass into a preheader, which runs once.
//!
//! Unoptimised plans do this too. The preheader runs only if the first pass would, so it causes no new failures.

use rustc_hash::FxHashMap;

use crate::plan::flat::{FlatGraph, FlatNode, FlatOutput, Wire};
use crate::plan::fusions::is_free_to_repeat;
use crate::plan::rewrite::mark_live;

impl FlatGraph {
    /// Splits this body into the preheader and the rest. Both have the body's inputs, and the rest has one more input
    /// for each output of the preheader.
    pub fn split_invariant(mut self) -> (Self, Self) {
        mark_live(&mut self);
        let order = self.in_order();
        let carried = self.outputs.len() - 1;
        let mut stays = vec![false; self.nodes.len()];
        for &index in &order {
            let node = &self.nodes[index];
            // A user's kernel may have side effects, so it stays in the loop.
            let is_movable = node.operation.as_ref().map_or(node.is_input(), |operation| operation.is_built_in());
            stays[index] = index < carried || !is_movable || node.operands.iter().any(|wire| stays[wire.node]);
        }
        let keep_if_free = |wire: &Wire, stays: &mut [bool]| stays[wire.node] |= is_free_to_repeat(&self, wire.node);
        self.outputs.iter().for_each(|output| keep_if_free(&output.wire, &mut stays));
        for &index in order.iter().rev() {
            if stays[index] {
                self.nodes[index].operands.iter().for_each(|wire| keep_if_free(wire, &mut stays));
            }
        }

        let mut once = Self { outputs: Vec::new(), ..self.clone() };
        let mut parameters = FxHashMap::default();
        let mut passed_on = |wire: Wire, body: &mut Self| {
            if stays[wire.node] || body.nodes[wire.node].is_input() {
                return wire;
            }
            *parameters.entry(wire).or_insert_with(|| {
                let parameter = FlatNode::parameter(body.nodes[wire.node].origin.label.clone(), body.spec(wire));
                once.outputs.push(FlatOutput { origin: parameter.origin.clone(), wire, on_host: false, updates: None });
                body.push(parameter)[0]
            })
        };
        for index in order.into_iter().filter(|&index| stays[index]) {
            let operands = self.nodes[index].operands.clone();
            self.nodes[index].operands = operands.into_iter().map(|wire| passed_on(wire, &mut self)).collect();
        }
        for output in 0..self.outputs.len() {
            self.outputs[output].wire = passed_on(self.outputs[output].wire, &mut self);
        }
        mark_live(&mut once);
        mark_live(&mut self);
        (once, self)
    }
}
