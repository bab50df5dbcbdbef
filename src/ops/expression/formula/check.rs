//! How a check fails the run.

use crate::error::{Cause, Fault, Number, Rule};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Check {
    pub fault: Fault,
    /// For a fault that has a limit.
    pub rule: Option<Rule>,
}

impl Check {
    pub(super) fn cause(self, entry: usize, value: Number, limit: Number) -> Cause {
        self.rule.map_or(self.fault.at(entry), |rule| self.fault.with(entry, rule.broken_by(value, limit)))
    }
}
