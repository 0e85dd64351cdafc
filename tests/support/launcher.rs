//! A crate with a library that launches a kernel.

use super::{Project, project};

const LAUNCHER: &str = r#"
#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#define last_error hipGetLastError
#else
#define last_error cudaGetLastError
#endif
#include "../values.h"
static __global__ void fill(int *out) { *out = DEVICE_VALUE; }
extern "C" int launch(const char *blocks) {
    fill<<<*blocks - '0', HOST_VALUE>>>(nullptr);
    return last_error();
}
"#;
const CALL: &str = r#"unsafe extern "C" { fn launch(blocks: *const std::ffi::c_char) -> i32; } println!("{}", unsafe { launch(c"1".as_ptr()) });"#;

pub fn values(device: u32, host: u32) -> String {
    format!(
        "#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)\n#define DEVICE_VALUE {device}\n#define HOST_VALUE 1\n#else\n#define DEVICE_VALUE 0\n#define HOST_VALUE {host}\n#endif\n"
    )
}

pub fn library(archs: &str, more: &str) -> Project {
    project(&format!("archs = '{archs}'\n[package.metadata.gpu.library.launchers]\nsources = ['host/*.cu']\n{more}"))
        .file("host/l.cu", LAUNCHER)
        .file("values.h", &values(1, 1))
}

/// The same, with a program that calls the launcher and prints the runtime's error.
pub fn launching(archs: &str, more: &str) -> Project {
    library(archs, more).with_program(CALL)
}

/// The same, but the launcher uses the C and C++ libraries, since a toolchain's own headers for
/// them can break the link.
pub fn launching_with_cpp(archs: &str, more: &str) -> Project {
    let body = LAUNCHER.replace(
        "*blocks - '0'",
        "strtol(std::string(blocks).c_str(), nullptr, 10)",
    );
    launching(archs, more).file(
        "host/l.cu",
        &format!("#include <cstdlib>\n#include <string>\n{body}"),
    )
}
