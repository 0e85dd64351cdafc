//! Prebuilt libraries of several toolkits, and for several hosts.

use crate::support::launcher::{library, values};
use crate::support::{Project, tools};

const ARM: &str = "aarch64-unknown-linux-gnu";

#[test]
fn two_crates_in_one_program_each_keep_their_own_cuda_runtime() {
    let p = Project::new("app").with_cargo();
    let mut dependencies = String::new();
    for (name, nvcc) in [
        ("old", tools::installed("cuda12.9/bin/nvcc")),
        ("new", tools::cuda("nvcc")),
        ("twin", tools::cuda("nvcc")),
    ] {
        let package = p.member(name, "archs = 'sm_80'\nlibrary.l.sources = 'l.cu'");
        let member = p.at(&format!("app/{name}")).with_cargo().env("NVCC", nvcc);
        let launcher = format!(
            "static __global__ void k() {{}}\nextern \"C\" int {name}_version() {{\n\
             k<<<1, 1>>>(); int version; cudaRuntimeGetVersion(&version); return version / 1000; }}"
        );
        member.write("l.cu", launcher);
        member.write("src/lib.rs", format!("gpu_bundle::include_bundle!();\nunsafe extern \"C\" {{ pub safe fn {name}_version() -> i32; }}"));
        member.gpu("init --prebuilt").ok();
        member.gpu("prebuild").ok();
        dependencies += &format!("{name} = {{ package = '{package}', path = '{name}' }}\n");
    }
    p.write(
        "Cargo.toml",
        format!(
            "[package]\nname = '{}'\nedition = '2024'\n[dependencies]\n{dependencies}",
            p.name
        ),
    );
    p.write("src/main.rs", r#"fn main() { println!("{} {} {}", old::old_version(), new::new_version(), twin::twin_version()); }"#);
    let p = p.without("NVCC HIPCC");
    p.cargo("run").prints("12 13 13\n");
}

#[test]
fn each_run_adds_a_host_and_drops_those_that_are_stale() {
    let p = library("sm_87", "runtime = 'none'");
    let p = p.clone().file(
        "Cargo.toml",
        &p.read("Cargo.toml")
            .replace("archs =", "prebuilt = 'p.gpub'\narchs ="),
    );
    p.gpu("prebuild").ok();
    p.gpu(&format!("prebuild --check --target {ARM}"))
        .fails(1, "does not have the library `launchers` for aarch64");
    p.gpu(&format!("prebuild --target {ARM}"))
        .ok()
        .says("2 archives");
    p.gpu(&format!("prebuild --check --target {ARM}")).ok();
    p.gpu("prebuild").ok().says("Fresh p.gpub");
    p.write("values.h", values(2, 2));
    p.gpu("prebuild").ok().says("1 archive,").says(&format!(
        "the libraries for {ARM} are dropped, since host/../values.h changed"
    ));
}
