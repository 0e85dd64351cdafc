//! Each line with a comment must fail to compile with that error, and no other line may fail.
#![allow(unused)]

mod kernels;

use gpu_bundle::launch::*;
use gpu_bundle::*;
use kernels::k::*;
use kernels::other;

type Result = std::result::Result<(), launch::Error>;

fn main() {}

fn names() {
    Saxpi {}; // E0422
}

fn missing(x: Buffer<f32>, mut y: Buffer<f32>) {
    Saxpy { count: 1, x: x.read(), y: y.write() }; // E0063
}

fn types(x: Buffer<f32>, mut y: Buffer<f32>, wide: Buffer<f64>, mut table: Buffer<In<f32>>) {
    Saxpy { count: 1, a: 2.0_f64, x: x.read(), y: y.write() }; // E0308
    Saxpy { count: 1, a: 2.0, x: wide.read(), y: y.write() }; // E0308
    Saxpy { count: 1, a: 2.0, x: x.read(), y: y.read() }; // E0308
    Batched { xs: In::NULL, ys: table.write(), count: 1 }; // E0308
}

fn unchecked(module: &Module, grid: Grid) {
    module.launch(grid, Heavy {}); // E0133
    In::<f32>::at(8); // E0133
}

fn aliases(mut y: Buffer<f32>) {
    Saxpy { count: 1, a: 2.0, x: y.read(), y: y.write() }; // E0502
}

fn dropped_before_a_repeat(module: &Module, grid: Grid, x: Buffer<f32>, mut y: Buffer<f32>) {
    let kernel = Saxpy { count: 1, a: 2.0, x: x.read(), y: y.write() };
    unsafe { module.launch(grid, &kernel) };
    drop(x); // E0505
    y.download(); // E0502
    unsafe { module.launch(grid, &kernel) };
}

fn dropped_under_a_table(gpu: &Context, x: Buffer<f32>, mut y: Buffer<f32>) -> Result {
    let (xs, mut ys) = (gpu.upload(&[x.read()])?, gpu.upload(&[y.write()])?);
    drop(x); // E0505
    y.upload(&[1.0]); // E0499
    Batched { xs: xs.read(), ys: ys.write(), count: 1 };
    Ok(())
}

fn parts(mut buffer: Buffer<f32>, mut second: Buffer<f32>) -> Result {
    let (front, _) = buffer.split_at_mut(1)?;
    buffer.download(); // E0502
    drop(front);
    let (x, _) = second.write().in_place();
    second.upload(&[1.0]); // E0499
    drop(x);
    Ok(())
}

fn copy_onto_itself(stream: &Stream, mut buffer: Buffer<f32>) -> Result {
    stream.copy(&mut buffer, &buffer) // E0502
}

fn copy_types(stream: &Stream, mut buffer: Buffer<f32>, mut pinned: Pinned<f32>, wide: Pinned<f64>) {
    stream.upload(&mut buffer, &wide); // E0277
    stream.upload(&mut buffer, &vec![1.0_f32]); // E0277
    stream.upload(&buffer, &pinned); // E0277
    stream.download(&pinned, &buffer); // E0277
    stream.download(&mut buffer, &pinned); // E0277
}

fn pinned_in_view(stream: &Stream, mut buffer: Buffer<f32>, mut pinned: Pinned<f32>) -> Result {
    let values = pinned.as_slice()?;
    stream.download(&mut pinned, &buffer)?; // E0502
    values.len();
    let values = pinned.as_mut_slice()?;
    stream.upload(&mut buffer, &pinned)?; // E0502
    drop(pinned); // E0505
    values[0] = 1.0;
    Ok(())
}

fn pinned_bytes_that_may_be_invalid(flags: Pinned<bool>) {
    flags.as_slice(); // E0599
}

fn variable_types(module: &Module) -> Result {
    module.global(other::ROPE)?.upload(&[1.0_f32; 5])?; // E0277
    module.global(other::COUNTER)?.upload(&1.0_f32) // E0277
}

fn outliving_the_module(module: Module) -> Result {
    let (rope, function) = (module.global(other::ROPE)?, module.function::<Heavy>()?);
    drop(module); // E0505
    rope.download()?;
    function.as_raw();
    Ok(())
}
