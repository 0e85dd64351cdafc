//! Asks rustc what cargo would tell a build script of the platform.

use super::CargoArgs;
use crate::plan::Platform;
use crate::support::env::Env;
use crate::support::error::{Error, Result};

/// Without a `triple`, the platform is this machine's.
pub fn platform(triple: Option<&str>, env: &Env) -> Result<Platform> {
    let args = CargoArgs::default()
        .option("--print", ["host-tuple", "cfg"])
        .option("--target", triple);
    // RUSTFLAGS may set `crt-static`.
    let flags = env
        .get_unwatched("RUSTFLAGS")
        .unwrap_or_default()
        .split_whitespace();
    let args = args.0.into_iter().chain(flags.map(Into::into));
    let output = duct::cmd(env.get_unwatched("RUSTC").unwrap_or("rustc"), args)
        .stdout_capture()
        .stderr_capture()
        .unchecked()
        .run()
        .map_err(|error| Error::io(format!("cannot run rustc: {error}")))?;
    if !output.status.success() {
        let message = String::from_utf8_lossy(&output.stderr);
        return Err(Error::input(message.trim().trim_start_matches("error: ")));
    }
    let text = String::from_utf8_lossy(&output.stdout);
    let mut lines = text.lines();
    let host = lines.next().unwrap_or_default();
    Ok(Platform {
        triple: triple.unwrap_or(host).to_owned(),
        host: host.to_owned(),
        has_static_crt: lines
            .clone()
            .any(|line| line == r#"target_feature="crt-static""#),
        cfgs: lines.filter_map(|line| line.parse().ok()).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_target_feature_makes_the_c_runtime_static() {
        let is_static = |flags: &str| {
            let env = Env::of(&[("RUSTFLAGS", flags)]);
            let platform = platform(Some("x86_64-pc-windows-msvc"), &env);
            platform.unwrap().has_static_crt
        };
        assert!(is_static("-Ctarget-feature=+crt-static"));
        assert!(!is_static("-Ctarget-feature=+sse2"));
        assert!(!is_static(r#"--cfg feature="crt-static""#));
    }
}
