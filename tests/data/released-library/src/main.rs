mod gpu {
    gpu_bundle::include_bundle!();
}
mod kernels;

unsafe extern "C" {
    safe fn launch() -> i32;
}

fn main() {
    let image = gpu::BUNDLE.select(gpu::modules::SCALE, &"sm_86".parse().unwrap());
    let target = image.unwrap().target();
    println!("{target} {} {}", size_of::<kernels::scale::Factor>(), launch());
}
