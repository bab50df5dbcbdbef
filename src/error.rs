//! What can go wrong, and where.

mod excess;

use std::fmt;

use self::excess::Detail;
pub(crate) use self::excess::{Excess, Number, Rule};
use crate::abi;
use crate::data::Shape;

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Only [`Error::DeviceFault`] and [`Error::ShutDown`] affect later calls too.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A node was wired wrongly, or met bad data in a run.
    #[error("node {node}{}: {cause}{operands}", pass.map(|pass| format!(", in pass {pass}")).unwrap_or_default())]
    #[non_exhaustive]
    Node {
        /// The name that you gave the node, or else its op and its index, as in `add#2`.
        node: String,
        /// What was wrong there.
        cause: Cause,
        #[doc(hidden)]
        operands: Operands,
        /// In a loop's body, the pass of the innermost loop, counted from zero.
        pass: Option<u32>,
    },
    /// A mistake that belongs to no node, such as arrays that do not form the container asked for.
    #[error("{0}{advice}", advice = .0.advice_for_constructors())]
    Data(Cause),
    /// The work does not fit in the memory left. Drop results, or raise the limit, and try again.
    #[error("out of {memory} memory: {needed} bytes needed, {available} available")]
    #[non_exhaustive]
    OutOfMemory {
        /// Which budget ran out.
        memory: Memory,
        /// What the work needs.
        needed: usize,
        /// What would be free if every run in flight ended.
        available: usize,
    },
    /// The executor is at a limit, and the caller asked not to wait.
    #[error("the executor is busy")]
    Busy,
    /// A setting is out of its range.
    #[error("invalid setting: {0}")]
    Setting(&'static str),
    /// No usable GPU, driver or kernels.
    #[error("CUDA is unavailable: {0}")]
    Unavailable(String),
    /// The driver refused one call. The device still works.
    #[error("the CUDA driver refused a call: {0}")]
    Driver(String),
    /// The device faulted. CUDA cannot recover from that until the process restarts.
    #[error("the device faulted, and the process must restart to use it again: {0}")]
    DeviceFault(String),
    /// The executor was shut down.
    #[error("the executor was shut down")]
    ShutDown,
    /// A bug in this crate. Only this call failed.
    #[error("internal error: {0}")]
    Internal(String),
}

// LLVM 22 can copy part of a 16-aligned error into a stack slot that is only 8-aligned, which crashes optimised builds
// (llvm/llvm-project#208092). So no error holds a 128-bit number.
const _: () = assert!(align_of::<Error>() <= 8);

impl From<Cause> for Error {
    fn from(cause: Cause) -> Self {
        Self::Data(cause)
    }
}

impl Error {
    pub(crate) fn at(node: impl Into<String>, cause: Cause) -> Self {
        let node = node.into();
        Self::Node { node, cause, operands: Operands::default(), pass: None }
    }

    /// Adds each operand's source and description to the message, if the cause is a mismatch between operands.
    pub(crate) fn fed_by(mut self, fed: impl IntoIterator<Item = (impl fmt::Display, String)>) -> Self {
        if let Self::Node { node, cause, operands, .. } = &mut self
            && cause.is_misfit()
        {
            let ports = fed.into_iter().enumerate().map(|(port, (source, value))| match source.to_string() {
                // It comes from an earlier step of the same node.
                source if source == *node => format!("port {port} is {value}"),
                source => format!("port {port} is {source}, {value}"),
            });
            operands.0 = Vec::from_iter(ports).join("; ").into();
        }
        self
    }

    /// The same failure, met in this pass of a loop.
    pub(crate) fn in_pass(mut self, number: u32) -> Self {
        if let Self::Node { pass, .. } = &mut self {
            pass.get_or_insert(number);
        }
        self
    }

    /// What was wrong with the graph or the data, if that is why the call failed.
    pub fn cause(&self) -> Option<&Cause> {
        match self {
            Self::Node { cause, .. } | Self::Data(cause) => Some(cause),
            _ => None,
        }
    }

    /// The name of the node at fault, if one is.
    pub fn node(&self) -> Option<&str> {
        match self {
            Self::Node { node, .. } => Some(node),
            _ => None,
        }
    }

    /// The pass that failed, if the node at fault is in a loop's body.
    pub fn pass(&self) -> Option<u32> {
        if let Self::Node { pass, .. } = self { *pass } else { None }
    }
}

/// The part of an error's message that lists a node's operands. It takes no part in comparing errors.
#[derive(Clone, Debug, Default)]
#[expect(unnameable_types, reason = "only the message is public")]
pub struct Operands(Box<str>);

impl PartialEq for Operands {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Display for Operands {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() { Ok(()) } else { write!(f, " ({})", self.0) }
    }
}

