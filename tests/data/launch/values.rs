//! What arrives on the device, and what comes back.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use gpu_bundle::float::F16;
use gpu_bundle::launch::{Buffer, Context, Error, Event, Grid, Module, Pinned, Stream};
use gpu_bundle::{In, Plain};

use crate::kernels::k::*;
use crate::kernels::other;
use crate::{Case, Result, add, gpu, one};

pub const CASES: &[Case] = &[whole_buffers, ranges, pinned, variables, tables, arguments, events, limits];

const fn is_shareable<T: Send + Sync + UnwindSafe + RefUnwindSafe + Unpin + std::fmt::Debug>() {}
const _: () = is_shareable::<(Context, Module, Buffer<f32>, Pinned<f32>, Stream, Event)>();

struct Counter(AtomicU32);

impl Plain for Counter {
    fn from_bytes(bytes: &[u8]) -> Self {
        Self(u32::from_bytes(bytes).into())
    }

    fn to_bytes(&self, bytes: &mut [u8]) {
        self.0.load(Relaxed).to_bytes(bytes)
    }
}

pub fn mixed() -> Mixed<'static> {
    let tile = Tile { rows: -2, on: true, mode: Mode::Slow, scale: 1.0 };
    let from = unsafe { In::at(0x1000) }.skip(2);
    Mixed { c: 7, d: 2.0, tile, from, n: 9, v: Float4 { w: 1.0, ..Float4::zeroed() } }
}

pub fn bytes(gpu: &Context, module: &Module) -> Result {
    let grid = Grid::new([2, 3, 4], [8, 4, 2]).with_shared_bytes(60000);
    unsafe {
        module.launch_on(&gpu.stream()?, grid, mixed())?;
        module.launch_on(&gpu.stream()?, grid, &mixed())?;
        module.launch(Grid::linear(1, 1), Vectors { v: Float2 { x: 1.0, y: 2.0 } })?;
        module.launch(Grid::linear(32 * 256, 256).cooperative(), Heavy {})?;
        module.launch(Grid::linear(0, 32), Crash {})
    }
}

pub fn leak(gpu: &Context, _: &Module) -> Result {
    unsafe extern "C" {
        fn _exit(status: i32) -> !;
    }
    let bundle = gpu_bundle::Bundle::open(concat!(env!("GPU_BUNDLE_DIR"), "/bundle.gpub"))?;
    let module = gpu.load(&bundle, "k")?;
    let image = module.image().bytes()?;
    let (start, before) = (image.as_ptr(), image.to_vec());
    std::mem::forget(module);
    drop(bundle);
    println!("{}", unsafe { std::slice::from_raw_parts(start, before.len()) } == before);

    // A copy outlives a forgotten stream and a forgotten buffer.
    let (stream, buffer, mut result) = (gpu.stream()?, gpu.upload(&[5])?, gpu.pinned(1)?);
    stream.download(&mut result, &buffer)?;
    std::mem::forget((stream, buffer));
    println!("{:?}", result.as_slice()?);
    // A pretend GPU reports a leak when the process exits in the usual way.
    unsafe { _exit(0) }
}

fn whole_buffers(gpu: &Context, _: &Module) -> Result {
    // This takes two chunks.
    let many: Vec<u128> = (0..1_100_000).collect();
    assert!(gpu.upload(&many)?.download()? == many);
    assert!(gpu.zeros::<f32>(0)?.download()?.is_empty());
    let mut tiles = gpu.zeros::<Tile>(2)?;
    tiles.upload(&[mixed().tile; 2])?;
    assert_eq!(tiles.download()?, [mixed().tile; 2]);
    let counters = gpu.upload(&[Counter(7.into())])?;
    assert_eq!(counters.download()?[0].0.load(Relaxed), 7);
    assert_eq!(gpu.upload(&[counters.read()])?.download()?, [counters.read()]);
    assert_eq!(gpu.upload(&[F16(3)])?.download()?[0].0, 3);

    // A pretend GPU fills new memory with 0xcd, which is no `bool` and no pointer.
    assert_eq!(gpu.uninit::<bool>(1)?.download()?, [true]);
    assert_eq!(gpu.uninit::<In<f32>>(1)?.download()?, [In::NULL]);
    Ok(())
}

