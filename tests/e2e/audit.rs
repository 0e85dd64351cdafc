//! `coverage` and `inspect` on what others ship: wheels, archives, folders and Windows binaries.

use serde_json::json;

use crate::support::launcher::library;
use crate::support::{Project, compilers, kernel, once, project, simple, tools};

/// Compiles a kernel into the object `path`, for targets such as `80 90`.
fn object(p: &Project, path: &str, numbers: &str) {
    p.write("k.cu", "static __global__ void k(int *p) { *p = 1; }\nstatic void *keep __attribute__((used)) = (void *)k;");
    let object = once(&format!("an object for {numbers}"), || {
        let targets = numbers
            .split(' ')
            .map(|n| format!("-gencode arch=compute_{n},code=sm_{n} "));
        let command = format!("-c k.cu -o ../k.o {}", String::from_iter(targets));
        p.run(compilers::nvcc(), &command).ok();
        p.bytes("../k.o")
    });
    p.write(path, object);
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
fn a_folder_of_which_only_some_binaries_serve_a_gpu_is_partial() {
    let p = package();
    p.gpu("coverage pkg --gpu sm_90").ok();
    p.gpu("coverage pkg --gpu sm_80")
        .fails(1, "part of pkg has no machine code for sm_80")
        .says("sm_80 is `partial`: it cannot run lib/hopper.so");
    p.gpu("coverage pkg --gpu sm_80 --allow-partial")
        .ok()
        .says("lib/hopper.so sm_80 no - - 0 of 1")
        .says("A100, A30 1 of 2 - 1 of 2 - partial");
    let whole = p
        .gpu("coverage pkg --gpu sm_80 --message-format json")
        .json("gpu-verdict");
    assert_eq!(whole[0]["verdict"], "partial");
    assert_eq!(whole[0]["missing"], json!(["lib/hopper.so"]));
    p.gpu("coverage pkg --gpu sm_120 --allow-partial")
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
fn a_binary_with_a_container_for_fewer_gpus_is_partial_unless_that_is_only_for_a_or_f() {
    let p = Project::new("partial");
    object(&p, "all.o", "80 90 110");
    object(&p, "shorter.o", "80 90a 100f");
    object(&p, "chip.o", "90a");
    shell(
        &p,
        "ld -r all.o shorter.o chip.o -o lib.so; ld -r all.o chip.o -o chip.so
         ld -r all.o shorter.o shorter.o -o worse.so; ld -r all.o all.o shorter.o -o better.so",
    );
    p.gpu("coverage lib.so --gpu sm_110")
        .fails(1, "sm_110 is `partial`: it cannot run lib#2\n")
        .says("CUDA 13 partial")
        .says("--allow-partial");
    let line = p
        .gpu("coverage lib.so --gpu sm_110 --allow-partial --message-format json")
        .ok()
        .json("gpu-binary")
        .remove(0);
    assert_eq!(
        json!([line["verdict"], line["missing"], line["serving"]]),
        json!(["partial", ["lib#2"], 1])
    );
    p.gpu("coverage lib.so chip.so --gpu sm_80,sm_90").ok();
    p.gpu("coverage chip.so --gpu sm_110")
        .ok()
        .says("1 of 2 containers serve sm_110; these do not: chip#2.");
    p.gpu("coverage chip.o --gpu sm_110 --allow-partial")
        .fails(1, "chip.o has no machine code");

    let against = |files: &str| p.gpu(&format!("coverage {files} --gpu sm_110 --allow-partial"));
    against("lib.so --against chip.so").fails(1, "sm_110: `native` has become `partial`");
    against("worse.so --against better.so").fails(1, "more of its code is missing");
    against("better.so --against worse.so").ok();
}

#[test]
fn a_module_that_a_rule_leaves_out_makes_a_bundle_partial_and_does_not_fail_its_package() {
    let rule = "rule = [{ sources = 'kernels/other.cu', only = 'sm_90' }]";
    let p = simple(&format!("archs = 'sm_80 sm_90'\nrequire = 'sm_80'\n{rule}"))
        .file("kernels/other.cu", &kernel("2"));
    p.gpu("coverage --gpu sm_80").ok().says("A30 partial");
    p.gpu("dist --out dist --split").ok();
    assert!(
        p.read("dist/manifest.json")
            .contains(r#""verdict": "partial""#)
    );
    let bundle = format!("dist/{}.gpub", p.name);
    p.gpu(&format!("coverage {bundle} --gpu sm_80"))
        .fails(1, "it cannot run other");
    p.gpu("coverage dist --gpu sm_80").exits(1);
    p.gpu("coverage dist dist/split --gpu sm_90").ok();
    p.gpu("coverage --against dist").ok();

    let mut bytes = p.bytes(&bundle);
    let last = bytes.len() - 20;
    bytes[last] ^= 1;
    p.write("damaged.gpub", bytes);
    p.gpu("coverage damaged.gpub").exits(2);
}

#[test]
fn needs_follows_the_toolkit_and_the_gpu() {
    let p = package();
    p.run(compilers::nvcc(), "-cubin -arch=sm_80 k.cu").ok();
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
    let p = library("sm_80", "runtime = 'none'");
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
    p.run(compilers::nvcc(), "-fatbin -arch=sm_80 k.cu").ok();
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
    p.gpu("coverage pkg --gpu sm_90")
        .ok()
        .says("warning: cut.so is left out");
    shell(&p, "tar czf a.tgz pkg; head -c 3000 a.tgz > cut.tgz");
    p.gpu("coverage cut.tgz").fails(2, "cannot read cut.tgz");
    shell(
        &p,
        "seq 999 | gzip | head -c 100 > pkg/fixture.gz; python3 -m zipfile -c a.whl pkg",
    );
    for input in ["pkg", "a.whl"] {
        p.gpu(&format!("coverage {input} --gpu sm_90"))
            .ok()
            .says("fixture.gz is left out");
    }

    // This member is known to be GPU code, so the folder cannot be said to serve in full.
    p.run(compilers::nvcc(), "-fatbin -arch=sm_90 k.cu").ok();
    p.write("pkg/cut.fatbin", &p.bytes("k.fatbin")[..100]);
    p.gpu("coverage pkg --gpu sm_90")
        .fails(1, "it cannot run cut.fatbin");
}

#[test]
fn an_archive_that_fails_its_checksum_is_refused() {
    let p = Project::new("checksums").file("k.ptx", ".version 8.0\n.target sm_80\n");
    shell(&p, "tar cf a.tar k.ptx");
    let mut encoder = zstd::Encoder::new(Vec::new(), 3).unwrap();
    encoder.include_checksum(true).unwrap();
    std::io::Write::write_all(&mut encoder, &p.bytes("a.tar")).unwrap();
    p.write("good.zst", encoder.finish().unwrap());
    let script = "import bz2, gzip, io, lzma, zipfile
tar = open('a.tar', 'rb').read()
def zipped(*members):
    out = io.BytesIO()
    with zipfile.ZipFile(out, 'w') as z: [z.writestr(*member) for member in members]
    return out.getvalue()
def write(kind, data, at):
    open('good.' + kind, 'wb').write(data)
    data = bytearray(data); data[at] ^= 1
    open('bad.' + kind, 'wb').write(data)
write('gz', gzip.compress(tar), -8)
write('padded.gz', gzip.compress(tar[:700]) + gzip.compress(tar[700:]) + bytes(999), -999 - 8)
write('bz2', bz2.compress(tar), -2)
xz = lzma.compress(tar); write('xz', xz, -13 - 4 * (xz[-8] + 1))
write('zst', open('good.zst', 'rb').read(), -1)
wheel = zipped(('k.ptx', open('k.ptx').read()), ('text', 'x' * 999))
write('whl', wheel, wheel.find(b'sm_80') + 4)
write('text.whl', wheel, wheel.find(b'x' * 999) + 998)
for state in ['good', 'bad']:
    inner = open(state + '.zst', 'rb').read()
    open(state + '.conda', 'wb').write(zipped(('pkg-1.tar.zst', inner)))
    open(state + '.nested.zip', 'wb').write(zipped(('k.ptx', open('k.ptx').read()), ('inner', inner)))";
    p.exec("python3", &["-c", script]).ok();
    for kind in "gz padded.gz bz2 xz zst whl text.whl conda nested.zip".split(' ') {
        p.gpu(&format!("coverage good.{kind}"))
            .ok()
            .lacks("warning");
        p.gpu(&format!("coverage bad.{kind}"))
            .fails(2, &format!("cannot read bad.{kind}: it cannot be unpacked"));
    }
}

#[test]
fn the_names_in_nested_archives_count_against_the_limit() {
    let p = Project::new("names");
    let script = "import tarfile
open('a.tar', 'wb').write(tarfile.TarInfo('a' * (1 << 20)).tobuf(tarfile.GNU_FORMAT))";
    p.exec("python3", &["-c", script]).ok();
    p.write("a.zst", zstd::encode_all(&p.bytes("a.tar")[..], 1).unwrap());
    shell(
        &p,
        "tar cf many.tar --hard-dereference $(yes a.zst | head -200)",
    );
    p.gpu("coverage many.tar")
        .fails(2, "it unpacks to more than 256.0 MiB");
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
