//! Expressions that an op evaluates itself, for arguments that only it has, as a traversal does for each edge.

use rustc_hash::FxHashMap;

use super::evaluate::three;
use super::formula::{Inline, InlineTerm};
use super::tree::{Leaf, What};
use super::{Expr, Function, Tree};
use crate::data::{DType, Element, Kind, Scalar};
use crate::ops::support::Ranking;

const IS_NOT_ARITHMETIC: &str = "it may use only arithmetic that cannot fail on the closure's arguments: no `at`, \
    `require`, integer division or narrowing `cast`";

impl<T: Element> Expr<Scalar<T>> {
    /// What a user's closure is given for the op's argument of this number.
    pub(crate) fn argument(number: usize) -> Self {
        Self::of(Tree::argument(number, T::DTYPE))
    }
}

impl Tree {
    pub(crate) fn argument(number: usize, dtype: DType) -> Self {
        Self::leaf(Leaf::Argument(number), Kind::Scalar, dtype)
    }

    /// A value that `judge` works out for each branch from those of its children. Returns them all.
    fn fold<V: Copy>(&self, mut judge: impl FnMut(&Self, &[V]) -> V) -> FxHashMap<Self, V> {
        let mut values = FxHashMap::default();
        for branch in Self::branches(std::slice::from_ref(self)) {
            let children = Vec::from_iter(branch.children.iter().map(|child| values[child]));
            let value = judge(&branch, &children);
            values.insert(branch, value);
        }
        values
    }

    /// Compiles it. Its inputs are this many arguments, and then the scalars that are returned with it, which are its
    /// parts that read no argument.
    pub(crate) fn to_inline(&self, arguments: usize) -> Result<(Inline, Vec<Self>), &'static str> {
        if let What::Mistake(mistake) = self.what {
            return Err(mistake);
        }
        let varies = self
            .fold(|branch, children| matches!(branch.what, What::Leaf(Leaf::Argument(_))) || children.contains(&true));
        let (mut terms, mut scalars, mut places) = (Vec::new(), Vec::<Self>::new(), FxHashMap::default());
        let mut add = |tree: &Self, places: &mut FxHashMap<Self, usize>| {
            let term = match tree.what {
                What::Literal(literal) => InlineTerm::Literal(literal.bits()),
                What::Leaf(Leaf::Argument(number)) => InlineTerm::Input(number),
                _ if !varies[tree] => {
                    let known = scalars.iter().position(|other| other.is_same_as(tree));
                    scalars.extend(known.is_none().then(|| tree.clone()));
                    InlineTerm::Input(arguments + known.unwrap_or(scalars.len() - 1))
                }
                What::Apply(function) => {
                    InlineTerm::Apply(function, three(&Vec::from_iter(tree.children.iter().map(|child| places[child]))))
                }
                _ => return Err(IS_NOT_ARITHMETIC),
            };
            places.insert(tree.clone(), terms.len());
            terms.push((term, tree.dtype));
            Ok(())
        };
        for branch in
            Self::branches(std::slice::from_ref(self)).iter().filter(|&branch| varies[branch] || branch == self)
        {
            let constants = branch.children.iter().filter(|&child| varies[branch] && !varies[child]);
            constants.chain([branch]).try_for_each(|tree| add(tree, &mut places))?;
        }
        Ok((Inline(terms), scalars))
    }

    /// Each use of a handle is a leaf of its own.
    fn is_same_as(&self, other: &Self) -> bool {
        self == other || matches!((&self.what, &other.what), (What::Leaf(own), What::Leaf(other)) if own == other)
    }

    /// Whether its form shows that it never falls as the first argument rises. Two more forms count: an integer sum that
    /// is the result, since the caller sees if it wraps; and a choice of `cutoff` for the arguments on one side of a
    /// limit, which is the upper side if `cuts_high`.
    pub(crate) fn is_monotone(&self, cutoff: u64, cuts_high: bool) -> bool {
        use Trend::{Constant, Falling, Rising, RisingResult, Unknown};
        let trends = self.fold(|branch, of: &[Trend]| {
            let (children, is_float) = (&branch.children, branch.dtype.is_float());
            let function = match branch.what {
                What::Leaf(Leaf::Argument(0)) => return Rising,
                _ if of.iter().all(|&trend| trend == Constant) => return Constant,
                What::Apply(function) => function,
                _ => return Unknown,
            };
            let rises = |trend: Trend| matches!(trend, Constant | Rising);
            let suits_result = |trend: Trend| rises(trend) || trend == RisingResult;
            let (kept_side, cut_side) = if cuts_high { (Falling, Rising) } else { (Rising, Falling) };
            let is_cutoff = |child: usize| children[child].literal_bits() == Some(cutoff);
            match (function, of) {
                (Function::Min | Function::Max, &[a, b]) if rises(a) && rises(b) => Rising,
                (Function::Add, &[a, b]) if is_float && rises(a) && rises(b) => Rising,
                (Function::Sub, [Rising, Constant]) if is_float => Rising,
                (Function::Add | Function::Sub, [Rising, Constant]) | (Function::Add, [Constant, Rising]) => {
                    RisingResult
                }
                (Function::Mul | Function::Div, [Rising, Constant]) if children[1].is_magnitude() => Rising,
                (Function::Mul, [Constant, Rising]) if children[0].is_magnitude() => Rising,
                (Function::Less | Function::AtMost, [Constant, Rising]) => Rising,
                (Function::Less | Function::AtMost, [Rising, Constant]) => Falling,
                (Function::And | Function::Or, &[Constant, trend] | &[trend, Constant])
                    if branch.dtype == DType::Bool =>
                {
                    trend
                }
                (Function::Select, &[a, b, Constant]) if rises(a) && rises(b) => Rising,
                (Function::Select, &[a, b, Constant]) if suits_result(a) && suits_result(b) => RisingResult,
                (Function::Select, &[a, _, side]) if side == kept_side && is_cutoff(1) && suits_result(a) => {
                    RisingResult
                }
                (Function::Select, &[_, b, side]) if side == cut_side && is_cutoff(0) && suits_result(b) => {
                    RisingResult
                }
                _ => Unknown,
            }
        });
        matches!(trends[self], Constant | Rising | RisingResult)
    }

    /// Whether it is a float that is sure not to be negative: such a literal, or an `abs`.
    fn is_magnitude(&self) -> bool {
        let has_no_sign = |tree: &Self| tree.literal_bits().is_some_and(|bits| bits < Ranking::of(self.dtype).sign);
        let clears_sign = matches!(self.what, What::Apply(Function::And)) && has_no_sign(&self.children[1]);
        self.dtype.is_float() && (has_no_sign(self) || clears_sign)
    }
}

/// How a branch changes as the first argument rises. False is less than true.
#[derive(Clone, Copy, PartialEq)]
enum Trend {
    Constant,
    Rising,
    Falling,
    /// It counts as rising only if no arithmetic follows it.
    RisingResult,
    Unknown,
}
