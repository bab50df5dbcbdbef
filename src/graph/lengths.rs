//! Checking that a node's operands are as long as they must be.

use super::CpuNode;
use crate::error::{Cause, Fault};
use crate::kernels::{self, CheckLengthsArgs};
use crate::launch::{DeviceValue, Grid, Length, Lowering};

impl Lowering<'_> {
    /// The length of arrays that must be equally long, checked on the device unless the host can tell.
    pub(crate) fn common_length(&mut self, arrays: &[DeviceValue]) -> Length {
        let first = arrays[0].len;
        for other in arrays.iter().filter(|other| other.len != first) {
            self.require_total_length([first, Length::Known(0)], other.len);
        }
        first
    }

    pub(crate) fn require_length(&mut self, array: &DeviceValue, len: usize) {
        if array.len != Length::Known(len) {
            self.require_total_length([array.len, Length::Known(0)], Length::Known(len));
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
        let actual = self.inputs[port].len();
        if actual == len { Ok(()) } else { Err(Fault::Unmatched.at(actual.min(len))) }
    }
}
