//! Checking that a node's operands are as long as they must be.

use super::CpuNode;
use crate::error::{Cause, Fault};
use crate::kernels::{self, CheckLengthsArgs};
use crate::launch::{DeviceValue, Grid, Length, Lowering};

impl Lowering<'_> {
    /// The length of arrays that must be equally long, checked on the device unless the host can tell.
    pub(crate) fn common_length(&mut self, arrays: &[DeviceValue]) -> Length {
        let first = arrays[0].len;
        arrays.iter().for_each(|other| self.require_equal(first, other.len));
        first
    }

    pub(crate) fn require_length(&mut self, array: &DeviceValue, len: usize) {
        self.require_equal(array.len, Length::Known(len));
    }

    pub(crate) fn require_equal(&mut self, a: Length, b: Length) {
        if a != b {
            self.require_total_length([a, Length::Known(0)], b);
        }
    }

    pub(crate) fn require_total_length(&mut self, parts: [Length; 2], whole: Length) {
        self.launch(kernels::CHECK_LENGTHS, Grid::new(1, 32), CheckLengthsArgs { parts, whole });
    }
}

impl CpuNode<'_> {
    /// The length of the operands at `ports`, which must be equally long.
    pub(crate) fn common_length(&self, ports: std::ops::Range<usize>) -> Result<usize, Cause> {
        let first = self.inputs[ports.start].len();
        match self.inputs[ports].iter().find(|other| other.len() != first) {
            Some(other) => Err(Fault::Unmatched.at(first.min(other.len()))),
            None => Ok(first),
        }
    }

    pub(crate) fn require_length(&self, port: usize, len: usize) -> Result<(), Cause> {
        require_equal(self.inputs[port].len(), len)
    }
}

pub(crate) fn require_equal(a: usize, b: usize) -> Result<(), Cause> {
    if a == b { Ok(()) } else { Err(Fault::Unmatched.at(a.min(b))) }
}
