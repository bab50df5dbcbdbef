//! `eval`: an expression as one node, whose steps are a formula for each operator. The plan joins those again.

use std::panic::resume_unwind;
use std::thread;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use super::failures::{Failure, failures};
use super::formula::{Draft, Work};
use super::tree::{Leaf, UNPAIRED, What};
use super::{Elementwise, Expr, Extent, IntoExpr, IntoTrees, Size, Tree};
use crate::data::DType;
use crate::error::{Cause, Result};
use crate::graph::{Decomposition, Graph, Node, Op, Port, Ports, Uncounted};

impl Graph {
    /// Adds an [`Expr`] as one node. Neighbouring ones still share a kernel where they can.
    pub fn eval<D: Elementwise>(&mut self, expr: impl IntoExpr<Data = D>) -> Result<Node<D>> {
        self.port_of_tree(expr.into_tree()).map(Node::new)
    }

    pub(crate) fn ports_of(&mut self, trees: impl IntoTrees) -> Result<Ports> {
        trees.into_trees().into_iter().map(|tree| self.port_of_tree(tree)).collect()
    }

    pub(crate) fn port_of_tree(&mut self, tree: Tree) -> Result<Port> {
        match tree.what {
            What::Leaf(Leaf::Port(port)) if self.captured(port).graph == self.id() => {
                self.check().map(|()| self.captured(port))
            }
            What::Literal(literal) => self.step_by(Op::literal(literal), &[]),
            _ => {
                let (leaves, ports) = Leaves::of_handles(std::slice::from_ref(&tree));
                self.step_by(Eval { tree, leaves }.into_op(), &ports)
            }
        }
    }

    /// A step's result, as an expression.
    pub(crate) fn tree_of(&self, port: Port) -> Tree {
        Tree::leaf(Leaf::Port(port), self.spec(port).kind, self.spec(port).dtype)
    }
}

impl Op {
    /// See [`Graph::eval`]. Its operands are the expression's [`Expr::port`]s.
    pub fn eval<D: Elementwise>(expr: Expr<D>) -> Self {
        Eval { leaves: Leaves::numbered(std::slice::from_ref(&expr.0)), tree: expr.0 }.into_op()
    }
}

impl Op {
    /// This op, with these expressions of [`Expr::port`]s for its operands.
    pub(crate) fn of_expressions(self, operands: Vec<Tree>) -> Self {
        let (leaves, op) = (Leaves::numbered(&operands), self.clone());
        let arity = leaves.arity;
        let steps = Decomposition::new(move |steps, given| {
            let operand = |tree: &Tree| match tree.what {
                What::Leaf(Leaf::Numbered(port)) => {
                    steps.spec(given[port]).expect(tree.kind, tree.dtype)?;
                    Ok(given[port])
                }
                _ => steps.step_by(leaves.eval(tree), given),
            };
            let operands = operands.iter().map(operand).collect::<Result<Ports>>()?;
            steps.push(op.clone(), &operands)
        });
        Self::new(self.name().to_owned(), arity, steps)
    }
}

/// Which of an op's input ports each leaf of its expressions stands for.
#[derive(Clone, Debug)]
pub(super) struct Leaves {
    ports: FxHashMap<Leaf, usize>,
    pub arity: usize,
}

impl Leaves {
    fn of(trees: &[Tree]) -> impl Iterator<Item = Leaf> {
        Tree::branches(trees)
            .into_iter()
            .filter_map(|tree| if let What::Leaf(leaf) = tree.what { Some(leaf) } else { None })
    }

    /// Also returns what must feed those ports.
    pub fn of_handles(trees: &[Tree]) -> (Self, Ports) {
        let (mut ports, mut handles) = (FxHashMap::default(), Ports::new());
        for leaf in Self::of(trees) {
            if let (Leaf::Port(handle), false) = (leaf, ports.contains_key(&leaf)) {
                ports.insert(leaf, handles.len());
                handles.push(handle);
            }
        }
        (Self { ports, arity: handles.len() }, handles)
    }

