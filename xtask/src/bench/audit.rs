//! `coverage` on published binaries, against NVIDIA's own listing of them.

use anyhow::Result;
use duct::cmd;

use super::{Bench, compare, medians, time_and_memory};
use crate::corpus::wheels::{cuobjdump, unpacked, wheel};

pub fn run(bench: &Bench) -> Result<()> {
    for (name, member) in [
        ("xformers", "xformers/_C_flashattention3.so"),
        ("bitsandbytes", "bitsandbytes/libbitsandbytes_cuda130.so"),
        ("nvidia_cublas", "nvidia/cu13/lib/libcublasLt.so.13"),
    ] {
        let wheel = wheel(name)?;
        let library = unpacked(&wheel)?.join(member);
        let [ours, theirs] = medians(
            [
                &cmd!(&bench.tool, "coverage", &library),
                &cmd!(cuobjdump()?, "-lelf", &library),
            ],
            5,
        )?;
        compare(&format!("{name}, against cuobjdump -lelf"), ours, theirs);
        let (time, memory) = time_and_memory(&cmd!(&bench.tool, "coverage", wheel).stdout_null())?;
        let size = library.metadata()?.len() as f64 / 1e6;
        println!("    the whole wheel: {time:.1?} and {memory:.0} MB; that member is {size:.0} MB");
    }
    Ok(())
}
