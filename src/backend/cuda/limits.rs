//! What a card offers to kernels.

use cudarc::driver::sys::{CUdevice, CUdevice_attribute};

use super::driver::call;
use crate::error::{Error, Result};
use crate::launch::Target;

/// Makes a large card act as a smaller one: `multiprocessors,shared KiB per block,shared KiB per multiprocessor`.
const PRETEND: &str = "SPARSEDAG_CARD_LIMITS";

/// Whether kernels start early depends on their code, which the caller has yet to load.
pub(super) fn target_of(device: CUdevice) -> Result<Target> {
    use CUdevice_attribute::*;
    let pretended = std::env::var(PRETEND).map_or(Ok([usize::MAX; 3]), |limits| parse(&limits))?;
    let attribute = |attribute, most: usize| {
        let mut value = 0;
        // SAFETY: the driver writes only to `value`.
        unsafe { call!(cuDeviceGetAttribute(&mut value, attribute, device)) }.map(|()| most.min(value as usize))
    };
    Ok(Target {
        multiprocessors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, pretended[0])?,
        shared_bytes: attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, pretended[1])?,
        multiprocessor_shared_bytes: attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, pretended[2])?,
        starts_kernels_early: false,
    })
}

fn parse(limits: &str) -> Result<[usize; 3]> {
    match Vec::from_iter(limits.split(',').map(|number| number.parse::<u16>().map(usize::from)))[..] {
        [Ok(count @ 1..), Ok(block @ 64..), Ok(multiprocessor)] if multiprocessor > block => {
            Ok([count, block << 10, multiprocessor << 10])
        }
        _ => Err(Error::Setting("SPARSEDAG_CARD_LIMITS must be three numbers that a card could have, as in 28,99,100")),
    }
}
