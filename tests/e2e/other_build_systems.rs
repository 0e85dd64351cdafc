//! What serves a crate whose GPU code another build system compiles. CMake itself is tested in
//! `tests/external`.

use crate::support::{Project, compilers, project, tools};

#[test]
fn a_package_with_no_sources_has_a_list() {
    let p = project("archs = 'sm_80 compute_80 gfx90a'\nsources = []").without("NVCC HIPCC");
    p.gpu("targets -q --as CUDAARCHS").prints("80\n");
    p.gpu("targets -q --as GPU_TARGETS").prints("gfx90a\n");
    p.gpu("targets --as CUDA_ARCHS")
        .fails(2, "how the variable `CUDA_ARCHS` spells");
    p.gpu("coverage --gpu sm_86,gfx90a")
        .says("compatible sm_80");
    p.gpu("coverage --gpu gfx942")
        .fails(1, "no machine code for gfx942");
    p.gpu("--dry-run").says("only its build script knows");
    p.build("").fails(2, "nothing to build");
}

#[test]
fn a_toolkits_library_must_be_known_and_is_listed_in_the_pin() {
    let pinning = |libraries: &str| {
        let pin = format!("toolchain.cuda = {{ version = '13.0', libraries = {libraries} }}");
        project(&format!("archs = 'sm_80'\nsources = []\n{pin}"))
    };
    pinning("['cublass']")
        .gpu("targets")
        .fails(2, "did you mean `cublas`?");
    let p = pinning("['cublas']");
    p.gpu("toolchain install --with cufft")
        .fails(2, "is pinned, so its libraries must be listed");
    p.gpu("toolchain install --with rocblas")
        .fails(2, "not a library that comes with cuda");
    p.gpu("toolchain install --locked")
        .fails(2, "needs an entry for cuda@13.0 with cublas");
}

/// The verdicts of some GPUs on a file.
fn verdicts(p: &Project, file: &str, gpus: &str) -> Vec<String> {
    let run = p.gpu(&format!(
        "coverage {file} --gpu {gpus} --message-format json"
    ));
    let all = run.json("gpu-verdict").into_iter();
    all.map(|it| it["verdict"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn an_archive_of_relocatable_code_counts_as_it_will_be_loaded() {
    let p = Project::new("files")
        .file(
            "a.cu",
            "__device__ int f(); __global__ void k(int *out) { *out = f(); }",
        )
        .file("b.cu", "__device__ int f() { return 1; }");
    let both =
        "-gencode arch=compute_80,code=[sm_80,compute_80] -gencode arch=compute_90,code=sm_90";
    p.run(compilers::nvcc(), &format!("-dc {both} a.cu b.cu"))
        .ok();
    let libraries = tools::installed("cuda13/nvidia/cu13/lib");
    let link = format!(
        "-dlink -L{} -arch=sm_80 a.o b.o -o link.o",
        libraries.display()
    );
    p.run(compilers::nvcc(), &link).ok();
    p.run("ar", "qc unlinked.a a.o b.o").ok();
    p.run("ar", "qc linked.a a.o link.o b.o").ok();
    assert_eq!(
        verdicts(&p, "unlinked.a", "sm_75,sm_80,sm_90"),
        ["no", "native", "native"]
    );
    // The link has left sm_90 out, so that GPU gets the objects' PTX.
    assert_eq!(
        verdicts(&p, "linked.a", "sm_75,sm_80,sm_90"),
        ["no", "native", "jit"]
    );

    for driver in ["no-offload-new-driver", "offload-new-driver"] {
        let targets = "--offload-arch=gfx90a:xnack+ --offload-arch=gfx11-generic";
        let flags = format!("-x hip -fgpu-rdc --{driver} {targets} -c b.cu");
        p.run(compilers::clang(), &flags).ok();
        p.run("ar", "rc hip.a b.o").ok();
        let gpus = "gfx90a:xnack+,gfx942,gfx1101";
        assert_eq!(verdicts(&p, "hip.a", gpus), ["native", "no", "compatible"]);
        p.gpu("inspect hip.a").says("gfx11-generic bitcode");
    }
}
