//! The `cargo gpu-build` subcommand.

fn main() -> std::process::ExitCode {
    cargo_gpu_build::cli::run(std::env::args_os().skip(1))
}
