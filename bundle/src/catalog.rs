//! The GPUs known by name. A new GPU is one row here.
//!
//! The AMD rows follow LLVM's AMDGPU user guide and the ROCm runtime's sources, the NVIDIA rows the
//! PTX manual and what nvcc accepts. Product names are for display only. A name that
//! is absent still builds and loads.

use crate::nvidia::Sm;
use crate::version::Version;

/// An AMD processor or generic target.
#[derive(Debug)]
pub struct AmdRow {
    pub name: &'static str,
    /// The low byte of a code object's ELF flags.
    pub machine: u8,
    pub xnack: bool,
    pub sramecc: bool,
    /// The generic target that covers this processor.
    pub generic: Option<&'static str>,
    /// The first LLVM release that compiles for it, if there is one yet.
    pub first_llvm: Option<u32>,
    /// The first ROCm release known to load it. This is ROCm's own number, and not HIP's.
    pub first_rocm: Option<Version>,
    pub products: &'static str,
}

/// An NVIDIA compute capability.
#[derive(Debug)]
pub struct NvidiaRow {
    pub sm: Sm,
    pub family: &'static str,
    pub tegra: bool,
    pub first_cuda: Option<Version>,
    /// The last toolkit that compiles for it, once it has been dropped.
    pub last_cuda: Option<Version>,
    pub products: &'static str,
}

const NEITHER: (bool, bool) = (false, false);
const XNACK: (bool, bool) = (true, false);
const SRAMECC: (bool, bool) = (false, true);
const BOTH: (bool, bool) = (true, true);

