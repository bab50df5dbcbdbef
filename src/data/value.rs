//! A container with its type erased, on the host or on a device.

use std::any::Any;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use cudarc::driver::CudaStream;
use futures::future::BoxFuture;
use smallvec::SmallVec;

use super::{Column, Element, Kind, Lease, Order, Spec};
use crate::error::Result;

/// An allocation on a device. Dropping it returns the memory and its share of the budget.
pub(crate) trait DeviceMemory: Any + Send + Sync {
    fn address(&self) -> u64;

    /// Its size, if we allocated it. The application's memory is never written.
    fn own_bytes(&self) -> Option<usize> {
        None
    }
}

/// One of a value's arrays on a device. Parts may share an allocation.
#[derive(Clone)]
pub(crate) struct DevicePart {
    pub memory: Arc<dyn DeviceMemory>,
    pub offset: usize,
}

impl DevicePart {
    pub fn address(&self) -> u64 {
        self.memory.address() + self.offset as u64
    }
}

/// The executor on whose device a value is.
pub(crate) trait Owner: Send + Sync {
    fn download(self: Arc<Self>, value: Value) -> BoxFuture<'static, Result<Value>>;

    /// Checks that an application's stream can read this executor's memory.
    fn check_stream(&self, stream: &CudaStream) -> Result<()>;

    /// Keeps `value` until `stream` has done the work that is queued on it now. It does not wait.
    fn keep_for(&self, stream: &CudaStream, value: Value);
}

#[derive(Clone)]
pub(crate) struct Resident {
    pub parts: SmallVec<[DevicePart; 3]>,
    /// Holding it lets a result outlive every other handle.
    pub owner: Arc<dyn Owner>,
}

#[derive(Clone)]
pub(crate) enum Contents {
    Host(SmallVec<[Column; 3]>),
    Device(Resident),
}

#[derive(Clone)]
struct Inner {
    spec: Spec,
    contents: Contents,
    /// Counts a result of the CPU backend against the budget.
    _lease: Option<Arc<Lease>>,
}

/// Any container, with its type known at run time. It is immutable, and clones share the memory.
#[derive(Clone)]
pub(crate) struct Value(Arc<Inner>);

impl Value {
    /// The capacity of `spec` must be the value's length.
    pub(crate) fn new(spec: Spec, contents: Contents) -> Self {
        Self(Arc::new(Inner { spec: spec.with_order(Order::Unknown), contents, _lease: None }))
    }

    /// A host value like `spec`, as long as its last column. Dense rows of no elements are as many as `spec` says.
    pub(crate) fn from_columns(spec: Spec, columns: impl IntoIterator<Item = Column>) -> Self {
        let columns: SmallVec<[Column; 3]> = columns.into_iter().collect();
        let len = columns.last().map_or(0, Column::len).checked_div(spec.row_len()).unwrap_or(spec.capacity);
        Self::new(spec.as_bound().with_capacity(len), Contents::Host(columns))
    }

    /// A step's result that has only a size.
    pub(crate) fn without_elements(spec: Spec) -> Self {
        Self::new(spec, Contents::Host(SmallVec::new()))
    }

    /// The same memory, described by `spec`.
    pub(crate) fn viewed_as(&self, spec: Spec) -> Self {
        Self(Arc::new(Inner { spec: spec.with_order(Order::Unknown), ..Inner::clone(&self.0) }))
    }

    /// Another view of this value's memory, which keeps it counted against the budget.
    pub(crate) fn sharing(&self, spec: Spec, contents: Contents) -> Self {
        Self(Arc::new(Inner { spec, contents, _lease: self.0._lease.clone() }))
    }

    /// A host value cut, or padded with zeros, to fill `spec`.
    pub(crate) fn resized_to(&self, spec: Spec) -> Self {
        let columns = self.columns().iter().zip(spec.parts()).map(|(column, (_, len))| column.resized(len));
        Self::new(spec.as_bound(), Contents::Host(columns.collect()))
    }

    pub(crate) fn leased(mut self, lease: Lease) -> Self {
        Arc::make_mut(&mut self.0)._lease = Some(Arc::new(lease));
        self
    }

    /// Whether this is the only handle to its memory, so that overwriting that changes no other value.
    pub(crate) fn is_unshared(&self) -> bool {
        let is_own = |part: &DevicePart| Arc::strong_count(&part.memory) == 1 && part.memory.own_bytes().is_some();
        Arc::strong_count(&self.0) == 1
            && self.columns().iter().all(Column::is_unshared)
            && self.resident().is_none_or(|resident| resident.parts.iter().all(is_own))
    }

    /// The size of the device block that has its first array, if we allocated that.
    pub(crate) fn block_bytes(&self) -> Option<usize> {
        self.resident()?.parts.first()?.memory.own_bytes()
    }

