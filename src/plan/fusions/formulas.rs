//! Joins neighbouring formulas into one kernel, in one pass over the nodes.
//!
//! A group of formulas stays open, and so can take more, until a node outside it needs one of its results. It then gets
//! its place in the order. Formulas cannot fail apart from their checks, and a group with checks is placed before any
//! other node that could fail, so errors keep their order.

use std::sync::Arc;

use petgraph::unionfind::UnionFind;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::products;
use crate::data::{DType, Kind};
use crate::error::Result;
use crate::graph::Operation;
use crate::ops::{Axis, Binding, Draft, Extent, Formula, FusedGemm, Gemm};
use crate::plan::flat::{FlatGraph, Wire};
use crate::plan::rewrite::mark_live;

/// These two keep the time that joining takes in proportion to the graph.
const MOST_OPEN_GROUPS: usize = 16;
const MOST_MEMBERS: usize = 200;

struct Group {
    /// Each node with its place in the order, by which they are sorted.
    members: Vec<(usize, usize)>,
    formula: Formula,
    operands: Vec<Wire>,
    /// The members' wires that the formula's results stand for.
    results: Vec<Wire>,
}

/// A value that a member of a group makes.
struct Made {
    wire: Wire,
    term: usize,
    /// Those outside the group.
    readers: usize,
}

struct Joiner<'a> {
    flat: &'a mut FlatGraph,
    order: Vec<usize>,
    open: Vec<Group>,
    readers: FxHashMap<Wire, usize>,
    replaced: FxHashMap<Wire, Wire>,
    /// An extent node that each array is known to match.
    extent_of: FxHashMap<Wire, usize>,
    /// The extent nodes that earlier ones have shown to be equal. The latest of each class depends on all the others.
    classes: UnionFind<usize>,
    latest: Vec<usize>,
    /// For each `Extent::Lines` that is kept: the dense array's extent node, the axis, and its own node.
    lines: Vec<(usize, Axis, usize)>,
    /// The formulas whose elements go only into a reduction of lines, with its axis.
    reduced_along: FxHashMap<usize, Axis>,
}

/// Returns the nodes that are left, in the order of their failures. `is_pass` says that the graph is a loop's body.
pub(in crate::plan) fn join_formulas(flat: &mut FlatGraph, is_pass: bool) -> Result<Vec<usize>> {
    products::make_formulas(flat);
    let (mut readers, count) = (mark_live(flat), flat.nodes.len());
    // Arithmetic on a total must meet the total's group while that is still open.
    let nodes = flat.in_order_but(|node| {
        flat.node_as::<Formula>(node).is_some_and(|(formula, operands)| {
            let follows_a_formula = operands.iter().any(|wire| flat.node_as::<Formula>(wire.node).is_some());
            follows_a_formula && formula.is_scalar_arithmetic()
        })
    });
    for (_, operands) in nodes.iter().filter_map(|&node| flat.node_as::<Extent>(node)) {
        operands.iter().for_each(|wire| *readers.get_mut(wire).expect("it is read here") -= 1);
    }
    let (order, open, replaced, extent_of, lines) = Default::default();
    let (classes, latest) = (UnionFind::new(count), Vec::from_iter(0..count));
    let reduced_along = reduced_along(flat, &nodes, &readers);
    let mut joiner = Joiner { flat, order, open, readers, replaced, extent_of, classes, latest, lines, reduced_along };
    for (place, node) in nodes.into_iter().enumerate() {
        if joiner.flat.node_as::<Formula>(node).is_some() {
            joiner.take_formula(place, node)?;
        } else if let Some((&extent, _)) = joiner.flat.node_as::<Extent>(node) {
            joiner.take_extent(node, extent)?;
        } else {
            if let Some((_, &[extent, ..])) = joiner.flat.node_as::<Gemm>(node) {
                joiner.extent_of.insert(Wire { node, port: 0 }, joiner.extent_of[&extent]);
            }
            joiner.place(node)?;
        }
    }
    if is_pass && joiner.can_end_passes() {
        joiner.join_last(|_| true);
        joiner.close_as_ending()?;
    } else {
        joiner.join_last(Formula::is_scalar_arithmetic);
        joiner.close_if(|_| true)?;
    }
    for output in &mut joiner.flat.outputs {
        output.wire = *joiner.replaced.get(&output.wire).unwrap_or(&output.wire);
    }
    Ok(joiner.order)
}