/// Name, ELF machine, features, generic target, first LLVM, first ROCm, products.
#[rustfmt::skip]
pub const AMD: &[AmdRow] = &[
    amd("gfx803",          0x2a, NEITHER, None,                    Some(13), v(5, 0), "RX 470/480/580, R9 Fury"),
    amd("gfx805",          0x3c, NEITHER, None,                    Some(13), v(5, 0), "FirePro S7150, W7100"),
    amd("gfx810",          0x2b, XNACK,   None,                    Some(13), v(5, 0), "Stoney"),
    amd("gfx900",          0x2c, XNACK,   Some("gfx9-generic"),    Some(13), v(5, 0), "RX Vega 56/64, MI25"),
    amd("gfx902",          0x2d, XNACK,   Some("gfx9-generic"),    Some(13), v(5, 0), "Ryzen 2200G/2400G"),
    amd("gfx904",          0x2e, XNACK,   Some("gfx9-generic"),    Some(13), v(5, 0), "Vega 12"),
    amd("gfx906",          0x2f, BOTH,    Some("gfx9-generic"),    Some(13), v(5, 0), "MI50, MI60, Radeon VII"),
    amd("gfx908",          0x30, BOTH,    None,                    Some(13), v(5, 0), "MI100"),
    amd("gfx909",          0x31, XNACK,   Some("gfx9-generic"),    Some(13), v(5, 0), "Raven2"),
    amd("gfx90a",          0x3f, BOTH,    None,                    Some(13), v(5, 0), "MI210, MI250, MI250X"),
    amd("gfx90c",          0x32, XNACK,   Some("gfx9-generic"),    Some(13), v(5, 0), "Renoir, Cezanne"),
    amd("gfx940",          0x40, BOTH,    None,                    Some(15), v(5, 7), "early MI300A"),
    amd("gfx941",          0x4b, BOTH,    None,                    Some(17), v(5, 7), "early MI300X"),
    amd("gfx942",          0x4c, BOTH,    Some("gfx9-4-generic"),  Some(17), v(5, 7), "MI300A, MI300X, MI325X"),
    amd("gfx950",          0x4f, BOTH,    Some("gfx9-4-generic"),  Some(20), v(6, 4), "MI350X, MI355X"),
    amd("gfx1010",         0x33, XNACK,   Some("gfx10-1-generic"), Some(13), v(5, 0), "RX 5600/5700"),
    amd("gfx1011",         0x34, XNACK,   Some("gfx10-1-generic"), Some(13), v(5, 0), "Pro V520, Pro 5600M"),
    amd("gfx1012",         0x35, XNACK,   Some("gfx10-1-generic"), Some(13), v(5, 0), "RX 5500"),
    amd("gfx1013",         0x42, XNACK,   Some("gfx10-1-generic"), Some(13), v(5, 0), "BC-250"),
    amd("gfx1030",         0x36, NEITHER, Some("gfx10-3-generic"), Some(13), v(5, 0), "RX 6800/6900, W6800"),
    amd("gfx1031",         0x37, NEITHER, Some("gfx10-3-generic"), Some(13), v(5, 0), "RX 6700"),
    amd("gfx1032",         0x38, NEITHER, Some("gfx10-3-generic"), Some(13), v(5, 0), "RX 6600"),
    amd("gfx1033",         0x39, NEITHER, Some("gfx10-3-generic"), Some(13), v(5, 0), "Steam Deck"),
    amd("gfx1034",         0x3e, NEITHER, Some("gfx10-3-generic"), Some(13), v(5, 0), "RX 6400/6500"),
    amd("gfx1035",         0x3d, NEITHER, Some("gfx10-3-generic"), Some(13), v(5, 0), "Radeon 680M"),
    amd("gfx1036",         0x45, NEITHER, Some("gfx10-3-generic"), Some(15), v(5, 3), "Ryzen 7000 iGPU"),
    amd("gfx1100",         0x41, NEITHER, Some("gfx11-generic"),   Some(15), v(5, 3), "RX 7900, W7800, W7900"),
    amd("gfx1101",         0x46, NEITHER, Some("gfx11-generic"),   Some(15), v(5, 5), "RX 7700/7800"),
    amd("gfx1102",         0x47, NEITHER, Some("gfx11-generic"),   Some(15), v(5, 3), "RX 7600"),
    amd("gfx1103",         0x44, NEITHER, Some("gfx11-generic"),   Some(15), v(5, 3), "Radeon 780M"),
    amd("gfx1150",         0x43, NEITHER, Some("gfx11-generic"),   Some(17), v(6, 1), "Radeon 890M"),
    amd("gfx1151",         0x4a, NEITHER, Some("gfx11-generic"),   Some(17), v(6, 1), "Strix Halo, Radeon 8060S"),
    amd("gfx1152",         0x55, NEITHER, Some("gfx11-generic"),   Some(19), v(6, 3), "Radeon 860M"),
    amd("gfx1153",         0x58, NEITHER, Some("gfx11-generic"),   Some(20), v(6, 4), "Radeon 820M"),
    amd("gfx1154",         0x57, NEITHER, Some("gfx11-generic"),   Some(23), None,    ""),
    amd("gfx1170",         0x5d, NEITHER, Some("gfx11-7-generic"), Some(23), None,    ""),
    amd("gfx1171",         0x5e, NEITHER, Some("gfx11-7-generic"), Some(23), None,    ""),
    amd("gfx1172",         0x5c, NEITHER, Some("gfx11-7-generic"), Some(23), None,    ""),
    amd("gfx1200",         0x48, NEITHER, Some("gfx12-generic"),   Some(18), v(6, 2), "RX 9060"),
    amd("gfx1201",         0x4e, NEITHER, Some("gfx12-generic"),   Some(18), v(6, 2), "RX 9070"),
    amd("gfx1250",         0x49, SRAMECC, Some("gfx12-5-generic"), Some(21), v(7, 14), "MI450, MI455X"),
    // The first stepping of gfx1250. It lacks instructions that code for gfx12-5-generic may have.
    amd("gfx1250-strict",  0xeb, NEITHER, None,                    Some(24), v(10, 1), ""),
    amd("gfx1251",         0x5a, SRAMECC, Some("gfx12-5-generic"), Some(22), None,    ""),
    amd("gfx1310",         0x50, NEITHER, Some("gfx13-generic"),   Some(23), None,    ""),
    amd("gfx9-generic",    0x51, XNACK,   None,                    Some(19), v(6, 4), ""),
    amd("gfx9-4-generic",  0x5f, BOTH,    None,                    Some(20), v(6, 4), ""),
    amd("gfx10-1-generic", 0x52, XNACK,   None,                    Some(19), v(6, 4), ""),
    amd("gfx10-3-generic", 0x53, NEITHER, None,                    Some(19), v(6, 4), ""),
    amd("gfx11-generic",   0x54, NEITHER, None,                    Some(19), v(6, 4), ""),
    amd("gfx11-7-generic", 0x62, NEITHER, None,                    Some(23), None,    ""),
    amd("gfx12-generic",   0x59, NEITHER, None,                    Some(19), v(6, 4), ""),
    amd("gfx12-5-generic", 0x5b, NEITHER, None,                    Some(23), v(10, 1), ""),
    amd("gfx13-generic",   0x63, NEITHER, None,                    Some(23), None,    ""),
];

