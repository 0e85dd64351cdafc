//! A copy or a drop waits for the work that uses its memory, and for no other. A pretend GPU ends
//! the process if a wait is missing.

use std::ptr::null_mut;
use std::time::Duration;

use gpu_bundle::launch::{Buffer, Context, Module, Stream};
use gpu_bundle::{Backend, Out};

use crate::kernels::k::*;
use crate::kernels::other;
use crate::raw::{self, ForeignStream, call, launcher};
use crate::{Case, Result, add, gpu, one};

pub const CASES: &[Case] = &[early_reuse, drops, many_ranges, copied_tables, stored_addresses, foreign_tables, other_libraries, graphs, full_memory];
/// These never wait for the whole device.
pub const NO_WAITS: &[Case] = &[unrelated_work, reuse, overlap, chunks];

/// A stream with a kernel that no one has waited for.
fn busy(gpu: &Context, module: &Module) -> Result<Stream> {
    let (stream, x, mut y) = (gpu.stream()?, gpu.zeros(1)?, gpu.zeros(1)?);
    unsafe { module.launch_on(&stream, one(), add(1, x.read(), y.write())) }?;
    Ok(stream)
}

fn unrelated_work(gpu: &Context, module: &Module) -> Result {
    let (stream, unrelated) = (gpu.stream()?, busy(gpu, module)?);
    let (mut x, mut y) = (gpu.upload(&[1.0])?, gpu.zeros(1)?);
    unsafe { module.launch_on(&stream, one(), add(1, x.read(), y.write())) }?;
    x.upload(&[5.0])?;
    unsafe { module.launch_on(&stream, one(), add(1, x.read(), y.write())) }?;
    assert_eq!(y.download()?, [6.0]);

    let xs = gpu.upload(&[x.read()])?;
    let mut ys = gpu.upload(&[y.write()])?;
    unsafe { module.launch_on(&stream, one(), Batched { xs: xs.read(), ys: ys.write(), count: 1 }) }?;
    let mut result = gpu.pinned(1)?;
    gpu.stream()?.download(&mut result, &y)?;
    assert_eq!(result.as_slice()?, [11.0]);
    drop((x, y, result, stream, gpu.load(&gpu::BUNDLE, "other")?));
    assert!(!unrelated.is_done()?);

    // Memory that no kernel has had does not even wait for the default stream.
    unsafe { module.launch(one(), Heavy {}) }?;
    let end = gpu.record()?;
    assert_eq!(gpu.upload(&[3])?.download()?, [3]);
    assert!(!end.is_done()?);
    unrelated.synchronize()
}

/// A pointer's address, without the record that `address()` makes of it.
fn unrecorded_address(pointer: &Out<f32>) -> u64 {
    let mut bytes = [0; 8];
    gpu_bundle::Plain::to_bytes(pointer, &mut bytes);
    u64::from_le_bytes(bytes)
}

fn reuse(gpu: &Context, module: &Module) -> Result {
    let (stream, x) = (gpu.stream()?, gpu.upload(&[1.0; 50])?);
    let launch = |mut y: Buffer<f32>| {
        let y = y.write();
        let address = unrecorded_address(&y);
        unsafe { module.launch_on(&stream, one(), add(50, x.read(), y)) }.map(|()| address)
    };
    let first = launch(gpu.zeros(50)?)?;
    let dropped = stream.record()?;
    let second = launch(gpu.zeros(50)?)?;
    assert_ne!(first, second);

    // The first buffer's kernel has ended. The second's has not, so nothing has been freed.
    dropped.synchronize()?;
    assert_eq!(launch(gpu.zeros(50)?)?, first);
    stream.synchronize()
}

/// On a pretend GPU, a copy takes one millisecond and a kernel two.
fn overlap(gpu: &Context, module: &Module) -> Result {
    let [up, compute, down] = [gpu.stream()?, gpu.stream()?, gpu.stream()?];
    let (input, mut output) = (gpu.pin(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0])?, gpu.pinned(6)?);
    let mut slots = [gpu.uninit(1)?, gpu.uninit(1)?, gpu.uninit(1)?];
    let start = gpu.record()?;
    for step in 0..6 {
        let slot = &mut slots[step % 3];
        up.upload(&mut *slot, input.slice(step..=step)?)?;
        let (x, y) = slot.write().in_place();
        unsafe { module.launch_on(&compute, one(), add(1, x, y)) }?;
        down.download(output.slice_mut(step..=step)?, &*slot)?;
    }
    assert_eq!(down.record()?.elapsed_since(&start)?, Duration::from_millis(1 + 6 * 2 + 1));
    assert_eq!(output.as_slice()?, [2.0, 4.0, 6.0, 8.0, 10.0, 12.0]);
    down.synchronize()
}