fn reduced_along(flat: &FlatGraph, nodes: &[usize], readers: &FxHashMap<Wire, usize>) -> FxHashMap<usize, Axis> {
    let mut axes = FxHashMap::default();
    for &node in nodes.iter().rev() {
        let Some((formula, operands)) = flat.node_as::<Formula>(node) else { continue };
        let Some(axis) = formula.lines().or(axes.get(&node).copied()) else { continue };
        let own = operands.iter().filter(|&&wire| flat.spec(wire).kind == Kind::Dense && readers[&wire] == 1);
        axes.extend(own.map(|wire| (wire.node, axis)));
    }
    axes
}

impl Joiner<'_> {
    fn current(&self, wire: Wire) -> Wire {
        *self.replaced.get(&wire).unwrap_or(&wire)
    }

    /// The latest extent that an array, or an extent, is known to match.
    fn stand_in(&self, wire: Wire) -> Option<Wire> {
        Some(Wire { node: self.latest[self.classes.find(*self.extent_of.get(&wire)?)], port: 0 })
    }

    fn formula(&self, node: usize) -> (&Formula, &[Wire]) {
        self.flat.node_as(node).expect("a group has only formulas")
    }

    /// Gives a node that is no formula its place.
    fn place(&mut self, node: usize) -> Result<()> {
        let operands = self.flat.nodes[node].operands.clone();
        self.close_if(|group| group.formula.has_checks() || group.results.iter().any(|wire| operands.contains(wire)))?;
        self.flat.nodes[node].operands = operands.into_iter().map(|wire| self.current(wire)).collect();
        self.order.push(node);
        Ok(())
    }

    /// An extent reads other extents in place of arrays, and is dropped if earlier ones have shown all that it would.
    fn take_extent(&mut self, node: usize, extent: Extent) -> Result<()> {
        let (arrays, own) = (self.flat.nodes[node].operands.clone(), Wire { node, port: 0 });
        let known = Vec::from_iter(arrays.iter().map(|&array| self.stand_in(array)));
        if let Some(earlier) = self.equal_extent(extent, &known) {
            self.extent_of.insert(own, earlier.node);
            self.replaced.insert(own, earlier);
            return Ok(());
        }
        self.flat.nodes[node].operands =
            known.iter().zip(&arrays).map(|(known, &array)| known.unwrap_or(array)).collect();
        self.flat.nodes[node].shown_operands = Some(arrays.clone());
        match extent {
            Extent::Common(_) => {
                known.into_iter().flatten().for_each(|earlier| _ = self.classes.union(earlier.node, node));
                self.latest[self.classes.find(node)] = node;
                self.extent_of.extend(arrays.into_iter().map(|wire| (wire, node)));
            }
            Extent::Lines(axis) => self.lines.extend(known[0].map(|dense| (dense.node, axis, node))),
            Extent::Fitted(_) | Extent::Product | Extent::Matrices { .. } => {}
        }
        self.extent_of.insert(own, node);
        self.place(node)
    }

    /// An earlier extent that shows all that this one would, given the stand-ins for its operands.
    fn equal_extent(&self, extent: Extent, known: &[Option<Wire>]) -> Option<Wire> {
        let first = known[0]?;
        match extent {
            Extent::Common(_) => known.iter().all(|&other| other == Some(first)).then_some(first),
            Extent::Lines(axis) => {
                let is_same = |&&(dense, other, _): &&_| other == axis && self.classes.equiv(dense, first.node);
                self.stand_in(Wire { node: self.lines.iter().find(is_same)?.2, port: 0 })
            }
            Extent::Fitted(_) | Extent::Product | Extent::Matrices { .. } => None,
        }
    }

    fn take_formula(&mut self, place: usize, node: usize) -> Result<()> {
        let (formula, operands) = self.formula(node);
        let (has_checks, has_extent, operands) = (formula.has_checks(), formula.has_extent(), operands.to_vec());
        let arrays = self.flat.results_of(node).filter(|&result| self.flat.spec(result).kind != Kind::Scalar);
        let extents =
            Vec::from_iter(arrays.map(|array| (array, self.extent_of[&operands[formula.extent_port(array.port)]])));
        self.extent_of.extend(extents);

        let mut joined = None::<Group>;
        for index in (0..self.open.len()).rev() {
            let other = &self.open[index];
            let must_come_first =
                other.results.iter().any(|wire| operands.contains(wire)) || (has_checks && other.formula.has_checks());
            let is_sibling = has_extent
                && other.formula.has_extent()
                && operands[1..].iter().any(|&wire| other.operands[1..].contains(&self.current(wire)));
            if !must_come_first && !is_sibling {
                continue;
            }
            let alone = [(place, node)];
            let members = joined.as_ref().map_or(&alone[..], |group| &group.members);
            // Its reader could not follow it into a group that reduces the other lines, so its elements would be stored.
            let crosses = other.formula.lines().zip(self.reduced_along.get(&node)).is_some_and(|(a, &b)| a != b);
            if let Some(group) = (!crosses).then(|| self.joined(&other.members, members)).flatten() {
                joined = Some(group);
                self.open.remove(index);
            } else if must_come_first {
                self.close(index)?;
                // Its results now come from another node.
                joined = joined.map(|group| self.group_of(group.members).expect("these have been joined before"));
            }
        }
        let group = joined.or_else(|| self.group_of(vec![(place, node)])).expect("one formula is a group");
        self.open.push(group);
        if self.open.len() > MOST_OPEN_GROUPS { self.close(0) } else { Ok(()) }
    }

    /// Joins what it can of these open groups. Only outputs read them, so none holds another's readers up.
    fn join_last(&mut self, is_chosen: fn(&Formula) -> bool) {
        let mut chosen = Vec::from_iter(self.open.extract_if(.., |group| is_chosen(&group.formula)));
        while let [.., earlier, last] = &chosen[..] {
            match self.joined(&earlier.members, &last.members) {
                Some(joined) => _ = chosen.splice(chosen.len() - 2.., [joined]),
                None => self.open.extend(chosen.pop()),
            }
        }
        self.open.extend(chosen);
    }

    /// A pass with an inner loop or a user's kernel can pause part way, which only `end_pass` itself allows for.
    fn can_end_passes(&self) -> bool {
        let mut nodes = self.order.iter().map(|&node| &self.flat.nodes[node]);
        nodes.all(|node| node.operation.as_ref().map_or(node.is_input(), |operation| operation.is_built_in()))
    }

    /// Closes the open groups. The last waits for all the pass's other work, so that its kernel can end the pass.
    fn close_as_ending(&mut self) -> Result<()> {
        let ending =
            self.open.iter().enumerate().find_map(|(index, group)| Some((index, group.formula.ending_passes()?)));
        let ending = ending.map(|(index, formula)| Group { formula, ..self.open.remove(index) });
        self.close_if(|_| true)?;
        let Some(mut ending) = ending else { return Ok(()) };
        let operands = self.order.iter().flat_map(|&node| &self.flat.nodes[node].operands).chain(&ending.operands);
        let read = FxHashSet::from_iter(operands.map(|wire| wire.node));
        let unread = self.order.iter().filter(|&node| !read.contains(node) && !self.flat.nodes[*node].is_input());
        ending.operands.extend(unread.map(|&node| Wire { node, port: 0 }));
        self.open.push(ending);
        self.close(0)
    }

    fn joined(&self, some: &[(usize, usize)], others: &[(usize, usize)]) -> Option<Group> {
        let mut together = [some, others].concat();
        together.sort_unstable();
        self.group_of(together)
    }

    /// `None` if these nodes cannot be one kernel.
    fn group_of(&self, members: Vec<(usize, usize)>) -> Option<Group> {
        let nodes = || members.iter().map(|&(_, node)| (node, self.formula(node)));
        let extent_of = |(formula, operands): (&Formula, &[Wire])| {
            self.stand_in(*operands.first().filter(|_| formula.has_extent())?)
        };
        // A member that reduces lines says which extent is the elements', and which is the lines'.
        let reducer = nodes().map(|(_, member)| member).find(|(formula, _)| formula.lines().is_some());
        let extent = reducer.into_iter().chain(nodes().map(|(_, member)| member)).find_map(extent_of);
        let lines = reducer.and_then(|(formula, operands)| formula.lines().zip(self.stand_in(operands[1])));
        let mut checkers = nodes()
            .filter(|(_, (formula, _))| formula.has_checks())
            .map(|(node, _)| self.flat.nodes[node].origin.index);
        let checker = checkers.next();
        // One kernel answers for one of the user's nodes.
        (checkers.all(|other| Some(other) == checker) && members.len() <= MOST_MEMBERS).then_some(())?;

        let (mut draft, mut made) = (Draft::new(extent, lines), Vec::<Made>::new());
        for (node, member @ (formula, operands)) in nodes() {
            let is_over_lines = lines.is_some_and(|(_, lines)| extent_of(member) == Some(lines));
            (!formula.has_extent() || is_over_lines || extent_of(member) == extent).then_some(())?;
            let bindings = SmallVec::<[_; 4]>::from_iter(operands.iter().map(|&wire| {
                match made.iter_mut().rfind(|made| made.wire == wire) {
                    Some(made) => {
                        made.readers -= 1;
                        Binding::Term(made.term)
                    }
                    None => Binding::Outside(self.current(wire)),
                }
            }));
            for (wire, term) in self.flat.results_of(node).zip(draft.absorb(formula, &bindings, is_over_lines)?) {
                made.push(Made { wire, term, readers: self.readers.get(&wire).copied().unwrap_or(0) });
            }
        }
        made.retain(|made| made.readers > 0);
        let (results, mut terms): (_, Vec<_>) = made.iter().map(|made| (made.wire, made.term)).unzip();
        // Only sizes are wanted of this group, but a node needs a result for others to wait for its checks.
        if terms.is_empty() {
            terms.push(draft.literal(DType::Bool, 0));
        }
        let (formula, operands) = draft.finish(terms)?;
        Some(Group { members, formula, operands, results })
    }

    /// Makes a group the epilogue of a dense product that nothing else reads, if it can be one. The product cannot fail, so
    /// it can give up its own place in the order. Returns the op for both, and its operands.
    fn take_in_product(
        &mut self,
        members: &[(usize, usize)],
        formula: &Arc<Formula>,
        operands: &[Wire],
    ) -> Option<(Arc<dyn Operation>, Vec<Wire>)> {
        let (port, fused) = operands.iter().enumerate().rev().find_map(|(port, wire)| {
            let (&gemm, _) = self.flat.node_as::<Gemm>(wire.node)?;
            let reads = members.iter().flat_map(|&(_, member)| self.formula(member).1).filter(|&read| read == wire);
            (reads.count() == self.readers[wire]).then_some(())?;
            Some((port, FusedGemm::new(gemm, formula, port)?))
        })?;
        let product = operands[port].node;
        self.order.retain(|&node| node != product);
        let of_product = &self.flat.nodes[product].operands;
        let operands = [of_product, &operands[..port], &of_product[..1], &operands[port + 1..]].concat();
        Some((Arc::new(fused), operands))
    }

    fn close_if(&mut self, is_due: impl Fn(&Group) -> bool) -> Result<()> {
        while let Some(index) = self.open.iter().position(&is_due) {
            self.close(index)?;
        }
        Ok(())
    }

    fn close(&mut self, index: usize) -> Result<()> {
        let Group { members, formula, operands, results } = self.open.remove(index);
        if results.is_empty() && !formula.has_checks() {
            return Ok(());
        }
        let mut nodes = members.iter().map(|&(_, node)| node);
        let answering = nodes.clone().find(|&node| self.formula(node).0.has_checks()).or_else(|| nodes.next());
        let origin = self.flat.nodes[answering.expect("a group has a member")].origin.clone();
        let formula = Arc::new(formula);
        let (operation, operands) = self.take_in_product(&members, &formula, &operands).unwrap_or((formula, operands));
        let node = self.flat.add(origin, operation, operands)?;
        self.replaced.extend(results.into_iter().zip(self.flat.results_of(node)));
        self.order.push(node);
        Ok(())
    }
}
