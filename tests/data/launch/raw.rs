//! Plays another library, which calls the driver itself.

use std::ffi::{CString, c_char, c_void};
use std::ptr::null_mut;

use gpu_bundle::launch::{Context, Module};
use gpu_bundle::{Backend, In, Kernel, Out};

use crate::{Result, add, one};

type Handle = *mut c_void;

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: i32) -> Handle;
    fn dlsym(library: Handle, name: *const c_char) -> Handle;
}

/// Calls a driver's function, given both vendors' names. Every argument fits a register or a slot.
pub fn call(gpu: &Context, names: [&str; 2], arguments: &[usize]) {
    assert_eq!(status(gpu, names, arguments), 0, "{names:?}");
}

pub fn status(gpu: &Context, [cuda, hip]: [&str; 2], arguments: &[usize]) -> i32 {
    let (library, name) = match gpu.device().backend() {
        Backend::Cuda => (c"libcuda.so.1", cuda),
        _ => (c"libamdhip64.so.7", hip),
    };
    let mut all = [0; 11];
    all[..arguments.len()].copy_from_slice(arguments);
    let [a, b, c, d, e, f, g, h, i, j, k] = all;
    unsafe {
        let symbol = dlsym(dlopen(library.as_ptr(), 1), CString::new(name).unwrap().as_ptr());
        let function: unsafe extern "C" fn(usize, ...) -> i32 = std::mem::transmute(symbol);
        gpu.with_current(|| function(a, b, c, d, e, f, g, h, i, j, k)).unwrap()
    }
}

/// A stream that is not ordered with the default one, as cudarc's are.
pub struct ForeignStream<'a>(&'a Context, pub Handle);

impl<'a> ForeignStream<'a> {
    pub fn new(gpu: &'a Context) -> Self {
        let mut stream = null_mut();
        call(gpu, ["cuStreamCreate", "hipStreamCreateWithFlags"], &[&raw mut stream as usize, 1]);
        Self(gpu, stream)
    }
}

impl Drop for ForeignStream<'_> {
    fn drop(&mut self) {
        call(self.0, ["cuStreamDestroy_v2", "hipStreamDestroy"], &[self.1 as usize]);
    }
}

/// Adds the first value of `x` to that of `y`, as a library's launcher would.
pub fn launcher(module: &Module, x: *const f32, y: *mut f32, stream: Handle) -> Result {
    launch(module, unsafe { add(1, In::at(x as u64), Out::at(y as u64)) }, stream)
}

pub fn launch<K: Kernel>(module: &Module, mut kernel: K, stream: Handle) -> Result {
    let function = module.function::<K>()?.as_raw() as usize;
    let params = kernel.params();
    let arguments = [function, 1, 1, 1, 1, 1, 1, 0, stream as usize, params.as_ptr() as usize];
    call(module.context(), ["cuLaunchKernel", "hipModuleLaunchKernel"], &arguments);
    Ok(())
}

pub fn use_after_free(gpu: &Context, module: &Module) -> Result {
    let mut address = 0_u64;
    call(gpu, ["cuMemAlloc_v2", "hipMalloc"], &[&raw mut address as usize, 4]);
    unsafe { module.launch(one(), add(1, In::at(address), Out::at(address))) }?;
    call(gpu, ["cuMemFree_v2", "hipFree"], &[address as usize]);
    gpu.synchronize()?;
    println!("freeing has waited");
    Ok(())
}

pub fn race(gpu: &Context, module: &Module) -> Result {
    let (x, mut y) = (gpu.upload(&[1.0])?, gpu.zeros(1)?);
    for stream in [gpu.stream()?, gpu.stream()?] {
        launcher(module, x.read().as_ptr(), y.write().as_mut_ptr(), stream.as_raw())?;
    }
    gpu.synchronize()
}
