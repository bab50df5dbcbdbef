//! The compiled kernels that the crate embeds, and which cards and drivers they suit.

use std::ops::Range;

/// A compute capability or a CUDA release: major, then minor.
type Version = (i32, i32);

/// The Tegra chips that share a major version with desktop cards: Orin, and Thor as CUDA 12 numbers it.
const TEGRA: [Version; 2] = [(8, 7), (10, 1)];

pub(super) static KERNELS: Kernels = include!(concat!(env!("OUT_DIR"), "/images.rs"));

pub(super) struct Kernels {
    /// The release of CUDA that compiled them, such as `12.9`.
    toolkit: &'static str,
    /// As in `SPARSEDAG_CUDA_ARCHS`.
    archs: &'static str,
    /// One for each kernel file. There are none if the crate was built without nvcc, and not from the package.
    pub images: &'static [Fatbin],
}

pub(super) struct Fatbin {
    aligned: &'static Aligned<[u8]>,
    pub kernels: &'static [&'static str],
}

#[repr(C, align(16))]
struct Aligned<Bytes: ?Sized>(Bytes);

impl Fatbin {
    pub fn bytes(&self) -> &'static [u8] {
        &self.aligned.0
    }
}

/// Whether the driver has been told to ignore native code.
pub(super) fn is_ptx_forced() -> bool {
    ["CUDA_FORCE_PTX_JIT", "CUDA_FORCE_JIT"].iter().any(|name| std::env::var_os(name).is_some_and(|value| value == "1"))
}

impl Kernels {
    /// Native code runs on the later cards of its own major version, unless it has a suffix such as `sm_90a`'s. NVIDIA
    /// promises that only among desktop cards.
    fn is_native_to(&self, card: Version) -> bool {
        self.archs.split(',').filter_map(|arch| arch.strip_prefix("sm_")).any(|arch| {
            let Ok(number) = arch.trim_end_matches(char::is_alphabetic).parse::<i32>() else { return false };
            let target = (number / 10, number % 10);
            let must_match = arch.ends_with('a') || TEGRA.contains(&target) || TEGRA.contains(&card);
            if must_match { target == card } else { target.0 == card.0 && target <= card }
        })
    }

    /// The images to load at start-up. With native code that is all of them, since a later load can wait for running
    /// work. Compiling all the PTX takes too long, so with PTX only the smallest image is loaded, as a check.
    pub fn loaded_at_start(&self, card: Version, ptx_forced: bool) -> Range<usize> {
        let all = 0..self.images.len();
        let smallest = all.clone().min_by_key(|&index| self.images[index].bytes().len());
        smallest.filter(|_| ptx_forced || !self.is_native_to(card)).map_or(all, |index| index..index + 1)
    }

    /// What to do when the driver refuses an image.
    pub fn remedy(&self, card: Version, driver: Version) -> String {
        let Self { toolkit, archs, .. } = self;
        let mut numbers = toolkit.split('.').map(|number| number.parse().unwrap_or(0));
        let built = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
        let (native, ptx) = (self.is_native_to(card), archs.contains("compute_"));
        // Without this setting, a build keeps the package's kernels whatever nvcc it finds.
        let own_target = format!("SPARSEDAG_CUDA_ARCHS=sm_{}{}", card.0, card.1);
        // A driver takes native code from any toolkit of its major version, but PTX from none that is newer than it.
        if built.0 > driver.0 || (built > driver && ptx && (!native || is_ptx_forced())) {
            let driver = format!("{}.{}", driver.0, driver.1);
            format!(
                "they are from CUDA {toolkit} and the driver supports {driver}, so update the driver, or rebuild with \
                {own_target},compute_80 and NVCC set to the nvcc of CUDA {driver}"
            )
        } else if native {
            "see that the card has free memory".into()
        } else {
            format!("they are for {archs}, so rebuild with nvcc and {own_target}")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kernels(toolkit: &'static str, archs: &'static str) -> Kernels {
        const LARGE: Fatbin = Fatbin { aligned: &Aligned([0; 9]), kernels: &[] };
        Kernels { toolkit, archs, images: &[LARGE, Fatbin { aligned: &Aligned([0; 2]), kernels: &[] }, LARGE] }
    }

    #[test]
    fn only_native_code_is_all_loaded_at_the_start() {
        let packaged = kernels("12.9", "sm_80,sm_90,sm_100,sm_120,compute_80");
        for card in [(8, 0), (8, 9), (9, 0), (10, 3), (12, 1)] {
            assert_eq!((packaged.loaded_at_start(card, false), packaged.loaded_at_start(card, true)), (0..3, 1..2));
        }
        assert_eq!(packaged.loaded_at_start((11, 0), false), 1..2);
        let narrow = kernels("12.9", "sm_86,sm_100a,compute_80");
        assert_eq!([(8, 0), (10, 0), (10, 3)].map(|card| narrow.loaded_at_start(card, false)), [1..2, 0..3, 1..2]);
    }

    #[test]
    fn a_tegra_chip_shares_no_native_code_with_desktop_cards() {
        let desktop = kernels("12.9", "sm_80,sm_86,sm_100,compute_80");
        assert_eq!([(8, 7), (10, 1)].map(|card| desktop.loaded_at_start(card, false)), [1..2, 1..2]);
        let tegra = kernels("12.9", "sm_87,sm_101,compute_80");
        let loaded = [(8, 7), (8, 9), (10, 1), (10, 3)].map(|card| tegra.loaded_at_start(card, false));
        assert_eq!(loaded, [0..3, 1..2, 0..3, 1..2]);
    }

    #[test]
    fn the_remedy_fits_the_mismatch() {
        for (toolkit, archs, card, driver, remedy) in [
            ("13.0", "sm_90,compute_80", (9, 0), (12, 8), "the nvcc of CUDA 12.8"),
            ("12.9", "sm_90,compute_80", (8, 6), (12, 4), "the nvcc of CUDA 12.4"),
            ("12.9", "sm_90", (8, 6), (12, 4), "SPARSEDAG_CUDA_ARCHS=sm_86"),
            ("12.9", "sm_90", (9, 0), (12, 4), "free memory"),
            ("12.9", "sm_80,compute_80", (8, 7), (12, 6), "=sm_87,compute_80 and NVCC set to the nvcc of CUDA 12.6"),
            ("12.9", "sm_80", (8, 7), (12, 9), "SPARSEDAG_CUDA_ARCHS=sm_87"),
            ("12.9", "sm_100", (10, 1), (12, 9), "SPARSEDAG_CUDA_ARCHS=sm_101"),
        ] {
            let said = kernels(toolkit, archs).remedy(card, driver);
            assert!(said.ends_with(remedy), "{said}");
        }
    }
}
