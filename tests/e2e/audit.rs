//! `coverage` and `inspect` on what others ship: wheels, archives, folders and Windows binaries.

use crate::support::launcher::library;
use crate::support::{Project, kernel, project, simple, tools};

/// Compiles a kernel into the object `path`, for targets such as `80 90`.
fn object(p: &Project, path: &str, numbers: &str) {
    p.write("k.cu", "static __global__ void k(int *p) { *p = 1; }\nstatic void *keep __attribute__((used)) = (void *)k;");
    p.write(path, "");
    let targets = numbers
        .split(' ')
        .map(|n| format!("-gencode arch=compute_{n},code=sm_{n} "));
    p.run(
        tools::cuda("nvcc"),
        &format!("-c k.cu -o {path} {}", String::from_iter(targets)),
    )
    .ok();
}

/// The folder `pkg`, with a binary for two GPUs, one for one, and files with no GPU code.
fn package() -> Project {
    let p = Project::new("audit").file("pkg/__init__.py", "");
    object(&p, "pkg/both.so", "80 90");
    object(&p, "pkg/lib/hopper.so", "90");
    p.exec("cp", &["/bin/true", "pkg/plain"]).ok();
    p
}

fn shell(p: &Project, script: &str) {
    p.exec("sh", &["-ec", script]).ok();
}

/// `file gpu verdict` for each binary.
fn verdicts(p: &Project, args: &str) -> Vec<String> {
    let lines = p
        .gpu(&format!("coverage {args} --message-format json"))
        .json("gpu-binary");
    let spell = |line: &serde_json::Value| {
        ["file", "gpu", "verdict"]
            .map(|key| line[key].as_str().unwrap())
            .join(" ")
    };
    lines.iter().map(spell).collect()
}

#[test]
fn every_kind_of_archive_and_a_folder_give_the_same_lines() {
    let p = package();
    shell(
        &p,
        "mkdir top; cp -r pkg top; ln -s both.so top/pkg/link.so; tar --sort=name -cf a.tar pkg",
    );
    p.write(
        "pkg-1.tar.zst",
        zstd::encode_all(&p.bytes("a.tar")[..], 3).unwrap(),
    );
    shell(
        &p,
        "python3 -m zipfile -c a.whl pkg; python3 -m zipfile -c a.conda pkg-1.tar.zst
               gzip <a.tar >a.crate; bzip2 -k a.tar; xz -k a.tar",
    );
    for input in [
        "top",
        "a.whl",
        "a.conda",
        "a.tar",
        "a.crate",
        "a.tar.bz2",
        "a.tar.xz",
        "pkg-1.tar.zst",
    ] {
        let found = verdicts(&p, &format!("{input} --gpu sm_86"));
        assert_eq!(
            found,
            ["pkg/both.so sm_86 compatible", "pkg/lib/hopper.so sm_86 no"],
            "{input}"
        );
    }
}

#[test]
fn a_package_serves_a_gpu_if_any_of_its_binaries_does() {
    let p = package();
    p.gpu("coverage pkg --gpu sm_80")
        .ok()
        .says("lib/hopper.so sm_80 no - - 0 of 1")
        .says("A100, A30 1 of 2 - 1 of 2");
    p.gpu("coverage pkg --gpu sm_120")
        .fails(1, "pkg has no machine code for sm_120")
        .lacks("archs");
}

#[test]
fn each_of_several_files_must_serve_the_gpu() {
    let p = package();
    p.gpu("coverage pkg/both.so pkg/lib/hopper.so --gpu sm_90")
        .ok();
    p.gpu("coverage pkg/both.so pkg/lib/hopper.so --gpu sm_80")
        .fails(1, "pkg/lib/hopper.so has no machine code");
}

#[test]
fn json_lines_name_their_file() {
    let p = package();
    for (command, reason) in [
        ("coverage --gpu sm_90", "gpu-coverage"),
        ("inspect --arch sm_80", "gpu-inspect"),
    ] {
        assert_eq!(
            p.gpu(&format!("{command} pkg --message-format json"))
                .json(reason)[0]["file"],
            "both.so"
        );
    }
}