/// A kind of memory with a budget of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Memory {
    /// Where runs compute: GPU memory, or ordinary memory on the CPU backend.
    Device,
    /// Page-locked host memory, through which data reaches a GPU.
    Pinned,
}

impl Memory {
    pub(crate) fn check(self, needed: usize, available: usize) -> Result<()> {
        if needed > available { Err(Error::OutOfMemory { memory: self, needed, available }) } else { Ok(()) }
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Device => "device",
            Self::Pinned => "pinned",
        })
    }
}

/// What is wrong with a graph or with data.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Cause {
    #[error("{} {index} {fault}{detail}", fault.subject())]
    #[non_exhaustive]
    Entry {
        index: usize,
        fault: Fault,
        #[doc(hidden)]
        detail: Detail,
    },
    #[error("expected {expected}, found {found}")]
    #[non_exhaustive]
    TypeMismatch { expected: String, found: String },
    #[error("shapes {0} and {1} differ")]
    ShapeMismatch(Shape, Shape),
    #[error("a {0} matrix cannot multiply a {1} one")]
    InnerMismatch(Shape, Shape),
    #[error("`{array}` has length {found}, but should have {expected}")]
    #[non_exhaustive]
    LengthMismatch { array: &'static str, expected: usize, found: usize },
    /// The count stops at `u64::MAX`.
    #[error("{0} entries are more than the 4294967295 that an array can hold")]
    TooLarge(u64),
    #[error("a dense array has 1 to 7 dimensions, not {0}")]
    Rank(usize),
    #[error("{len} entries are more than the bound of {bound}")]
    #[non_exhaustive]
    LongerThanBound { len: usize, bound: usize },
    #[error("shape {shape} does not fit in the bound of {bound}")]
    #[non_exhaustive]
    LargerThanBound { shape: Shape, bound: Shape },
    #[error("it is part of a cycle")]
    Cycle,
    #[error("nothing feeds input port {0}")]
    MissingPort(usize),
    #[error("more than one edge feeds input port {0}")]
    DoubledPort(usize),
    #[error("it has no input port {0}")]
    NoSuchInputPort(usize),
    #[error("it has no output port {0}")]
    NoSuchOutputPort(usize),
    #[error("the handle comes from another graph; a graph and its plans take only their own")]
    ForeignHandle,
    #[error("the handle was made inside a loop or a branch; make it one of the values that the body returns")]
    EscapedHandle,
    #[error("it was added to the graph after this plan was compiled; compile the graph again")]
    NotInPlan,
    #[error("the data lives on another executor's device; download it with `to_host` first")]
    ForeignData,
    #[error("the name is already taken")]
    DuplicateName,
    #[error("the graph has no input of this name")]
    NoSuchInput,
    #[error("the graph has no output of this name")]
    NoSuchOutput,
    #[error("the graph has no outputs, so a run would deliver nothing; declare one with `Graph::output`")]
    NoOutputs,
    #[error("no data is bound to this input; every run must `bind` every input")]
    Unbound,
    #[error("{0}")]
    Invalid(String),
    #[error("it panicked: {0}")]
    Panicked(String),
}

impl Cause {
    /// The value that passed a limit, such as an index out of range. `None` for other causes, and for a float.
    ///
    /// ```
    /// let error = sparsedag::Coo::new((10, 10), vec![5000], vec![0], vec![1f32]).unwrap_err();
    /// assert_eq!(error.to_string(), "entry 0 is out of range: the row is 5000, but must be below 10");
    /// let cause = error.cause().unwrap();
    /// assert_eq!((cause.value(), cause.limit()), (Some(5000), Some(10)));
    /// ```
    pub fn value(&self) -> Option<i128> {
        self.excess()?.value()
    }

    /// The limit that a value passed, as the message gives it. For a value that does not fit in an integer type, it is
    /// the nearer end of that type's range. `None` for other causes, and for a float type.
    pub fn limit(&self) -> Option<i128> {
        self.excess()?.limit()
    }

    fn excess(&self) -> Option<&Excess> {
        if let Self::Entry { detail, .. } = self { detail.0.as_ref() } else { None }
    }

    /// The same cause, with its entry numbered anew.
    pub(crate) fn renumbered(mut self, renumber: impl FnOnce(usize) -> usize) -> Self {
        if let Self::Entry { index, .. } = &mut self {
            *index = renumber(*index);
        }
        self
    }

    /// Checks the length of the array that a constructor calls `array`.
    pub(crate) fn check_length(array: &'static str, found: usize, expected: usize) -> Result<(), Self> {
        if found == expected { Ok(()) } else { Err(Self::LengthMismatch { array, expected, found }) }
    }

