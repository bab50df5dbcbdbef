//! The names that every op needs to declare itself and to implement [`Operation`].

pub(crate) use smallvec::smallvec;

pub(crate) use crate::data::Spec;
pub(crate) use crate::error::{Cause, Result};
pub(crate) use crate::graph::{
    CpuNode, Decomposition, Graph, LiveForm, Node, Op, Operation, OwningNode, Port, Ports, SAME_SHAPE, Sizing, Source,
    Specs, Values, declare_ops,
};
pub(crate) use crate::launch::{DeviceValue, Grid, Length, Lowering, Pointer};
