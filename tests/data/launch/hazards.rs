//! Work that depends on other work without an event: through a range, a stored address, a table or
//! another device. A pretend GPU ends the process if a wait is missing.

use std::time::Duration;

use gpu_bundle::launch::{Context, Module};
use gpu_bundle::{In, Out, driver};

use crate::kernels::k::*;
use crate::kernels::other;
use crate::raw::{self, call, launcher};
use crate::{Case, Result, add, gpu, one};

pub const CASES: &[Case] = &[launches, end_pointers, workspaces, variables, shared_tables, earlier_pointers, peers, foreign_workspace];
/// These never wait for the whole device.
pub const NO_WAITS: &[Case] = &[shared_inputs, busy_streams];

fn launches(gpu: &Context, module: &Module) -> Result {
    let (x, mut y, mut z) = (gpu.upload(&[1.0])?, gpu.zeros(1)?, gpu.zeros(1)?);
    unsafe {
        module.launch_on(&gpu.stream()?, one(), add(1, x.read(), y.write()))?;
        module.launch_on(&gpu.stream()?, one(), add(1, y.read(), z.write()))?;
        module.launch_on(&gpu.stream()?, one(), add(1, x.read(), y.write()))?;
        let (xs, mut ys) = (gpu.upload(&[y.read()])?, gpu.upload(&[z.write()])?);
        for _ in 0..2 {
            module.launch_on(&gpu.stream()?, one(), Batched { xs: xs.read(), ys: ys.write(), count: 1 })?;
        }
    }
    assert_eq!(z.download()?, [5.0]);
    Ok(())
}

/// A launch that has only the end of a buffer counts as a use of it.
fn end_pointers(gpu: &Context, module: &Module) -> Result {
    let (stream, x, mut y) = (gpu.stream()?, gpu.zeros(1)?, gpu.zeros(1)?);
    let mut start = y.write();
    unsafe { module.launch(one(), add(1, x.read(), start.reborrow())) }?;
    unsafe { module.launch_on(&stream, one(), add(0, x.read(), start.skip(1))) }?;
    y.download()?;
    assert!(stream.is_done()?);
    Ok(())
}

/// An address is kept among floats, which are then copied, or dropped while a kernel reads them.
fn workspaces(gpu: &Context, module: &Module) -> Result {
    let (mut floats, mut y) = (gpu.zeros::<f32>(2)?, gpu.zeros(1)?);
    unsafe { module.launch_on(&gpu.stream()?, one(), Keep { scratch: floats.write().cast(), y: y.write() }) }?;
    unsafe { module.launch_on(&gpu.stream()?, one(), Follow { scratch: floats.read().cast() }) }?;
    assert_eq!(y.download()?, [1.0]);

    let mut copy = gpu.zeros(2)?;
    copy.copy_from(&floats)?;
    drop(floats);
    unsafe { module.launch_on(&gpu.stream()?, one(), Follow { scratch: copy.read().cast() }) }?;
    drop(copy);
    assert_eq!(y.download()?, [2.0]);

    let mut both = gpu.zeros::<f32>(3)?;
    let (mut front, mut back) = both.split_at_mut(2)?;
    unsafe { module.launch(one(), Keep { scratch: front.write().cast(), y: back.write() }) }?;
    unsafe { module.launch_on(&gpu.stream()?, one(), Follow { scratch: front.read().cast() }) }?;
    assert_eq!(back.download()?, [1.0]);
    Ok(())
}

fn variables(gpu: &Context, module: &Module) -> Result {
    let (owner, mut y) = (gpu.load(&gpu::BUNDLE, "other")?, gpu.zeros(1)?);
    let mut kept = owner.global(other::KEPT)?;
    unsafe { module.launch_on(&gpu.stream()?, one(), Keep { scratch: kept.write().cast(), y: y.write() }) }?;
    unsafe { owner.launch_on(&gpu.stream()?, one(), other::FollowVariable {}) }?;
    assert_eq!(y.download()?, [1.0]);
    Ok(())
}

fn foreign_workspace(gpu: &Context, module: &Module) -> Result {
    let (mut address, mut y) = (0_u64, gpu.zeros(1)?);
    call(gpu, ["cuMemAlloc_v2", "hipMalloc"], &[&raw mut address as usize, 16]);
    unsafe { module.launch(one(), Keep { scratch: Out::at(address).skip(8), y: y.write() }) }?;
    unsafe { module.launch_on(&gpu.stream()?, one(), Follow { scratch: In::at(address + 8) }) }?;
    assert_eq!(y.download()?, [1.0]);
    call(gpu, ["cuMemFree_v2", "hipFree"], &[address as usize]);
    Ok(())
}