/// Streams that use different ranges of one buffer do not wait for each other.
fn chunks(gpu: &Context, module: &Module) -> Result {
    let streams = [gpu.stream()?, gpu.stream()?];
    let (mut host, mut buffer) = (gpu.pin(&[1.0; 80])?, gpu.uninit(80)?);
    let start = gpu.record()?;
    for (at, stream) in (0..80).zip(streams.iter().cycle()) {
        let mut chunk = buffer.slice_mut(at..=at)?;
        stream.upload(&mut chunk, host.slice(at..=at)?)?;
        let (x, y) = chunk.write().in_place();
        unsafe { module.launch_on(stream, one(), add(1, x, y)) }?;
        stream.download(host.slice_mut(at..=at)?, &chunk)?;
    }
    assert_eq!(gpu.record()?.elapsed_since(&start)?, Duration::from_millis(40 * 4));
    assert_eq!(host.as_slice()?, [2.0; 80]);
    streams[0].synchronize()
}

/// A new buffer does not take over memory that is still in use, however that use came about. This
/// case runs first, when there is no stream yet.
fn early_reuse(gpu: &Context, module: &Module) -> Result {
    let x = gpu.upload(&[1.0])?;
    let replace = |y: Buffer<f32>| {
        drop(y);
        gpu.zeros::<f32>(1).and_then(|_| gpu.synchronize())
    };
    let mut y = gpu.zeros(1)?;
    unsafe { module.launch(one(), add(1, x.read(), y.write())) }?;
    replace(y)?;

    let mut y = gpu.zeros(1)?;
    let pointer = y.write();
    let integers = gpu.upload(&[unrecorded_address(&pointer)])?;
    unsafe { module.launch(one(), add(1, x.read(), pointer)) }?;
    gpu.synchronize()?;
    unsafe { module.launch_on(&gpu.stream()?, one(), Follow { scratch: integers.read().cast() }) }?;
    replace(y)?;

    let (foreign, mut y) = (ForeignStream::new(gpu), gpu.zeros(1)?);
    launcher(module, x.read().as_ptr(), y.write().as_mut_ptr(), foreign.1)?;
    replace(y)?;

    // A later pointer does not make up for one that went elsewhere.
    let mut y = gpu.zeros(2)?;
    launcher(module, x.read().as_ptr(), y.write().address() as _, foreign.1)?;
    unsafe { module.launch(one(), add(1, x.read(), y.write().skip(1))) }?;
    assert_eq!(y.download()?, [1.0, 1.0]);

    // A drop does not wait for a launch in another library's stream.
    unsafe { module.launch_on_raw(foreign.1, one(), add(1, x.read(), y.write())) }?;
    drop(y);
    assert_ne!(raw::status(gpu, ["cuStreamQuery", "hipStreamQuery"], &[foreign.1 as usize]), 0);
    gpu.synchronize()
}

/// The records of so many ranges are merged, and the first is not lost.
fn many_ranges(gpu: &Context, _: &Module) -> Result {
    let (stream, host, mut buffer) = (gpu.stream()?, gpu.pin(&[7])?, gpu.zeros(40)?);
    for at in 0..40 {
        stream.upload(buffer.slice_mut(at..=at)?, &host)?;
    }
    assert_eq!(buffer.slice(..1)?.download()?, [7]);
    Ok(())
}

fn copied_tables(gpu: &Context, module: &Module) -> Result {
    let (stream, mut y, mut result) = (gpu.stream()?, gpu.zeros::<f32>(1)?, gpu.pinned(1)?);
    let (table, mut second, mut third) = (gpu.upload(&[y.write()])?, gpu.zeros(1)?, gpu.zeros(1)?);
    second.copy_from(&table)?;
    stream.copy(&mut third, &second)?;
    unsafe { module.launch_on(&stream, one(), Follow { scratch: third.read().cast() }) }?;
    gpu.stream()?.download(&mut result, &y)?;
    assert_eq!(result.as_slice()?, [1.0]);
    Ok(())
}

/// A library that has a table can reach its targets.
fn foreign_tables(gpu: &Context, module: &Module) -> Result {
    let (foreign, mut y) = (ForeignStream::new(gpu), gpu.zeros::<f32>(1)?);
    let table = gpu.upload(&[y.write()])?;
    raw::launch(module, Follow { scratch: table.read().cast() }, foreign.1)?;
    assert_eq!(y.download()?, [1.0]);
    Ok(())
}

