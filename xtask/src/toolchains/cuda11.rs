//! CUDA 11.8, which no one source has in a usable size. The programs are Debian's, the headers are
//! from NVIDIA's wheels, and the host compiler is conda-forge's.

use std::path::Path;

use anyhow::Result;
use duct::cmd;

use super::{conda, pip, unpack_debian};
use crate::{find, write};

const PROFILE: &str = "TOP = $(_HERE_)/..
NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
PATH += $(TOP)/nvvm/bin:$(_HERE_):
INCLUDES += \"-I$(TOP)/include\" $(_SPACE_)
";

pub fn install(prefix: &Path) -> Result<()> {
    let parts = prefix.join("parts");
    unpack_debian("bookworm", &["nvidia-cuda-toolkit"], &parts)?;
    let wheels = ["runtime", "cccl", "nvcc"].map(|name| format!("nvidia-cuda-{name}-cu11==11.8.*"));
    pip(&parts, &wheels.each_ref().map(String::as_str))?;
    for (pattern, folder) in [
        ("usr/lib/nvidia-cuda-toolkit/bin/nvcc", "bin"),
        ("usr/lib/nvidia-cuda-toolkit/bin/cicc", "nvvm/bin"),
        ("usr/lib/nvidia-cuda-toolkit/libdevice", "nvvm"),
        ("usr/bin/cudafe++", "bin"),
        ("usr/bin/fatbinary", "bin"),
        ("usr/bin/ptxas", "bin"),
        ("usr/bin/nvlink", "bin"),
        ("usr/lib/nvidia-cuda-toolkit/bin/crt", "bin"),
        ("nvidia/*/include/*", "include"),
        ("nvidia/cuda_runtime/lib/libcudart*", "lib"),
    ] {
        fs_err::create_dir_all(prefix.join(folder))?;
        for file in find(&parts, pattern)? {
            cmd!("cp", "-r", file, prefix.join(folder)).run()?;
        }
    }
    fs_err::remove_dir_all(parts)?;
    write(&prefix.join("bin/nvcc.profile"), PROFILE)?;

    // This nvcc refuses any later GCC.
    conda(
        &prefix.join("gcc"),
        &["gxx_impl_linux-64=11", "sysroot_linux-64=2.17"],
    )
}
