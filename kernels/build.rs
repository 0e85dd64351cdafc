//! Compiles the kernels, as the manifest describes.

fn main() {
    cargo_gpu_build::build_script();
}
