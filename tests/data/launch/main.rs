//! Runs the cases that its arguments name, on the first GPU of each vendor, AMD's first.

mod hazards;
mod kernels;
mod ordering;
mod raw;
mod refusals;
mod values;

mod gpu {
    gpu_bundle::include_bundle!();
}

use gpu_bundle::launch::{Context, Error, Grid, Module};
use gpu_bundle::{In, Out};

type Result<T = ()> = std::result::Result<T, Error>;
type Case = fn(&Context, &Module) -> Result;

fn main() -> Result {
    let all = Context::all(&gpu::BUNDLE)?;
    for name in std::env::args().skip(1) {
        let cases: &[Case] = match &*name {
            "names" => &[|gpu, _| Ok(println!("{}", gpu.device().name))],
            "values" => values::CASES,
            "bytes" => &[values::bytes],
            "leak" => &[values::leak],
            "ordering" => ordering::CASES,
            "no-waits" => ordering::NO_WAITS,
            "hazards" => hazards::CASES,
            "independent" => hazards::NO_WAITS,
            "random" => &[ordering::random],
            "refusals" => &[refusals::all],
            "clusters" => &[refusals::clusters],
            "fault" => &[refusals::fault],
            "use-after-free" => &[raw::use_after_free],
            "race" => &[raw::race],
            _ => panic!("{name}"),
        };
        for gpu in all.iter().filter(|gpu| gpu.device().index == 0) {
            match gpu.load(&gpu::BUNDLE, "k") {
                Ok(module) => cases.iter().try_for_each(|case| case(gpu, &module))?,
                Err(error) => println!("{error}"),
            }
        }
    }
    Ok(())
}

fn one() -> Grid {
    Grid::linear(1, 64)
}

/// Adds `count` values of `x` to those of `y`.
fn add<'a>(count: usize, x: In<'a, f32>, y: Out<'a, f32>) -> kernels::k::Saxpy<'a> {
    kernels::k::Saxpy { count: count as u32, a: 1.0, x, y }
}