/// Number, family, whether it shares machine code with no other chip, first and last toolkit,
/// products.
#[rustfmt::skip]
pub const NVIDIA: &[NvidiaRow] = &[
    nvidia(50,  "Maxwell",   false, v(6, 0),  v(12, 9), "GTX 750, M10"),
    nvidia(52,  "Maxwell",   false, v(6, 5),  v(12, 9), "GTX 970/980, M40, M60"),
    nvidia(53,  "Maxwell",   true,  v(7, 0),  v(12, 9), "Jetson Nano, TX1"),
    nvidia(60,  "Pascal",    false, v(8, 0),  v(12, 9), "P100"),
    nvidia(61,  "Pascal",    false, v(8, 0),  v(12, 9), "GTX 10xx, P4, P40"),
    nvidia(62,  "Pascal",    true,  v(8, 0),  v(12, 9), "Jetson TX2"),
    nvidia(70,  "Volta",     false, v(9, 0),  v(12, 9), "V100, Titan V"),
    nvidia(72,  "Volta",     true,  v(9, 1),  v(12, 9), "Jetson Xavier"),
    nvidia(75,  "Turing",    false, v(10, 0), None,     "T4, RTX 20xx, GTX 16xx"),
    nvidia(80,  "Ampere",    false, v(11, 0), None,     "A100, A30"),
    nvidia(86,  "Ampere",    false, v(11, 1), None,     "RTX 30xx, A10, A40"),
    nvidia(87,  "Ampere",    true,  v(11, 4), None,     "Jetson Orin"),
    nvidia(88,  "Ampere",    true,  v(13, 0), None,     ""),
    nvidia(89,  "Ada",       false, v(11, 8), None,     "RTX 40xx, L4, L40"),
    nvidia(90,  "Hopper",    false, v(11, 8), None,     "H100, H200, GH200"),
    nvidia(100, "Blackwell", false, v(12, 8), None,     "B100, B200, GB200"),
    nvidia(101, "Blackwell", true,  v(12, 8), v(12, 9), "Thor, up to CUDA 12.9"),
    nvidia(103, "Blackwell", false, v(12, 9), None,     "B300, GB300"),
    nvidia(107, "Rubin",     false, v(13, 4), None,     "Rubin"),
    nvidia(110, "Blackwell", true,  v(13, 0), None,     "Thor, from CUDA 13"),
    nvidia(120, "Blackwell", false, v(12, 8), None,     "RTX 50xx, RTX PRO 6000"),
    nvidia(121, "Blackwell", false, v(12, 9), None,     "GB10, DGX Spark"),
];

type Pair = (u32, u32);

