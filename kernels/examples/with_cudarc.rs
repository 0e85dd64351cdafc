//! A kernel's bindings with cudarc's buffers and stream. This needs `gpu-bundle`'s feature `cudarc`.

use cudarc::driver::CudaContext;
use gpu_bundle::launch::{Context, Grid};
use gpu_bundle::{Backend, driver};
use kernels::bindings::saxpy::Saxpy;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let devices = driver::devices_of(Backend::Cuda)?;
    let device = devices.first().ok_or("there is no NVIDIA GPU")?;
    // Both libraries use the device's primary context.
    let stream = CudaContext::new(device.index as usize)?.new_stream()?;
    let module = Context::new(device)?.load(&kernels::BUNDLE, kernels::modules::SAXPY)?;

    let x = stream.clone_htod(&[1.0_f32, 2.0, 3.0])?;
    let mut y = stream.clone_htod(&[10.0_f32, 20.0, 30.0])?;
    let grid = Grid::linear(3, 256);
    let saxpy = Saxpy {
        count: 3,
        a: 1.0,
        x: (&x).into(),
        y: (&mut y).into(),
    };
    // SAFETY: each buffer has `count` floats.
    unsafe {
        module.launch_on_raw(stream.cu_stream().cast(), grid, &saxpy)?;
        // A launch in another stream is ordered with the stream that the buffers belong to.
        module.launch(grid, &saxpy)?;
    }
    let result = stream.clone_dtoh(&y)?;
    stream.synchronize()?;
    println!("{result:?}");
    Ok(())
}