    pub fn numbered(trees: &[Tree]) -> Self {
        let numbered =
            Self::of(trees).filter_map(|leaf| if let Leaf::Numbered(port) = leaf { Some((leaf, port)) } else { None });
        let ports = FxHashMap::from_iter(numbered);
        Self { arity: ports.values().max().map_or(0, |last| last.saturating_add(1)), ports }
    }

    /// The `eval` of one of the expressions.
    pub fn eval(&self, tree: &Tree) -> Op {
        Eval { tree: tree.clone(), leaves: self.clone() }.into_op()
    }

    pub fn port(&self, leaf: Leaf) -> Result<usize, &'static str> {
        const MIXED: &str = "a `Graph`'s methods take expressions of handles, and an `Op` those of `Expr::port`s";
        const ESCAPED: &str = "a closure's argument can be used only in the expression that the closure returns";
        self.ports.get(&leaf).copied().ok_or(if let Leaf::Argument(_) = leaf { ESCAPED } else { MIXED })
    }
}

struct Eval {
    tree: Tree,
    leaves: Leaves,
}

impl Eval {
    fn into_op(self) -> Op {
        Op::new("eval", self.leaves.arity, Decomposition::new(move |steps, operands| self.add_steps(steps, operands)))
    }

    /// Unoptimised, a level of the tree takes about 10 KB of stack, so a deep one gets a thread with enough.
    fn add_steps(&self, steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
        const MOST_DEPTH_HERE: u32 = 32;
        const STACK_BYTES_A_LEVEL: usize = 64 << 10;
        let branches = Tree::branches(std::slice::from_ref(&self.tree));
        let failures = failures(&branches);
        let depth = failures.iter().map(|(_, arguments)| arguments[0].depth).fold(self.tree.depth, u32::max);
        let mut expand = || self.expand(steps, operands, &branches, &failures);
        if depth <= MOST_DEPTH_HERE {
            return expand();
        }
        thread::scope(|scope| {
            let roomy =
                thread::Builder::new().stack_size(depth as usize * STACK_BYTES_A_LEVEL).spawn_scoped(scope, expand);
            let roomy =
                roomy.map_err(|error| Cause::Invalid(format!("no thread could start to expand it: {error}")))?;
            roomy.join().unwrap_or_else(|panic| resume_unwind(panic))
        })
    }

    fn expand(&self, steps: &mut Graph, operands: &[Port], branches: &[Tree], failures: &[Failure]) -> Result<Ports> {
        let root = &self.tree;
        let mut expansion = Expansion { steps, values: FxHashMap::default(), extents: FxHashMap::default() };
        // Sizes are checked first, and then values, from the innermost out.
        let mut checks = Ports::new();
        for branch in branches {
            match branch.what {
                What::Mistake(mistake) => return Err(Cause::Invalid(mistake.into()).into()),
                What::PerLine(_) => return Err(Cause::Invalid(UNPAIRED.into()).into()),
                What::Leaf(leaf) => {
                    let operand = operands[self.leaves.port(leaf).map_err(|mistake| Cause::Invalid(mistake.into()))?];
                    expansion.steps.spec(operand).expect(branch.kind, branch.dtype)?;
                    expansion.values.insert(branch.clone(), FormulaInput::Port(operand));
                }
                What::Extent => _ = expansion.extent(branch)?,
                What::Fits(axis) => {
                    let arrays = [expansion.extent(&branch.children[0])?.1, expansion.extent(&branch.children[1])?.1];
                    checks.push(expansion.steps.step(Extent::Fitted(axis), &arrays)?);
                }
                _ => {}
            }
        }
        let extent = expansion.extent_unless_scalar(root)?;
        for (check, arguments) in failures {
            let extent = expansion.extent_unless_scalar(&arguments[0])?;
            let arguments = expansion.values_of(arguments, extent)?;
            checks.push(expansion.add_formula(extent, &arguments, |draft, terms| draft.check(*check, three(terms)))?);
        }
        let value = expansion.value(root, extent)?;
        Ok(smallvec![expansion.stored(value, extent, &checks)?])
    }
}