fn ranges(gpu: &Context, _: &Module) -> Result {
    let mut buffer = gpu.upload(&[1, 2, 3, 4, 5, 6])?;
    assert_eq!(buffer.slice(1..=2)?.download()?, [2, 3]);
    assert_eq!(buffer.slice(2..)?.slice(1..3)?.download()?, [4, 5]);
    assert_eq!(buffer.slice(6..)?.download()?, []);
    buffer.slice_mut(4..)?.upload(&[8, 9])?;
    let (mut front, mut back) = buffer.split_at_mut(3)?;
    front.slice_mut(..2)?.copy_from(back.slice(1..)?)?;
    back.slice_mut(..1)?.fill_zeros()?;
    let mut copy = gpu.uninit(6)?;
    copy.copy_from(&buffer)?;
    assert_eq!(copy.download()?, [8, 9, 3, 0, 8, 9]);
    Ok(())
}

fn pinned(gpu: &Context, _: &Module) -> Result {
    let stream = gpu.stream()?;
    let mut host = gpu.pinned::<u16>(4)?;
    assert_eq!(host.as_slice()?, [0; 4]);
    host.as_mut_slice()?.copy_from_slice(&[1, 2, 3, 4]);
    let (mut first, mut second) = (gpu.uninit(4)?, gpu.uninit(4)?);
    stream.upload(&mut first, &host)?;
    stream.fill_zeros(&mut second)?;
    stream.copy(second.slice_mut(1..3)?, first.slice(2..)?)?;
    stream.download(host.slice_mut(1..)?, second.slice(..3)?)?;
    stream.upload(first.slice_mut(..0)?, host.slice(4..)?)?;
    assert_eq!(host.as_slice()?, [1, 0, 3, 4]);
    assert!(gpu.pinned::<f64>(0)?.as_slice()?.is_empty());

    let (mut tiles, mut back) = (gpu.uninit(1)?, gpu.pinned(1)?);
    stream.upload(&mut tiles, &gpu.pin(&[mixed().tile])?)?;
    stream.download(&mut back, &tiles)?;
    assert_eq!(back.to_vec()?, [mixed().tile]);
    Ok(())
}

fn variables(gpu: &Context, _: &Module) -> Result {
    let (module, stream) = (gpu.load(&gpu::BUNDLE, "other")?, gpu.stream()?);
    let mut y = gpu.zeros(4)?;
    module.global(other::ROPE)?.upload(&[1.0, 2.0, 3.0, 4.0])?;
    unsafe { module.launch_on(&stream, one(), other::Rotate { y: y.write() }) }?;
    assert_eq!(module.global(other::COUNTER)?.download()?, 8);

    // Each copy is ordered with the launches on both sides of it.
    let mut rope = module.global(other::ROPE)?;
    unsafe { module.launch_on(&stream, one(), other::Rotate { y: y.write() }) }?;
    rope.upload(&vec![10.0; 4])?;
    unsafe { module.launch_on(&stream, one(), other::Rotate { y: y.write() }) }?;
    gpu.stream()?.upload(rope.slice_mut(2..)?, &gpu.pin(&[0.0; 2])?)?;
    unsafe { module.launch_on(&stream, one(), other::Rotate { y: y.write() }) }?;
    module.global(other::COUNTER)?.upload(&0)?;
    assert_eq!(y.download()?, [22.0, 24.0, 16.0, 18.0]);
    assert_eq!(rope.download()?, [10.0, 10.0, 0.0, 0.0]);
    assert!(matches!(rope.upload(&[1.0][..]), Err(Error::Length { buffer: 4, values: 1, .. })));

    module.global(other::KEPT)?.upload(&y.write())?;
    unsafe { module.launch_on(&stream, one(), other::FollowVariable {}) }?;
    let mut first = gpu.pinned(1)?;
    gpu.stream()?.download(&mut first, y.slice(..1)?)?;
    assert_eq!(first.as_slice()?, [23.0]);
    assert_eq!(gpu.load(&gpu::BUNDLE, "other")?.global(other::COUNTER)?.download()?, 7);
    Ok(())
}

