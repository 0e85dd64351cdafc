//! The xtask that `docs/command-line.md` shows.

use std::process::ExitCode;

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match args.first().map(String::as_str) {
        Some("gpu-build") => cargo_gpu_build::cli::run(args),
        _ => ExitCode::FAILURE,
    }
}