/// Three arguments, the last of these repeated if they are fewer.
pub(super) fn three(terms: &[usize]) -> [usize; 3] {
    std::array::from_fn(|index| terms[index.min(terms.len() - 1)])
}

/// What a formula's operator can be given without a step of its own.
#[derive(Clone, Copy)]
enum FormulaInput {
    Port(Port),
    Literal(DType, u64),
    Size(Port, Size),
    /// Work with no arguments, which gives each element's position.
    Position(Work),
}

struct Expansion<'a> {
    steps: &'a mut Graph,
    values: FxHashMap<Tree, FormulaInput>,
    /// With the first of the arrays that each was taken from.
    extents: FxHashMap<Tree, (Port, Port)>,
}

impl Expansion<'_> {
    fn extent_unless_scalar(&mut self, tree: &Tree) -> Result<Option<Port>> {
        Ok(if tree.is_scalar() { None } else { Some(self.extent(tree)?.0) })
    }

    /// Adds the check that all the arrays that this tree reads element by element are equally large.
    fn extent(&mut self, tree: &Tree) -> Result<(Port, Port)> {
        if let Some(&extent) = self.extents.get(tree) {
            return Ok(extent);
        }
        let (mut arrays, mut seen, mut unvisited) = (Ports::new(), FxHashSet::default(), vec![tree]);
        while let Some(branch) = unvisited.pop() {
            match branch.what {
                What::Mistake(mistake) => return Err(Cause::Invalid(mistake.into()).into()),
                _ if branch.is_scalar() || !seen.insert(branch) => {}
                _ if matches!(branch.what, What::Leaf(_)) || branch.is_whole_op() => {
                    let array = self.port(branch)?;
                    arrays.extend((!arrays.contains(&array)).then_some(array));
                }
                _ => unvisited.extend(branch.aligned_children().rev()),
            }
        }
        let extent = (self.steps.step(Extent::Common(arrays.len()), &arrays)?, arrays[0]);
        self.extents.insert(tree.clone(), extent);
        Ok(extent)
    }

    /// The tree's value, in memory.
    fn port(&mut self, tree: &Tree) -> Result<Port> {
        let is_elementwise = !matches!(tree.what, What::Leaf(_) | What::Extent) && !tree.is_whole_op();
        let extent = if is_elementwise { self.extent_unless_scalar(tree)? } else { None };
        let value = self.value(tree, extent)?;
        self.stored(value, extent, &[])
    }

    /// The value in memory, by a step that keeps these checks alive.
    fn stored(&mut self, value: FormulaInput, extent: Option<Port>, checks: &[Port]) -> Result<Port> {
        if let (FormulaInput::Port(port), []) = (value, checks) {
            return Ok(port);
        }
        self.add_formula(extent, &[value], |draft, terms| {
            checks.iter().for_each(|&check| _ = draft.port(check));
            draft.copy(terms[0])
        })
    }

    /// `extent` is that of the elementwise part of the expression that the tree lies in.
    fn value(&mut self, tree: &Tree, extent: Option<Port>) -> Result<FormulaInput> {
        if let Some(&value) = self.values.get(tree) {
            return Ok(value);
        }
        let (children, dtype, extent) = (&tree.children[..], tree.dtype, extent.filter(|_| !tree.is_scalar()));
        let value = match &tree.what {
            What::Literal(literal) => FormulaInput::Literal(dtype, literal.bits()),
            What::Indices => FormulaInput::Position(Work::Index),
            &What::Coordinates(axis) => FormulaInput::Position(Work::Coordinate(axis)),
            What::Checked(_) => self.value(&children[0], extent)?,
            What::Extent => FormulaInput::Port(self.extent(tree)?.0),
            &What::Size(size) => self.size(&children[0], size)?,
            What::Fill => {
                let value = self.value(&children[0], None)?;
                FormulaInput::Port(self.add_formula(extent, &[value], |draft, terms| draft.copy(terms[0]))?)
            }
            &What::Apply(function) => {
                self.operator(children, extent, dtype, |_, terms| Work::Apply(function, three(terms)))?
            }
            What::LookUp => {
                let array = self.port(&children[0])?;
                self.operator(&children[1..3], extent, dtype, |draft, terms| {
                    Work::LookUp(draft.port(array), [terms[0], terms[1]])
                })?
            }
            &What::Total(total, each) => {
                let extent = self.extent(&children[2])?.0;
                let arguments = self.values_of(&children[..2], Some(extent))?;
                let lines = each.map(|axis| self.steps.step(Extent::Lines(axis), &[extent]).map(|lines| (axis, lines)));
                FormulaInput::Port(self.add_draft(
                    Draft::new(Some(extent), lines.transpose()?),
                    &arguments,
                    |draft, terms| draft.operator(Work::Total(total, [terms[0], terms[1]]), dtype),
                )?)
            }
            What::Op(op) => {
                let operands = children.iter().map(|child| self.port(child)).collect::<Result<Ports>>()?;
                FormulaInput::Port(self.steps.step_by(op.clone(), &operands)?)
            }
            What::Mistake(mistake) => return Err(Cause::Invalid((*mistake).into()).into()),
            What::Leaf(_) | What::Fits(_) | What::PerLine(_) => unreachable!("these were dealt with first"),
        };
        self.values.insert(tree.clone(), value);
        Ok(value)
    }

    fn values_of(&mut self, trees: &[Tree], extent: Option<Port>) -> Result<SmallVec<[FormulaInput; 3]>> {
        trees.iter().map(|tree| self.value(tree, extent)).collect()
    }

    fn size(&mut self, of: &Tree, size: Size) -> Result<FormulaInput> {
        let Uncounted { value, counts } = self.port(of).and_then(|port| self.steps.uncount(port))?;
        let count = if let Size::Of(axis) = size { counts[axis as usize] } else { None };
        Ok(count.map_or(FormulaInput::Size(value, size), |count| FormulaInput::Size(count, Size::Len)))
    }

    fn operator(
        &mut self,
        arguments: &[Tree],
        extent: Option<Port>,
        dtype: DType,
        work: impl FnOnce(&mut Draft<Port>, &[usize]) -> Work,
    ) -> Result<FormulaInput> {
        let arguments = self.values_of(arguments, extent)?;
        let result = self.add_formula(extent, &arguments, |draft, terms| {
            let work = work(draft, terms);
            draft.operator(work, dtype)
        });
        result.map(FormulaInput::Port)
    }

    /// Adds a formula whose one result is the term that `make` makes of these arguments' terms.
    fn add_formula(
        &mut self,
        extent: Option<Port>,
        arguments: &[FormulaInput],
        make: impl FnOnce(&mut Draft<Port>, &[usize]) -> usize,
    ) -> Result<Port> {
        self.add_draft(Draft::new(extent, None), arguments, make)
    }

    fn add_draft(
        &mut self,
        mut draft: Draft<Port>,
        arguments: &[FormulaInput],
        make: impl FnOnce(&mut Draft<Port>, &[usize]) -> usize,
    ) -> Result<Port> {
        let terms = SmallVec::<[_; 3]>::from_iter(arguments.iter().map(|&argument| match argument {
            FormulaInput::Port(port) => draft.operand(port, &self.steps.spec(port)),
            FormulaInput::Literal(dtype, bits) => draft.literal(dtype, bits),
            FormulaInput::Size(port, size) => draft.size(port, size),
            FormulaInput::Position(work) => draft.operator(work, DType::U32),
        }));
        let result = make(&mut draft, &terms);
        let (formula, operands) = draft.finish(vec![result]).expect("one operator always fits");
        self.steps.step(formula, &operands)
    }
}