/// Everything is dropped while its work is still queued.
fn drops(gpu: &Context, _: &Module) -> Result {
    let again = Context::new(gpu.device())?;
    let (module, stream) = (again.load(&gpu::BUNDLE, "k")?, again.stream()?);
    let (mut x, mut y) = (gpu.uninit(3)?, gpu.zeros(3)?);
    gpu.stream()?.upload(&mut x, &gpu.pin(&[2.0; 3])?)?;
    unsafe { module.launch_on(&stream, one(), add(3, x.read(), y.write())) }?;
    unsafe { module.launch(one(), add(3, x.read(), y.write())) }?;
    stream.download(&mut gpu.pinned(3)?, &y)?;
    drop((again, module, stream, x));
    let _same_sizes = (gpu.zeros::<f32>(3)?, gpu.pinned::<f32>(3)?);
    assert_eq!(std::thread::spawn(move || y.download()).join().unwrap()?, [4.0; 3]);
    Ok(())
}

/// A kernel finds an address that is not among its arguments, in a stream that has never had it.
fn stored_addresses(gpu: &Context, module: &Module) -> Result {
    let (mut scratch, mut y) = (gpu.zeros(8)?, gpu.zeros(1)?);
    unsafe { module.launch(one(), Keep { scratch: scratch.write(), y: y.write() }) }?;
    unsafe { module.launch_on(&gpu.stream()?, one(), Follow { scratch: scratch.read() }) }?;
    assert_eq!(y.download()?, [1.0]);

    let (variables, mut z) = (gpu.load(&gpu::BUNDLE, "other")?, gpu.zeros(1)?);
    unsafe { variables.launch(one(), other::KeepInVariable { y: z.write() }) }?;
    unsafe { variables.launch_on(&gpu.stream()?, one(), other::FollowVariable {}) }?;
    assert_eq!(z.download()?, [1.0]);

    let foreign = ForeignStream::new(gpu);
    unsafe { module.launch_on_raw(foreign.1, one(), Follow { scratch: scratch.read() }) }?;
    drop(scratch);
    assert_eq!(y.download()?, [2.0]);

    let mut y = gpu.zeros::<f32>(1)?;
    let integers = gpu.upload(&[unrecorded_address(&y.write())])?;
    unsafe { module.launch_on(&gpu.stream()?, one(), Follow { scratch: integers.read().cast() }) }?;
    assert_eq!(y.download()?, [1.0]);
    unsafe { module.launch_on(&gpu.stream()?, one(), Follow { scratch: integers.read().cast() }) }?;
    drop(y);
    gpu.zeros::<f32>(1)?;
    gpu.synchronize()
}

fn other_libraries(gpu: &Context, module: &Module) -> Result {
    let (foreign, stream) = (ForeignStream::new(gpu), gpu.stream()?);
    for raw in [null_mut(), stream.as_raw(), foreign.1] {
        let (mut x, mut y) = (gpu.upload(&[1.0])?, gpu.zeros(1)?);
        launcher(module, x.read().address() as _, y.write().address() as _, raw)?;
        x.upload(&[2.0])?;
        unsafe { module.launch_on_raw(raw, one(), add(1, x.read(), y.write())) }?;
        assert_eq!(y.download()?, [3.0]);

        let (mut x, mut y) = (gpu.uninit(1)?, gpu.zeros(1)?);
        gpu.stream()?.upload(&mut x, &gpu.pin(&[4.0])?)?;
        unsafe { module.launch_on_raw(raw, one(), add(1, x.read(), y.write())) }?;
        drop(x);
        gpu.zeros::<f32>(1)?;
        assert_eq!(y.download()?, [4.0]);
    }

    // A launch has received this pointer, and a launcher gets it too.
    for raw in [null_mut(), stream.as_raw(), foreign.1] {
        let (x, mut y) = (gpu.upload(&[1.0])?, gpu.zeros(1)?);
        let pointer: Out<f32> = y.write();
        let address = pointer.address() as _;
        unsafe { module.launch_on(&stream, one(), add(1, x.read(), pointer)) }?;
        stream.synchronize()?;
        launcher(module, x.read().as_ptr(), address, raw)?;
        assert_eq!(y.download()?, [2.0]);
    }

    // With the stream named, the copies need not wait for any other.
    let (mut x, mut y, mut result) = (gpu.uninit(1)?, gpu.zeros(1)?, gpu.pinned(1)?);
    gpu.synchronize()?;
    let (copies, unrelated) = (gpu.stream()?, busy(gpu, module)?);
    copies.upload(&mut x, &gpu.pin(&[6.0])?)?;
    launcher(module, x.read_on(&stream)?.as_ptr(), y.write_on(&stream)?.as_mut_ptr(), stream.as_raw())?;
    copies.download(&mut result, &y)?;
    assert_eq!((result.as_slice()?, unrelated.is_done()?), (&[6.0][..], false));
    Ok(())
}