#[test]
fn containers_for_single_gpus_are_counted_and_fail_no_other() {
    let p = package();
    object(&p, "ampere.o", "80");
    object(&p, "chip.o", "90a");
    shell(
        &p,
        "ld -r pkg/both.so pkg/lib/hopper.so ampere.o -o lib.so; ld -r pkg/both.so chip.o -o chip.so",
    );
    p.gpu("coverage lib.so --gpu sm_80")
        .ok()
        .says("2 of 3 containers serve sm_80; these do not: lib#2.");
    p.gpu("coverage chip.so --gpu sm_80")
        .ok()
        .says("1 of 2 containers");
}

#[test]
fn needs_follows_the_toolkit_and_the_gpu() {
    let p = package();
    p.run(tools::cuda("nvcc"), "-cubin -arch=sm_80 k.cu").ok();
    for file in ["pkg/both.so", "k.cubin"] {
        p.gpu(&format!("coverage {file} --gpu sm_80"))
            .ok()
            .says("driver 580");
    }
    p.gpu("coverage --arch sm_70,sm_80 --gpu sm_70,sm_89")
        .ok()
        .says("sm_70 driver 384")
        .says("sm_80 driver 520");
}

#[test]
fn needs_follows_the_hip_runtime_that_a_binary_links() {
    let p = library("gfx90a", "");
    p.build("").ok();
    let link = "cc -shared -xc /dev/null -Wl,-soname,libamdhip64.so.9 -o runtime.so; cc -shared -o l.so -Wl,--no-as-needed ./runtime.so -Wl,--whole-archive";
    shell(
        &p,
        &format!(
            "{link} {} -Wl,--no-whole-archive",
            p.result("liblaunchers.a")
        ),
    );
    p.gpu("coverage l.so --gpu gfx90a").ok().says("ROCm 9.0");
}

#[test]
fn dist_and_coverage_know_what_a_library_needs() {
    let p = library("sm_80", "");
    p.gpu("dist --out dist").ok();
    let manifest: serde_json::Value = serde_json::from_str(&p.read("dist/manifest.json")).unwrap();
    assert_eq!(manifest["min_runtimes"]["sm_80"], "13.0");
    p.gpu("coverage --gpu sm_80")
        .ok()
        .says("until this list has been built");
    p.build("").ok();
    p.gpu("coverage --gpu sm_80").ok().says("driver 580");
}

#[test]
fn a_prebuilt_files_libraries_are_read() {
    let p = library("sm_80", "");
    let p = p.clone().file(
        "Cargo.toml",
        &p.read("Cargo.toml")
            .replace("archs =", "prebuilt = 'p.gpub'\narchs ="),
    );
    p.gpu("prebuild").ok();
    assert_eq!(
        verdicts(&p, "p.gpub --gpu sm_80"),
        ["x86_64-unknown-linux-gnu/launchers sm_80 native"]
    );
}

#[test]
fn windows_objects_libraries_and_programs_are_read() {
    let p = Project::new("windows").file("k.cu", &kernel("1"));
    p.run(tools::cuda("nvcc"), "-fatbin -arch=sm_80 k.cu").ok();
    p.write("k.s", ".section .nv_fatb,\"dr\"\n.incbin \"k.fatbin\"\n");
    p.run(
        tools::llvm("clang"),
        "--target=x86_64-pc-windows-msvc -c k.s -o k.obj",
    )
    .ok();
    p.run(
        tools::llvm("lld"),
        "-flavor link /dll /noentry k.obj /out:k.dll",
    )
    .ok();
    p.run(tools::llvm("lld"), "-flavor link /lib k.obj /out:k.lib")
        .ok();
    for file in ["k.obj", "k.dll", "k.lib"] {
        assert_eq!(
            verdicts(&p, &format!("{file} --gpu sm_80")),
            [format!("{file} sm_80 native")]
        );
    }
}

