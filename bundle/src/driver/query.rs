//! Asks an opened library for its devices. An error here is a clause that says what has failed.

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;

use libloading::Library;

use super::Device;
use super::library::symbol;
use crate::Backend;

/// The file through which the HIP runtime reaches AMD's kernel driver.
const KFD: &str = "/dev/kfd";

/// The failures of a CUDA driver that cannot start, each with its name and its usual cure. Such a
/// driver may be unable to name them itself.
const CUDA_FAULTS: &[(c_int, &str, &str)] = &[
    (
        34,
        "CUDA_ERROR_STUB_LIBRARY",
        "take the toolkit's `stubs` folder off the loader's path",
    ),
    (
        802,
        "CUDA_ERROR_SYSTEM_NOT_READY",
        "start nvidia-fabricmanager",
    ),
    (
        803,
        "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH",
        "its library and its kernel module differ, so reboot if it has been updated",
    ),
    (
        804,
        "CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE",
        "take the cuda-compat package off the loader's path",
    ),
];

/// `hipErrorNoDevice` and `CUDA_ERROR_NO_DEVICE`.
const NO_DEVICE: c_int = 100;

/// The calls that fill a `hipDeviceProp_t`, each with the offset of `gcnArchName` in its version of
/// the struct.
const HIP_PROPERTY_CALLS: &[(&str, usize)] = &[
    ("hipGetDevicePropertiesR0600", 1160),
    ("hipGetDevicePropertiesR0000", 396),
    ("hipGetDeviceProperties", 396),
];

/// Room for any version of `hipDeviceProp_t`, which starts with the device's name.
#[repr(C, align(8))]
struct Properties([u8; 4096]);

pub fn hip_devices(library: &Library) -> Result<Vec<Device>, String> {
    let check = |call: &str, code: c_int| check(library, Backend::Hip, call, code);
    type GetProperties = unsafe extern "C" fn(*mut Properties, c_int) -> c_int;
    let mut count: c_int = 0;
    // SAFETY: the signatures are those of hip_runtime_api.h, and every pointer is to a live value
    // of enough size.
    unsafe {
        let get_count: unsafe extern "C" fn(*mut c_int) -> c_int =
            symbol(library, "hipGetDeviceCount")?;
        match get_count(&mut count) {
            NO_DEVICE => return check_access(Path::new(KFD)).map(|()| Vec::new()),
            status => check("hipGetDeviceCount", status)?,
        }
        let (get_properties, arch_offset) = HIP_PROPERTY_CALLS
            .iter()
            .find_map(|&(name, offset)| {
                Some((symbol::<GetProperties>(library, name).ok()?, offset))
            })
            .ok_or("it has no hipGetDeviceProperties")?;
        let describe = |index: c_int| {
            let mut properties = Properties([0; 4096]);
            check(
                "hipGetDeviceProperties",
                get_properties(&mut properties, index),
            )?;
            device(index, &text(&properties.0[arch_offset..]), &properties.0)
        };
        (0..count).map(describe).collect()
    }
}

pub fn cuda_devices(library: &Library) -> Result<Vec<Device>, String> {
    const CAPABILITY_MAJOR: c_int = 75;
    const CAPABILITY_MINOR: c_int = 76;
    let check = |call: &str, code: c_int| check(library, Backend::Cuda, call, code);
    let mut count: c_int = 0;
    // SAFETY: the signatures are those of cuda.h, and every pointer is to a live value of the
    // stated size.
    unsafe {
        let init: unsafe extern "C" fn(c_uint) -> c_int = symbol(library, "cuInit")?;
        match init(0) {
            NO_DEVICE => return Ok(Vec::new()),
            status => check("cuInit", status)?,
        }
        let get_count: unsafe extern "C" fn(*mut c_int) -> c_int =
            symbol(library, "cuDeviceGetCount")?;
        let get: unsafe extern "C" fn(*mut c_int, c_int) -> c_int = symbol(library, "cuDeviceGet")?;
        let get_name: unsafe extern "C" fn(*mut c_char, c_int, c_int) -> c_int =
            symbol(library, "cuDeviceGetName")?;
        let get_attribute: unsafe extern "C" fn(*mut c_int, c_int, c_int) -> c_int =
            symbol(library, "cuDeviceGetAttribute")?;
        check("cuDeviceGetCount", get_count(&mut count))?;
        let describe = |index: c_int| {
            let mut handle = 0;
            let mut major = 0;
            let mut minor = 0;
            let mut name = [0_u8; 256];
            check("cuDeviceGet", get(&mut handle, index))?;
            check(
                "cuDeviceGetAttribute",
                get_attribute(&mut major, CAPABILITY_MAJOR, handle),
            )?;
            check(
                "cuDeviceGetAttribute",
                get_attribute(&mut minor, CAPABILITY_MINOR, handle),
            )?;
            check(
                "cuDeviceGetName",
                get_name(name.as_mut_ptr().cast(), 255, handle),
            )?;
            device(index, &format!("{major}.{minor}"), &name)
        };
        (0..count).map(describe).collect()
    }
}

/// The HIP runtime also answers "no device" to a user who may not open the kernel's driver.
fn check_access(file: &Path) -> Result<(), String> {
    match File::options().read(true).write(true).open(file) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(format!(
            "it cannot open {}: {error}; join the group that owns that file",
            file.display()
        )),
        _ => Ok(()),
    }
}

fn check(library: &Library, backend: Backend, call: &str, code: c_int) -> Result<(), String> {
    if code == 0 {
        return Ok(());
    }
    let mut faults = CUDA_FAULTS.iter().filter(|_| backend == Backend::Cuda);
    let error = match faults.find(|(each, ..)| *each == code) {
        Some((_, name, cure)) => format!("{name} ({code}); {cure}"),
        None => match error_name(library, backend, code) {
            Some(name) => format!("{name} ({code})"),
            None => format!("error {code}"),
        },
    };
    Err(format!("{call} failed with {error}"))
}

pub fn error_name(library: &Library, backend: Backend, code: c_int) -> Option<String> {
    type HipName = unsafe extern "C" fn(c_int) -> *const c_char;
    type CudaName = unsafe extern "C" fn(c_int, *mut *const c_char) -> c_int;
    let mut name = std::ptr::null();
    // SAFETY: the signatures are the headers'. Both take any code, and give a static string or null.
    unsafe {
        match backend {
            Backend::Hip => name = symbol::<HipName>(library, "hipGetErrorName").ok()?(code),
            Backend::Cuda => {
                _ = symbol::<CudaName>(library, "cuGetErrorName").ok()?(code, &mut name)
            }
        }
        (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
    }
}

fn device(index: c_int, gpu: &str, name: &[u8]) -> Result<Device, String> {
    let gpu = gpu
        .parse()
        .map_err(|error| format!("device {index}: {error}"))?;
    Ok(Device {
        index: index.unsigned_abs(),
        gpu,
        name: text(name),
    })
}

fn text(buffer: &[u8]) -> String {
    CStr::from_bytes_until_nul(buffer)
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_driver_that_is_there_and_cannot_be_opened_is_a_fault() {
        // Not even root can open a folder for writing.
        let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
        assert!(check_access(folder).unwrap_err().contains("cannot open"));
        assert_eq!(check_access(&folder.join("absent")), Ok(()));
    }
}