    /// The type and shape, with the length as the capacity.
    pub fn spec(&self) -> &Spec {
        &self.0.spec
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.0.spec.capacity
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn contents(&self) -> &Contents {
        &self.0.contents
    }

    pub(crate) fn resident(&self) -> Option<&Resident> {
        match self.contents() {
            Contents::Host(_) => None,
            Contents::Device(resident) => Some(resident),
        }
    }

    /// The arrays, in the order that its [`Kind`] lists. A value on a GPU has none here.
    pub fn columns(&self) -> &[Column] {
        match self.contents() {
            Contents::Host(columns) => columns,
            Contents::Device(_) => &[],
        }
    }

    /// The last array of a host value: its elements, or a matrix's values.
    pub(crate) fn values(&self) -> &Column {
        self.columns().last().expect("the value is on the host")
    }

    /// Takes the elements of an array on the host, and leaves only its size.
    pub(crate) fn take_values(&mut self) -> Column {
        let elements = self.values().clone();
        *self = Self::without_elements(*self.spec());
        elements
    }

    pub(crate) fn into_columns(self) -> smallvec::IntoIter<[Column; 3]> {
        match Arc::unwrap_or_clone(self.0).contents {
            Contents::Host(columns) => columns.into_iter(),
            Contents::Device(_) => SmallVec::new().into_iter(),
        }
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (spec, mut fields) = (self.spec(), f.debug_struct(&self.spec().type_name()));
        match spec.kind {
            Kind::Scalar => &mut fields,
            Kind::Array => fields.field("len", &self.len()),
            Kind::Dense => fields.field("shape", &spec.dimensions()),
            _ => fields.field("shape", &spec.shape).field("len", &self.len()),
        };
        fields.field("on_host", &self.resident().is_none()).finish()
    }
}

/// A container that can go in and out of a run. All are immutable, and clones share the memory.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not one of sparsedag's containers",
    note = "the containers are `Triplets`, `Coo`, `Csr`, `Csc`, `Prepared`, `Array`, `Dense`, `Scalar` and `Analysis`",
    note = "a run takes a `Variable` by `bind_variable`, and a `LiveMatrix` by `bind_live`",
    note = "for a `Host`, pass the container inside it: `&*host`"
)]
#[expect(private_bounds, reason = "that seals it")]
pub trait Data: Wrapper + Clone + fmt::Debug + Send + Sync + Unpin + 'static {
    /// The type of its values.
    type Element: Element;
    /// The same container, with values of type `U`.
    type Of<U: Element>: Data<Element = U>;
}

/// The untyped side of [`Data`].
pub(crate) trait Wrapper {
    const KIND: Kind;

    fn wrap(value: Value) -> Self;
    fn value(&self) -> &Value;
    fn into_value(self) -> Value;
}

/// Declares a typed wrapper of [`Value`], named as its [`Kind`].
macro_rules! container {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone)]
        pub struct $name<T>($crate::data::Value, ::std::marker::PhantomData<fn() -> T>);

        impl<T: $crate::Element> $crate::Data for $name<T> {
            type Element = T;
            type Of<U: $crate::Element> = $name<U>;
        }

        impl<T> $crate::data::Wrapper for $name<T> {
            const KIND: $crate::data::Kind = $crate::data::Kind::$name;

            fn wrap(value: $crate::data::Value) -> Self {
                Self(value, ::std::marker::PhantomData)
            }

            fn value(&self) -> &$crate::data::Value {
                &self.0
            }

            fn into_value(self) -> $crate::data::Value {
                self.0
            }
        }

        impl<T> ::std::fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                self.0.fmt(f)
            }
        }

        impl<T: $crate::Element> $name<T> {
            /// A readable view, unless the data is on a GPU. Use it for data that you built or read from a file.
            ///
            /// For a run's result use [`to_host`](Self::to_host): this would work on the CPU backend and not on a GPU.
            pub fn as_host(&self) -> Option<$crate::Host<Self>> {
                self.0.resident().is_none().then(|| $crate::Host(self.clone()))
            }
        }
    };
}
pub(crate) use container;

/// A container that is known to be in host memory, so its entries can be read.
///
/// It comes from a container's `to_host` or `as_host`, or from [`Outputs::host`](crate::Outputs::host). It dereferences
/// to the container, so it can be bound to a run as it is. The [`Executor`](crate::Executor)'s helpers take `&*host`.
#[derive(Clone, Debug)]
pub struct Host<D>(pub(crate) D);

impl<D> Host<D> {
    /// The container itself.
    pub fn into_inner(self) -> D {
        self.0
    }
}

impl<D> Deref for Host<D> {
    type Target = D;

    fn deref(&self) -> &D {
        &self.0
    }
}