/// A toolkit, the PTX version that it writes, and the first driver branch that compiles that PTX.
#[rustfmt::skip]
const CUDA_RELEASES: &[(Pair, Pair, u32)] = &[
    ((5, 0), (3, 1), 304), ((5, 5), (3, 2), 319), ((6, 0), (4, 0), 331), ((6, 5), (4, 1), 340),
    ((7, 0), (4, 2), 346), ((7, 5), (4, 3), 352), ((8, 0), (5, 0), 367), ((9, 0), (6, 0), 384),
    ((9, 1), (6, 1), 390), ((9, 2), (6, 2), 396), ((10, 0), (6, 3), 410), ((10, 1), (6, 4), 418),
    ((10, 2), (6, 5), 440),
    ((11, 0), (7, 0), 450), ((11, 1), (7, 1), 455), ((11, 2), (7, 2), 460), ((11, 3), (7, 3), 465),
    ((11, 4), (7, 4), 470), ((11, 5), (7, 5), 495), ((11, 6), (7, 6), 510), ((11, 7), (7, 7), 515),
    ((11, 8), (7, 8), 520), ((12, 0), (8, 0), 525), ((12, 1), (8, 1), 530), ((12, 2), (8, 2), 535),
    ((12, 3), (8, 3), 545), ((12, 4), (8, 4), 550), ((12, 5), (8, 5), 555), ((12, 6), (8, 5), 560),
    ((12, 7), (8, 6), 565), ((12, 8), (8, 7), 570), ((12, 9), (8, 8), 575), ((13, 0), (9, 0), 580),
    ((13, 1), (9, 1), 590), ((13, 2), (9, 2), 595), ((13, 3), (9, 3), 610), ((13, 4), (9, 4), 615),
    ((13, 5), (9, 5), 620),
];

/// The first CUDA release whose driver compiles this version of PTX.
pub fn toolkit_of_ptx(ptx: Version) -> Option<Version> {
    let release = CUDA_RELEASES
        .iter()
        .find(|release| release.1 >= (ptx.major, ptx.minor));
    release.map(|&((major, minor), ..)| Version::new(major, minor))
}

/// The driver branch that came with a CUDA release.
pub fn driver_branch(cuda: Version) -> Option<u32> {
    CUDA_RELEASES
        .iter()
        .find(|release| release.0 == (cuda.major, cuda.minor))
        .map(|release| release.2)
}

/// The ROCm release that has this version of HIP. ROCm 10.0 came after 7.14, and HIP counted on.
#[cfg(any(test, feature = "launch"))]
pub fn rocm_of_hip(hip: Version) -> Version {
    match (hip.major, hip.minor) {
        (7, minor @ 15..) => Version::new(10, minor - 15),
        _ => hip,
    }
}

const fn v(major: u32, minor: u32) -> Option<Version> {
    Some(Version::new(major, minor))
}

const fn amd(
    name: &'static str,
    machine: u8,
    (xnack, sramecc): (bool, bool),
    generic: Option<&'static str>,
    first_llvm: Option<u32>,
    first_rocm: Option<Version>,
    products: &'static str,
) -> AmdRow {
    AmdRow {
        name,
        machine,
        xnack,
        sramecc,
        generic,
        first_llvm,
        first_rocm,
        products,
    }
}

const fn nvidia(
    number: u16,
    family: &'static str,
    tegra: bool,
    first_cuda: Option<Version>,
    last_cuda: Option<Version>,
    products: &'static str,
) -> NvidiaRow {
    NvidiaRow {
        sm: Sm(number),
        family,
        tegra,
        first_cuda,
        last_cuda,
        products,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_runtimes_version_is_turned_into_rocms_number() {
        let rocm = |major, minor| rocm_of_hip(Version::new(major, minor)).to_string();
        assert_eq!(
            [rocm(6, 4), rocm(7, 14), rocm(7, 16)],
            ["6.4", "7.14", "10.1"]
        );
    }
}
