//! The order in which the rows of one triangle can be solved, with that triangle in its type.

use std::fmt;
use std::hash::Hash;
use std::marker::PhantomData;

use super::{Array, Bound, Data, Element, Kind, Value, Wrapper};

/// One side of a matrix's diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Triangle {
    /// The entries whose column is less than their row.
    Lower,
    /// The entries whose column is greater than their row.
    Upper,
}

/// [`Triangle::Lower`] as a type, which takes only an [`Analysis`] of that triangle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lower;

/// [`Triangle::Upper`] as a type, which takes only an [`Analysis`] of that triangle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Upper;

/// What tells [`solve_triangular`](crate::Graph::solve_triangular) its triangle: [`Lower`], [`Upper`], or a [`Triangle`].
#[expect(private_bounds, reason = "that seals it")]
pub trait Side: Into<Triangle> + Copy + Eq + Hash + Send + Sync + 'static + Sealed {
    /// What gives the order of the rows.
    type Order: Data<Element = u32>;
}

trait Sealed {}

impl Sealed for Triangle {}

/// A triangle that is chosen at run time goes with any array of rows, which only the run can check.
impl Side for Triangle {
    type Order = Array<u32>;
}

macro_rules! sides {
    ($($name:ident),*) => {$(
        impl From<$name> for Triangle {
            fn from(_: $name) -> Self {
                Self::$name
            }
        }

        impl Sealed for $name {}

        impl Side for $name {
            type Order = Analysis<$name>;
        }
    )*};
}

sides!(Lower, Upper);

/// What [`analyse_triangle`](crate::Graph::analyse_triangle) finds for the [`Lower`] or the [`Upper`] triangle of a matrix.
/// It serves every matrix of the same pattern.
pub struct Analysis<S>(Array<u32>, PhantomData<fn() -> S>);

impl<S> Analysis<S> {
    /// The rows, one level after another.
    pub fn rows(&self) -> &Array<u32> {
        &self.0
    }

    /// The tightest bound that admits it: that of an array with an element for each row.
    pub fn bound(&self) -> Bound {
        self.0.bound()
    }
}

impl<S> Clone for Analysis<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<S> fmt::Debug for Analysis<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Analysis").field(&self.0).finish()
    }
}

impl<S: 'static> Data for Analysis<S> {
    type Element = u32;
    type Of<U: Element> = Array<U>;
}

impl<S> Wrapper for Analysis<S> {
    const KIND: Kind = Kind::Array;

    fn wrap(value: Value) -> Self {
        Self(Array::wrap(value), PhantomData)
    }

    fn value(&self) -> &Value {
        self.0.value()
    }

    fn into_value(self) -> Value {
        self.0.into_value()
    }
}
