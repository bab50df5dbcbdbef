//! Launches as plain data: kernels, grids, arguments and buffers. Nothing here calls the driver.

mod arguments;
mod generated;
mod kernel;
mod lowering;
mod reports;
mod target;

pub(crate) use arguments::{Arguments, Buffer, KernelArgument, Length, Patch, Pointer, ScalarArgument};
pub(crate) use generated::{Derived, GeneratedKernel};
pub(crate) use kernel::{Grid, Image, Kernel, KernelOf, Launch};
pub(crate) use lowering::{DeltaSizes, Demands, Destination, DeviceValue, LoweredNode, Lowering};
pub(crate) use reports::{Capacities, Reports, Reservation};
pub(crate) use target::Target;
