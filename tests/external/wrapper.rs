//! A real sccache, backed by a real Redis on loopback.

use std::collections::BTreeSet;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};

use serde_json::Value;

use crate::support::{Project, kernel, project, tools, wait_for};

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

fn free_port() -> String {
    TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
        .to_string()
}

fn serve(p: &Project, program: &str, args: &[&str], port: &str) -> Server {
    let server = Server(
        p.command(tools::installed(&format!("test-tools/bin/{program}")), args)
            .stdout(Stdio::null())
            .spawn()
            .unwrap(),
    );
    wait_for(|| TcpStream::connect(format!("127.0.0.1:{port}")).is_ok());
    server
}

#[test]
fn sccache_does_not_return_the_code_of_other_device_libraries() {
    let port = free_port();
    let p = project("archs = 'gfx90a'\nflags = '--rocm-device-lib-path=bitcode'")
        .file("kernels/k.cu", &kernel("__ocml_sin_f32(*out)"))
        .env("SCCACHE_SERVER_PORT", &port)
        .with_all_headers();
    let original = glob::glob(&format!(
        "{}/**/amdgcn/bitcode",
        tools::installed("rocm/usr/lib").display()
    ));
    let original = original.unwrap().next().unwrap().unwrap();
    p.exec("cp", &["-rL", original.to_str().unwrap(), "bitcode"])
        .ok();
    let server = p
        .with("SCCACHE_START_SERVER", "1")
        .env("SCCACHE_NO_DAEMON", "1");
    let _sccache = serve(&server, "sccache", &[], &port);
    let wrapped = p.with(
        "GPU_BUILD_WRAPPER",
        tools::installed("test-tools/bin/sccache"),
    );
    wrapped.build("").ok();
    let before = p.bytes(&p.bundle_path());

    p.write("sin.c", "float __ocml_sin_f32(float x) { return 7; }");
    p.run(
        tools::llvm("clang"),
        "--target=amdgcn-amd-amdhsa -nogpulib -mcode-object-version=5 -O2 -emit-llvm -c sin.c -o bitcode/ocml.bc",
    )
    .ok();
    wrapped.build("").ok();
    assert!(p.bytes(&p.bundle_path()) != before);
    p.assert_equals_clean_build();
}

#[test]
fn a_second_checkout_with_our_cache_off_hits_for_both_vendors() {
    let redis_port = free_port();
    let sccache = tools::installed("test-tools/bin/sccache");
    let p = project("archs = 'gfx90a sm_80 compute_80'\ninclude = 'include'\ndefines.N = 3\nlibrary.host = { sources = 'host/*.cu', backend = 'cuda' }")
        .file("host/l.cu", &kernel("2"))
        .file("include/v.h", "#define VALUE N")
        .file(
            "kernels/k.cu",
            "#include <v.h>\nnamespace { __global__ void k(int *x) { *x = VALUE; } }\nvoid *keep = (void *)k;",
        )
        .env("GPU_BUILD_CACHE", "off").with_all_headers();
    let _redis = serve(
        &p,
        "redis-server",
        &["--bind", "127.0.0.1", "--port", &redis_port, "--save", ""],
        &redis_port,
    );
    p.build("").ok();
    let unwrapped = p.bytes(&p.bundle_path());

    let archive = p.bytes(&p.result("libhost.a"));

    // Each checkout has an sccache server of its own, as two machines would.
    for (checkout, missed) in [("first", &["CUBIN", "HIP", "PTX"][..]), ("second", &[])] {
        let port = free_port();
        let p = p
            .copy_to(checkout)
            .env("GPU_BUILD_WRAPPER", &sccache)
            .env("SCCACHE_SERVER_PORT", &port);
        let p = p.env(
            "SCCACHE_REDIS_ENDPOINT",
            format!("redis://127.0.0.1:{redis_port}"),
        );
        let _sccache = serve(
            &p.with("SCCACHE_START_SERVER", "1")
                .env("SCCACHE_NO_DAEMON", "1"),
            "sccache",
            &[],
            &port,
        );
        p.build("").ok();
        assert!(p.bytes(&p.bundle_path()) == unwrapped);
        assert!(p.bytes(&p.result("libhost.a")) == archive);
        let stats: Value = serde_json::from_str(
            &p.exec(&sccache, &["--show-stats", "--stats-format=json"])
                .ok()
                .stdout,
        )
        .unwrap();
        let languages = |outcome: &str| {
            stats["stats"][outcome]["counts"]
                .as_object()
                .unwrap()
                .keys()
                .cloned()
                .collect::<BTreeSet<_>>()
        };
        assert_eq!(Vec::from_iter(languages("cache_misses")), missed, "{stats}");
        assert!(
            ["CUBIN", "HIP", "PTX"]
                .iter()
                .all(|step| missed.contains(step) || languages("cache_hits").contains(*step)),
            "{stats}"
        );
    }
}
