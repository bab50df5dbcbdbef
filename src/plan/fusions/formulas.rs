//! Joins neighbouring formulas into one kernel, in one pass over the nodes.
//!
//! A group of formulas stays open, and so can take more, until a node outside it needs one of its results. It then gets
//! its place in the order. Formulas cannot fail apart from their checks, and a group with checks is placed before any
//! other node that could fail, so errors keep their order.

use std::sync::Arc;

use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;

use crate::data::Kind;
use crate::error::Result;
use crate::ops::{Binding, Draft, Extent, Formula};
use crate::plan::flat::{FlatGraph, Wire};
use crate::plan::rewrite::mark_live;

/// These two keep the time that joining takes in proportion to the graph.
const MOST_OPEN_GROUPS: usize = 16;
const MOST_MEMBERS: usize = 96;

struct Group {
    /// Each node with its place in the order, by which they are sorted.
    members: Vec<(usize, usize)>,
    formula: Formula,
    operands: Vec<Wire>,
    /// The members' wires that the formula's results stand for.
    results: Vec<Wire>,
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
}

/// Returns the nodes that are left, in the order of their failures.
pub(in crate::plan) fn join_formulas(flat: &mut FlatGraph) -> Result<Vec<usize>> {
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
    let (order, open, replaced, extent_of) = Default::default();
    let (classes, latest) = (UnionFind::new(count), Vec::from_iter(0..count));
    let mut joiner = Joiner { flat, order, open, readers, replaced, extent_of, classes, latest };
    for (place, node) in nodes.into_iter().enumerate() {
        if joiner.flat.node_as::<Formula>(node).is_some() {
            joiner.take_formula(place, node)?;
        } else if let Some((&extent, _)) = joiner.flat.node_as::<Extent>(node) {
            joiner.take_extent(node, extent)?;
        } else {
            joiner.place(node)?;
        }
    }
    joiner.join_scalars();
    joiner.close_if(|_| true)?;
    for output in &mut joiner.flat.outputs {
        output.wire = *joiner.replaced.get(&output.wire).unwrap_or(&output.wire);
    }
    Ok(joiner.order)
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
        if let (Extent::Common(_), Some(first)) = (extent, known[0])
            && known.iter().all(|&other| other == Some(first))
        {
            self.extent_of.insert(own, first.node);
            self.replaced.insert(own, first);
            return Ok(());
        }
        self.flat.nodes[node].operands =
            known.iter().zip(&arrays).map(|(known, &array)| known.unwrap_or(array)).collect();
        self.flat.nodes[node].shown_operands = Some(arrays.clone());
        if let Extent::Common(_) = extent {
            known.into_iter().flatten().for_each(|earlier| _ = self.classes.union(earlier.node, node));
            self.latest[self.classes.find(node)] = node;
            self.extent_of.extend(arrays.into_iter().chain([own]).map(|wire| (wire, node)));
        }
        self.place(node)
    }

    fn take_formula(&mut self, place: usize, node: usize) -> Result<()> {
        let (formula, operands) = self.formula(node);
        let (has_checks, has_extent, operands) = (formula.has_checks(), formula.has_extent(), operands.to_vec());
        for result in self.flat.results_of(node).filter(|&result| self.flat.spec(result).kind != Kind::Scalar) {
            self.extent_of.insert(result, self.extent_of[&operands[0]]);
        }

        let mut members = vec![(place, node)];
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
            let mut together = [&other.members[..], &members].concat();
            together.sort_unstable();
            if self.group_of(together.clone()).is_some() {
                members = together;
                self.open.remove(index);
            } else if must_come_first {
                self.close(index)?;
            }
        }
        let group = self.group_of(members).expect("these members have been joined before");
        self.open.push(group);
        if self.open.len() > MOST_OPEN_GROUPS { self.close(0) } else { Ok(()) }
    }

    /// Joins the open groups of plain arithmetic on scalars. Only outputs read them, so none holds another's readers up.
    fn join_scalars(&mut self) {
        let mut plain = Vec::from_iter(self.open.extract_if(.., |group| group.formula.is_scalar_arithmetic()));
        while let [.., earlier, last] = &plain[..] {
            let mut together = [&earlier.members[..], &last.members].concat();
            together.sort_unstable();
            match self.group_of(together) {
                Some(joined) => _ = plain.splice(plain.len() - 2.., [joined]),
                None => self.open.extend(plain.pop()),
            }
        }
        self.open.extend(plain);
    }

    /// `None` if these nodes cannot be one kernel.
    fn group_of(&self, members: Vec<(usize, usize)>) -> Option<Group> {
        let nodes = || members.iter().map(|&(_, node)| (node, self.formula(node)));
        let mut extents = nodes()
            .filter(|(_, (formula, _))| formula.has_extent())
            .map(|(_, (_, operands))| self.stand_in(operands[0]));
        let mut checkers = nodes()
            .filter(|(_, (formula, _))| formula.has_checks())
            .map(|(node, _)| self.flat.nodes[node].origin.index);
        let (extent, checker) = (extents.next().flatten(), checkers.next());
        // One kernel answers for one of the user's nodes.
        let is_possible = extents.all(|other| other == extent) && checkers.all(|other| Some(other) == checker);
        (is_possible && members.len() <= MOST_MEMBERS).then_some(())?;

        // Each wire that a member makes, with its term and its readers outside the group.
        let (mut draft, mut made) = (Draft::new(extent), Vec::<(Wire, usize, usize)>::new());
        for (node, (formula, operands)) in nodes() {
            let bindings =
                Vec::from_iter(operands.iter().map(|&wire| match made.iter_mut().find(|made| made.0 == wire) {
                    Some((_, term, readers)) => {
                        *readers -= 1;
                        Binding::Term(*term)
                    }
                    None => Binding::Outside(self.current(wire)),
                }));
            let terms = self.flat.results_of(node).zip(draft.absorb(formula, &bindings)?);
            made.extend(terms.map(|(wire, term)| (wire, term, self.readers.get(&wire).copied().unwrap_or(0))));
        }
        let (results, terms) = made.into_iter().filter(|made| made.2 > 0).map(|(wire, term, _)| (wire, term)).unzip();
        let (formula, operands) = draft.finish(terms)?;
        Some(Group { members, formula, operands, results })
    }

    fn close_if(&mut self, is_due: impl Fn(&Group) -> bool) -> Result<()> {
        while let Some(index) = self.open.iter().position(&is_due) {
            self.close(index)?;
        }
        Ok(())
    }

    fn close(&mut self, index: usize) -> Result<()> {
        let Group { members, formula, operands, results } = self.open.remove(index);
        let mut nodes = members.iter().map(|&(_, node)| node);
        let answering = nodes.clone().find(|&node| self.formula(node).0.has_checks()).or_else(|| nodes.next());
        let origin = self.flat.nodes[answering.expect("a group has a member")].origin.clone();
        let node = self.flat.add(origin, Arc::new(formula), operands)?;
        self.replaced.extend(results.into_iter().zip(self.flat.results_of(node)));
        self.order.push(node);
        Ok(())
    }
}