/// A launch that another library captures into a graph records no event there.
fn graphs(gpu: &Context, module: &Module) -> Result {
    if gpu.device().backend() == Backend::Cuda {
        let (stream, x, mut y) = (gpu.stream()?, gpu.upload(&[1.0])?, gpu.zeros(1)?);
        call(gpu, ["cuStreamBeginCapture_v2", ""], &[stream.as_raw() as usize]);
        unsafe { module.launch_on(&stream, one(), add(1, x.read(), y.write())) }?;
        call(gpu, ["cuStreamEndCapture", ""], &[stream.as_raw() as usize]);
        assert_eq!(y.download()?, [1.0]);
    }
    Ok(())
}

/// Dropped memory makes room for a new buffer, and only a little of it is ever held back.
fn full_memory(gpu: &Context, module: &Module) -> Result {
    gpu.synchronize()?;
    let free = gpu.free_memory()?;
    let stream = busy(gpu, module)?;
    drop(gpu.uninit::<u8>(free / 10)?);
    assert!(!stream.is_done()?);
    let nearly_all = gpu.uninit::<u8>(free - 100)?;
    let _stream = busy(gpu, module)?;
    drop(nearly_all);
    assert_eq!(gpu.free_memory()?, free);
    Ok(())
}

/// Threads make random copies, launches and drops in shared streams, and compare with a model.
pub fn random(gpu: &Context, module: &Module) -> Result {
    let (streams, ones) = ([gpu.stream()?, gpu.stream()?, gpu.stream()?], gpu.upload(&[1.0; 16])?);
    std::thread::scope(|scope| {
        let (streams, ones) = (&streams, &ones);
        let threads = [1, 2, 3, 4].map(|seed| scope.spawn(move || random_steps(module, streams, ones, seed)));
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}

fn random_steps(module: &Module, streams: &[Stream], ones: &Buffer<f32>, mut state: u64) -> Result {
    let mut below = |limit: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % limit
    };
    let gpu = module.context();
    let mut buffers = [(); 3].map(|()| (gpu.zeros(16).unwrap(), vec![0.0_f32; 16]));
    let (mut host, mut host_model) = (gpu.pinned(16)?, vec![0.0; 16]);
    for step in 0..500 {
        buffers.rotate_left(below(3));
        let [(buffer, model), (source, source_model), _] = &mut buffers;
        let start = below(16);
        let range = start..start + 1 + below(16 - start);
        let (at, stream) = (|| range.clone(), &streams[below(3)]);
        match below(24) {
            0..=6 => {
                let kernel = add(range.len(), ones.read(), buffer.slice_mut(at())?.into_out());
                match below(8) {
                    0 => unsafe { module.launch(one(), kernel) }?,
                    _ => unsafe { module.launch_on(stream, one(), kernel) }?,
                }
                model[at()].iter_mut().for_each(|value| *value += 1.0);
            }
            7..=10 => {
                stream.upload(buffer.slice_mut(at())?, host.slice(at())?)?;
                model[at()].copy_from_slice(&host_model[at()]);
            }
            11..=14 => {
                stream.download(host.slice_mut(at())?, buffer.slice(at())?)?;
                host_model[at()].copy_from_slice(&model[at()]);
            }
            15..=17 => {
                stream.copy(buffer.slice_mut(at())?, source.slice(at())?)?;
                model[at()].copy_from_slice(&source_model[at()]);
            }
            18 => {
                model[at()].fill(step as f32);
                buffer.slice_mut(at())?.upload(&model[at()])?;
            }
            19 => assert_eq!(buffer.slice(at())?.download()?, model[at()]),
            20 => assert_eq!(host.as_slice()?, host_model),
            21 => {
                host_model[start] = step as f32;
                host.as_mut_slice()?[start] = step as f32;
            }
            22 => (*buffer, *model) = (gpu.zeros(16)?, vec![0.0; 16]),
            _ => host = gpu.pin(&host_model)?,
        }
    }
    for (buffer, model) in &buffers {
        assert_eq!(buffer.download()?, *model);
    }
    Ok(())
}
