//! Prints the error of each mistake that only shows at run time.

use gpu_bundle::launch::{Context, Grid, Module};
use gpu_bundle::{Global, Out, driver};

use crate::kernels::k::*;
use crate::kernels::other;
use crate::values::mixed;
use crate::{Result, gpu, one};

fn show<T>(result: Result<T>) {
    match result {
        Ok(_) => println!("done"),
        Err(error) => println!("{error}"),
    }
}

pub fn all(gpu: &Context, module: &Module) -> Result {
    let second = Context::new(&driver::try_devices()?[1])?;
    unsafe {
        show(module.launch(Grid::new([1; 3], [13, 5, 1]), mixed()));
        show(module.launch(Grid::new([1; 3], [65536, 65536, 1]), Heavy {}));
        show(module.launch(Grid::linear(1 << 33, 1), Heavy {}));
        show(module.launch(Grid::linear(1, 512), Heavy {}));
        show(module.launch(Grid::new([1; 3], [1, 1, 128]), Heavy {}));
        show(module.launch(Grid::new([1, 70000, 1], [1; 3]), Heavy {}));
        show(module.launch(Grid::linear(1 << 32, 256), Heavy {}));
        show(module.launch(one().with_shared_bytes(160 << 10), Tiled { y: Out::NULL }));
        show(module.launch(Grid::linear(33 * 256, 256).cooperative(), Heavy {}));
        show(module.launch(Grid::linear(2, 1).with_cluster([2, 1, 1]), Heavy {}));
        show(module.launch(one(), OnlyNvidia {}));
        module.launch(one(), mixed())?;
        show(module.launch(one(), other::Mixed {}));
        show(module.launch_on(&second.stream()?, one(), mixed()));
        show(second.load(&gpu::BUNDLE, "k")?.launch(one().cooperative(), Heavy {}));
    }
    let (mut buffer, stream) = (gpu.zeros::<u32>(2)?, gpu.stream()?);
    show(gpu.zeros::<u64>(usize::MAX / 2));
    show(buffer.upload(&[]));
    show(stream.upload(&mut buffer, &gpu.pinned(3)?));
    show(buffer.slice(1..3));
    show(buffer.slice(5..));
    show(buffer.slice(..=usize::MAX));
    show(buffer.slice(2..1));
    show(buffer.split_at_mut(3));
    show(buffer.copy_from(&second.zeros(2)?));
    show(stream.download(&mut second.pinned(2)?, &buffer));
    show(stream.wait(&second.record()?));
    show(module.global(other::ROPE));
    let variables = gpu.load(&gpu::BUNDLE, "other")?;
    show(variables.global(Global::<u8>::new("other", c"gone", c"gone")));
    show(variables.global(Global::<[f32; 5]>::new("other", c"rope", c"rope")));
    Ok(())
}

pub fn clusters(gpu: &Context, module: &Module) -> Result {
    if gpu.limits().has_clusters {
        let blocks = |count| Grid::linear(count, 1);
        unsafe {
            module.launch(blocks(4), Pairs {})?;
            module.launch(Grid::new([4, 6, 1], [1; 3]).with_cluster([2, 3, 1]), Heavy {})?;
            module.launch(blocks(16).with_cluster([16, 1, 1]).cooperative(), Heavy {})?;
            show(module.launch(blocks(3), Pairs {}));
            show(module.launch(blocks(4).with_cluster([4, 1, 1]), Pairs {}));
            show(module.launch(blocks(4).with_cluster([0, 1, 1]), Heavy {}));
            show(module.launch(blocks(32).with_cluster([32, 1, 1]), Heavy {}));
        }
    }
    Ok(())
}

pub fn fault(gpu: &Context, module: &Module) -> Result {
    let (buffer, mut host) = (gpu.zeros::<u32>(2)?, gpu.pinned(2)?);
    unsafe { module.launch(one(), Crash {}) }?;
    gpu.stream()?.download(&mut host, &buffer)?;
    assert!(host.as_slice().unwrap_err().is_fault());
    show(buffer.download());
    Ok(())
}
