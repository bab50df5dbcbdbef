//! Any container as its plain arrays, for code that must treat all of them alike.

use std::any::Any;

use sparsedag::{Array, Bound, Coo, Csc, Csr, Data, Dense, Element, Scalar, Triplets};

/// What a roomy bound adds to a size. It is the same for all, so that sizes which must agree still do.
const ROOM: u32 = 1500;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Scalar,
    Array,
    Dense,
    Triplets,
    Coo,
    Csr,
    Csc,
}

pub struct Stored<D: Data> {
    kind: Kind,
    /// An array's is its length.
    shape: Vec<u32>,
    /// A matrix's rows and columns, or its offsets and indices.
    positions: [Vec<u32>; 2],
    values: Vec<D::Element>,
}

impl<D: Data> Stored<D> {
    /// `None` for data on a GPU.
    pub fn of(data: &D) -> Option<Self> {
        let data: &dyn Any = data;
        let full = |kind, shape, values| Some(Self { kind, shape, positions: Default::default(), values });
        macro_rules! matrices {
            ($($format:ident),*) => {$(
                if let Some(matrix) = data.downcast_ref::<$format<D::Element>>() {
                    let ((rows, cols), (first, second, values)) = (matrix.shape(), matrix.as_host()?.into_vecs());
                    return Some(Self { kind: Kind::$format, shape: vec![rows, cols], positions: [first, second], values });
                }
            )*};
        }
        matrices!(Triplets, Coo, Csr, Csc);
        if let Some(array) = data.downcast_ref::<Array<D::Element>>() {
            return full(Kind::Array, vec![array.len() as u32], array.as_host()?.into_vec());
        }
        if let Some(dense) = data.downcast_ref::<Dense<D::Element>>() {
            return full(Kind::Dense, dense.shape().to_vec(), dense.as_host()?.into_vec());
        }
        let scalar = data.downcast_ref::<Scalar<D::Element>>().expect("there is no other container");
        full(Kind::Scalar, Vec::new(), vec![scalar.as_host()?.get()])
    }

    pub fn is_sparse(&self) -> bool {
        !matches!(self.kind, Kind::Scalar | Kind::Array | Kind::Dense)
    }

    /// A bound far above the data's size, if `bound` is its tightest. Any other is a test's own choice, and stays.
    pub fn widen(&self, bound: Bound) -> Bound {
        if bound == self.bound_with(0) { self.bound_with(ROOM) } else { bound }
    }

    fn bound_with(&self, room: u32) -> Bound {
        let mut shape = self.shape.clone();
        let widened = if self.kind == Kind::Dense { 1 } else { shape.len() };
        shape[..widened].iter_mut().for_each(|size| *size = size.saturating_add(room));
        match self.kind {
            Kind::Scalar => Bound::SCALAR,
            Kind::Array => Bound::array(shape[0] as usize),
            Kind::Dense => Bound::dense(&shape).unwrap(),
            _ => Bound::new((shape[0], shape[1]), self.values.len() + room as usize),
        }
    }

    /// The first half of the entries, or of a dense array's rows. A matrix keeps its shape.
    pub fn halved(self) -> D {
        let Self { kind, mut shape, positions: [mut first, mut second], mut values } = self;
        let len = match kind {
            Kind::Scalar => 1,
            Kind::Dense => {
                shape[0] /= 2;
                shape.iter().map(|&size| size as usize).product()
            }
            _ => values.len() / 2,
        };
        values.truncate(len);
        second.truncate(len);
        match kind {
            Kind::Csr | Kind::Csc => first.iter_mut().for_each(|offset| *offset = (len as u32).min(*offset)),
            _ => first.truncate(len),
        }
        let halved: Box<dyn Any> = match kind {
            Kind::Scalar => Box::new(Scalar::new(values[0])),
            Kind::Array => Box::new(Array::new(values).unwrap()),
            Kind::Dense => Box::new(Dense::new(&shape, values).unwrap()),
            Kind::Triplets => Box::new(Triplets::new((shape[0], shape[1]), first, second, values).unwrap()),
            Kind::Coo => Box::new(Coo::new((shape[0], shape[1]), first, second, values).unwrap()),
            Kind::Csr => Box::new(Csr::new((shape[0], shape[1]), first, second, values).unwrap()),
            Kind::Csc => Box::new(Csc::new((shape[0], shape[1]), first, second, values).unwrap()),
        };
        *halved.downcast().unwrap()
    }

    pub fn has_the_bits_of(&self, other: &Self) -> bool {
        (&self.shape, &self.positions, bytes(&self.values)) == (&other.shape, &other.positions, bytes(&other.values))
    }
}

#[allow(unsafe_code)]
fn bytes<T: Element>(elements: &[T]) -> &[u8] {
    // SAFETY: no element type has padding.
    unsafe { std::slice::from_raw_parts(elements.as_ptr().cast(), size_of_val(elements)) }
}
