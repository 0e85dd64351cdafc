fn main() {
    #[cfg(feature = "from-source")]
    cargo_gpu_build::build_script();
    #[cfg(not(feature = "from-source"))]
    gpu_prebuilt::build_script();
}