fn tables(gpu: &Context, module: &Module) -> Result {
    let x = gpu.upload(&[1.0, 2.0])?;
    let (mut y, mut z) = (gpu.zeros(1)?, gpu.zeros(1)?);
    let xs = gpu.upload(&[x.read(), x.read().skip(1)])?;
    let mut ys = gpu.upload(&[y.write(), z.write()])?;
    for _ in 0..2 {
        unsafe { module.launch(one(), Batched { xs: xs.read(), ys: ys.write(), count: 2 }) }?;
    }
    assert_eq!((y.download()?, z.download()?), (vec![2.0], vec![4.0]));
    Ok(())
}

fn arguments(gpu: &Context, module: &Module) -> Result {
    let mut buffer = gpu.upload(&[1.0, 2.0, 3.0, 4.0])?;
    unsafe {
        let (x, y) = buffer.write().in_place();
        let mut double = add(4, x, y);
        module.launch(one(), &double)?;
        double.count = 2;
        module.launch(one(), &mut double)?;
        assert_eq!(buffer.download()?, [4.0, 8.0, 6.0, 8.0]);

        let (front, mut back) = buffer.split_at_mut(2)?;
        module.launch(one(), add(2, front.read(), back.write()))?;
        let (mut front, back) = buffer.write().split_at(2);
        let back = In::from(back);
        module.launch(one(), add(1, back, front.reborrow()))?;
        module.launch(one(), add(2, back, front))?;
    }
    assert_eq!(buffer.download()?, [24.0, 24.0, 10.0, 16.0]);
    Ok(())
}

/// On a pretend GPU, each kernel takes two milliseconds.
fn events(gpu: &Context, module: &Module) -> Result {
    let (first, second) = (gpu.stream()?, gpu.stream()?);
    let (x, mut y) = (gpu.upload(&[1.0])?, gpu.zeros(1)?);
    let start = gpu.record()?;
    unsafe { module.launch_on(&first, one(), add(1, x.read(), y.write())) }?;
    second.wait(&first.record()?)?;
    unsafe { module.launch_on(&second, one(), add(1, x.read(), y.write())) }?;
    let end = second.record()?;
    assert!(!end.is_done()? && !end.as_raw().is_null());
    assert_eq!(end.elapsed_since(&start)?, Duration::from_millis(4));
    assert_eq!(start.elapsed_since(&end)?, Duration::ZERO);
    assert!(end.is_done()? && first.is_done()?);
    assert_eq!(y.download()?, [2.0]);
    Ok(())
}

fn limits(gpu: &Context, module: &Module) -> Result {
    let limits = gpu.limits();
    assert_eq!((limits.multiprocessors, limits.wave_size), (4, module.image().wave_size()));
    assert_eq!((limits.max_threads_per_block, limits.max_threads_per_multiprocessor), (1024, 2048));
    assert_eq!((limits.memory_bytes, limits.max_blocks[0]), (1 << 28, i32::MAX as u32));
    gpu.synchronize()?;
    let before = gpu.free_memory()?;
    let _buffer = gpu.uninit::<u8>(1000)?;
    assert_eq!(gpu.free_memory()?, before - 1000);

    let tiled = module.function::<Tiled>()?;
    assert_eq!((tiled.static_shared_bytes(), tiled.registers(), tiled.local_bytes()), (1024, 24, 16));
    assert_eq!(tiled.blocks_per_multiprocessor(256, 0)?, 8);
    assert_eq!(module.function::<Heavy>()?.max_threads(), 256);
    Ok(())
}