#[test]
fn code_that_amd_has_split_off_is_said_to_be_elsewhere() {
    let source =
        ".section .hip_fatbin,\"a\",@nobits\n.zero 4096\n.section .rocm_kpack_ref,\"a\"\n.byte 1\n";
    let p = Project::new("kpack").file("l.s", source);
    p.run("cc", "-shared l.s -o l.so").ok();
    p.gpu("coverage l.so")
        .exits(2)
        .says("l.so keeps its GPU code in .kpack files");
}

#[test]
fn a_damaged_member_is_named_and_the_others_are_read() {
    let p = package();
    p.write("pkg/cut.so", &p.bytes("pkg/both.so")[..200]);
    p.gpu("coverage pkg --gpu sm_80")
        .ok()
        .says("warning: cut.so is left out");
    shell(&p, "tar czf a.tgz pkg; head -c 3000 a.tgz > cut.tgz");
    p.gpu("coverage cut.tgz").fails(2, "cannot read cut.tgz");
}

#[test]
fn a_decompression_bomb_is_refused_by_what_it_declares() {
    let p = Project::new("bomb");
    let script = "import tarfile, zipfile, gzip
with zipfile.ZipFile('a.whl', 'w', zipfile.ZIP_DEFLATED) as z:
    z.writestr('big.so', b'x'); z.filelist[0].file_size = 1 << 40
header = tarfile.TarInfo('big.so'); header.size = 1 << 32
open('a.tgz', 'wb').write(gzip.compress(header.tobuf()))
nested = b'x'
for _ in range(20): nested = gzip.compress(nested)
open('nested.gz', 'wb').write(nested)";
    p.exec("python3", &["-c", script]).ok();
    for file in ["a.whl", "a.tgz"] {
        p.gpu(&format!("coverage {file}"))
            .fails(2, "it unpacks to more than 256.0 MiB, which is the limit");
    }
    p.gpu("inspect nested.gz")
        .fails(2, "archives inside one another, which is the limit");
}

fn released(archs: &str) -> Project {
    let p = simple(&format!("archs = '{archs}'")).file("kernels/other.cu", &kernel("2"));
    p.gpu("dist --out old").ok();
    p
}

#[test]
fn against_passes_a_release_that_serves_as_much_or_more() {
    let p = released("sm_80").manifest("archs = 'sm_80 sm_90'");
    p.gpu("coverage --against old")
        .ok()
        .says("no GPU is served less well");
}

#[test]
fn against_fails_where_a_gpu_gets_less() {
    let p = released("sm_80 sm_90").manifest("archs = 'sm_80 compute_80'");
    p.gpu("coverage --against old")
        .fails(1, "sm_90: `native` has become `jit`");
    p.gpu("coverage --against old --gpu sm_80").ok();
    p.gpu("dist --out new").ok();
    let lines = p
        .gpu("coverage new --against old --message-format json")
        .exits(1)
        .json("gpu-regression");
    assert_eq!(lines[0]["gpu"], "sm_90");
}

#[test]
fn against_sees_a_single_module_fall_behind() {
    let rule = "rule = [{ sources = 'kernels/other.cu', only = 'sm_90' }]";
    let p = released("sm_80 sm_90").manifest(&format!("archs = 'sm_80 sm_90'\n{rule}"));
    p.gpu("coverage --against old")
        .fails(1, "sm_80 in `other`: `native` has become `no`");
}

#[test]
fn a_large_file_is_summed_up_unless_it_is_filtered() {
    let kernels = (0..200).map(|n| format!("extern \"C\" __global__ void k{n}_() {{}}\n"));
    let p = project("archs = 'sm_80 sm_90'").file("kernels/many.cu", &String::from_iter(kernels));
    p.build("").ok();
    let inspect = |args: &str| p.gpu(&format!("inspect {} {args}", p.bundle_path())).ok();
    inspect("")
        .says("target images size needs")
        .says("this is a summary")
        .lacks("k7_");
    assert_eq!(inspect("--full").count("k7_"), 2);
    assert_eq!(inspect("--arch sm_90").count("k7_"), 1);
    inspect("--kernel k17_").says("k17_").lacks("k7_");
    assert_eq!(
        inspect("--message-format json").json("gpu-inspect")[0]["kernels"]
            .as_array()
            .unwrap()
            .len(),
        200
    );
}