/// A library's stream waits for copies of a table's targets, and later copies wait for it.
fn shared_tables(gpu: &Context, module: &Module) -> Result {
    let (stream, mut y, mut result) = (gpu.stream()?, gpu.zeros::<f32>(1)?, gpu.pinned(1)?);
    gpu.stream()?.upload(&mut y, &gpu.pin(&[5.0])?)?;
    let table = gpu.upload(&[y.write()])?;
    raw::launch(module, Follow { scratch: table.read_on(&stream)?.cast() }, stream.as_raw())?;
    gpu.stream()?.download(&mut result, &y)?;
    assert_eq!(result.as_slice()?, [6.0]);

    // A library stores an address too.
    let (mut scratch, mut y) = (gpu.zeros(8)?, gpu.zeros(1)?);
    raw::launch(module, Keep { scratch: scratch.write_on(&stream)?, y: y.write_on(&stream)? }, stream.as_raw())?;
    stream.synchronize()?;
    unsafe { module.launch_on(&gpu.stream()?, one(), Follow { scratch: scratch.read() }) }?;
    assert_eq!(y.download()?, [1.0]);
    Ok(())
}

/// A pointer from `read` may go to any stream, even after a `read_on`.
fn earlier_pointers(gpu: &Context, module: &Module) -> Result {
    let (named, other) = (gpu.stream()?, gpu.stream()?);
    let (mut x, mut y) = (gpu.upload(&[1.0])?, gpu.zeros(1)?);
    let from = x.read();
    unsafe { module.launch(one(), add(1, from, y.write())) }?;
    x.read_on(&named)?;
    let mut z = gpu.zeros(1)?;
    launcher(module, from.as_ptr(), z.write_on(&other)?.as_mut_ptr(), other.as_raw())?;
    x.upload(&[9.0])?;
    assert_eq!(z.download()?, [1.0]);
    Ok(())
}

/// Only the pretend AMD driver has two devices. They can access each other's memory.
fn peers(gpu: &Context, module: &Module) -> Result {
    let second = Context::new(&driver::try_devices()?[1])?;
    if second.device().backend() != gpu.device().backend() {
        return Ok(());
    }
    let (x, mut y) = (gpu.upload(&[1.0])?, second.zeros(1)?);
    second.stream()?.upload(&mut y, &second.pin(&[5.0])?)?;
    unsafe { module.launch_on(&gpu.stream()?, one(), add(1, x.read(), y.write())) }?;
    assert_eq!(y.download()?, [6.0]);
    let table = gpu.upload(&[y.write()])?;
    unsafe { module.launch(one(), Follow { scratch: table.read().cast() }) }?;
    assert_eq!(y.download()?, [7.0]);
    Ok(())
}

/// Launches that share only an input or a module's variables run side by side.
fn shared_inputs(gpu: &Context, module: &Module) -> Result {
    let (variables, first, second) = (gpu.load(&gpu::BUNDLE, "other")?, gpu.stream()?, gpu.stream()?);
    let (x, mut y, mut z) = (gpu.upload(&[1.0])?, gpu.zeros(1)?, gpu.zeros(1)?);
    let start = gpu.record()?;
    for (stream, to) in [(&first, &mut y), (&second, &mut z)] {
        unsafe { variables.launch_on(stream, one(), other::Mixed {}) }?;
        unsafe { module.launch_on(stream, one(), add(1, x.read(), to.write())) }?;
    }
    let end = second.record()?;
    assert_eq!(y.download()?, [1.0]);
    assert!(!second.is_done()?);
    assert_eq!(end.elapsed_since(&start)?, Duration::from_millis(4));
    second.synchronize()
}

/// A pretend GPU ends a stream's work once it has been polled a thousand times.
fn busy_streams(gpu: &Context, module: &Module) -> Result {
    let first = gpu.stream()?;
    unsafe { module.launch_on(&first, one(), Heavy {}) }?;
    let end = first.record()?;
    drop(first);
    let _others = (0..1100).map(|_| gpu.stream()).collect::<Result<Vec<_>>>()?;
    assert!(!end.is_done()?);
    end.synchronize()
}