    fn is_misfit(&self) -> bool {
        matches!(
            self,
            Self::TypeMismatch { .. }
                | Self::ShapeMismatch(..)
                | Self::InnerMismatch(..)
                | Self::Entry { fault: Fault::Unmatched, .. }
        )
    }

    fn advice_for_constructors(&self) -> &'static str {
        match self {
            Self::Entry { fault: Fault::Unsorted | Fault::Duplicate, .. } => {
                "; only `Triplets` take any order and repeats"
            }
            _ => "",
        }
    }
}

macro_rules! faults {
    ($($name:ident = $code:ident, $message:literal;)*) => {
        /// What is wrong with one entry, one row of a matrix, or one scalar operand. Each counts from zero.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        #[repr(u32)]
        pub enum Fault {
            $(#[doc = concat!("It ", $message, ".")] $name = abi::$code,)*
        }

        impl fmt::Display for Fault {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $(Self::$name => $message,)* })
            }
        }

        impl Fault {
            pub(crate) fn from_code(code: u32) -> Option<Self> {
                match code {
                    $(abi::$code => Some(Self::$name),)*
                    _ => None,
                }
            }
        }
    };
}

faults! {
    OutOfRange = FAULT_OUT_OF_RANGE, "is out of range";
    Unsorted = FAULT_UNSORTED, "is out of order";
    Duplicate = FAULT_DUPLICATE, "repeats the one before";
    DivisionByZero = FAULT_DIVISION_BY_ZERO, "is a zero divisor";
    Unmatched = FAULT_UNMATCHED, "has no partner, as an array's length does not match another operand's size";
    BadPosition = FAULT_BAD_POSITION, "has a position that is not the exclusive scan of its flags";
    TagOrder = FAULT_TAG_ORDER, "comes from the first source, after an equal key from the second";
    Empty = FAULT_EMPTY, "is missing, and an empty array has no least or greatest element";
    RepeatedRow = FAULT_REPEATED_ROW, "of the order repeats an earlier row";
    MissingPivot = FAULT_MISSING_PIVOT, "has no entry on the diagonal";
    ZeroPivot = FAULT_ZERO_PIVOT, "has a zero on the diagonal";
    PrematureRow = FAULT_PREMATURE_ROW, "comes before a row that it depends on, so the order does not fit this matrix";
    BeyondSource = FAULT_BEYOND_SOURCE, "is needed, but the source ends before it";
    NotFinite = FAULT_NOT_FINITE, "is NaN or infinite";
    ZeroStep = FAULT_ZERO_STEP, "is a step of zero";
    BeyondCapacity = FAULT_BEYOND_CAPACITY, "is needed, but the capacity ends before it";
    BeyondType = FAULT_BEYOND_TYPE, "is a bound that takes the range beyond the result's type";
    EmptyRange = FAULT_EMPTY_RANGE, "is an upper bound that leaves the range empty";
    BadWeight = FAULT_BAD_WEIGHT, "is a weight that is negative, NaN or infinite";
    TooFewWeights = FAULT_TOO_FEW_WEIGHTS, "has too few positive weights for the draws";
    RepeatedVertex = FAULT_REPEATED_VERTEX, "repeats an earlier vertex of the list";
    Unmet = FAULT_UNMET, "does not meet what is required of it";
    BadOffset = FAULT_BAD_OFFSET, "of the offsets breaks their rise from 0 to the number of entries";
    BadOffer = FAULT_BAD_OFFER, "is an edge along which a vertex offers NaN, or a better value than its own";
}

impl Fault {
    /// This fault, found at entry `index`. It equals the cause of such an error, whatever that one's value and limit.
    pub fn at(self, index: usize) -> Cause {
        Cause::Entry { index, fault: self, detail: Detail(None) }
    }

    /// As [`at`](Self::at), for a fault that [has a limit](Self::has_limit).
    pub(crate) fn with(self, index: usize, excess: Excess) -> Cause {
        Cause::Entry { index, fault: self, detail: Detail(Some(excess)) }
    }

    /// Whether it means that a value passed a limit. Kernels report both with these faults, and only with these.
    pub(crate) fn has_limit(self) -> bool {
        use Fault::*;
        matches!(self, OutOfRange | BadPosition | BadOffset | BeyondSource | BeyondCapacity | BeyondType | EmptyRange)
    }

    /// What the index of this fault counts.
    fn subject(self) -> &'static str {
        match self {
            Self::MissingPivot | Self::ZeroPivot | Self::PrematureRow | Self::BeyondSource => "row",
            Self::TooFewWeights => "row",
            Self::NotFinite | Self::ZeroStep | Self::BeyondType | Self::EmptyRange => "operand",
            _ => "entry",
        }
    }
}
