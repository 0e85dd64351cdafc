//! A Wine prefix with NVIDIA's own nvcc.exe and cargo.exe. Microsoft's compiler and AMD's SDK cannot
//! be had, so the clang inside zig.exe stands in for both.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Context, Result};
use duct::{Expression, cmd};

use super::{Toolchain, conda, link, pip, step};
use crate::{find, repository, write};

pub const MSVC_FOLDER: &str = r"C:\VS\VC\Tools\MSVC\14.44.35207\bin\Hostx64\x64";
const EMPTY_HEADERS: &str = "assert.h cmath crtdefs.h cstdarg cstdlib ctype.h functional math.h new \
                             stdio.h stdlib.h string.h time.h utility";
const AS_CL: &str = r"C:\zig\zig.exe clang --driver-mode=cl --target=x86_64-pc-windows-msvc -w
    -fms-compatibility-version=19.44 -U__clang__ -imsvc C:\stubs -imsvc C:\zig\lib\include";
const AS_ROCM_CLANG: &str = r"C:\zig\zig.exe clang --driver-mode=g++ --target=x86_64-w64-windows-gnu
    --rocm-path=C:\rocm -B C:\rocm\bin -resource-dir C:\zig\lib -nostdlibinc -Qunused-arguments
    -idirafter C:\cxx -idirafter C:\cxx\x86_64-w64-mingw32 -idirafter C:\mingw -Xclang -fwchar-type=int";

pub fn command<S: AsRef<OsStr>>(prefix: &Path, args: impl IntoIterator<Item = S>) -> Expression {
    cmd("wine", args.into_iter().map(|arg| arg.as_ref().to_owned()))
        .env("WINEPREFIX", prefix.join("prefix"))
        .env("WINEDEBUG", "-all")
        .env("WINEDLLOVERRIDES", "mscoree=;mshtml=;winemenubuilder.exe=d")
}

pub fn install(prefix: &Path) -> Result<()> {
    step(
        "starting Wine, from Debian's wine and wine64",
        command(prefix, ["wineboot", "--init"]),
    )?;
    let drive = prefix.join("prefix/drive_c");
    mingw(
        "random.c",
        &["-shared"],
        &drive.join("windows/system32/bcryptprimitives.dll"),
    )?;

    let wheels = prefix.join("wheels");
    let mut request = vec![
        "--platform=win_amd64",
        "--only-binary=:all:",
        "--no-deps",
        "ziglang==0.15.2",
    ];
    request.extend([
        "nvidia-cuda-nvcc==13.0.*",
        "nvidia-nvvm==13.0.*",
        "nvidia-cuda-crt==13.0.*",
        "nvidia-cuda-runtime==13.0.*",
        "nvidia-cuda-cccl==13.0.*",
    ]);
    pip(&wheels, &request)?;
    link(&wheels.join("nvidia/cu13"), &drive.join("cuda"))?;
    link(&wheels.join("ziglang"), &drive.join("zig"))?;
    let rust = [
        "--platform=win-64",
        "--no-deps",
        "rust=1.93.1",
        "rust-std-x86_64-pc-windows-msvc=1.93.1",
    ];
    conda(&prefix.join("rust"), &rust)?;
    link(&prefix.join("rust/Library"), &drive.join("rust"))?;
    stand_in_for_msvc(&drive)?;
    stand_in_for_rocm(&drive)
}

fn stand_in_for_msvc(drive: &Path) -> Result<()> {
    launcher(
        AS_CL,
        &drive
            .join(MSVC_FOLDER[3..].replace('\\', "/"))
            .join("cl.exe"),
    )?;
    // nvcc refuses a cl.exe that does not have these above it.
    for name in ["vcvars64", "vcvarsall"] {
        write(
            &drive.join(format!("VS/VC/Auxiliary/Build/{name}.bat")),
            "@echo off\r\n",
        )?;
    }
    for name in EMPTY_HEADERS.split(' ') {
        write(&drive.join("stubs").join(name), "")?;
    }
    write(&drive.join("stubs/corecrt.h"), include_str!("corecrt.h"))
}

fn stand_in_for_rocm(drive: &Path) -> Result<()> {
    let rocm = drive.join("rocm");
    let linux = Toolchain::Clang19.install()?.join("opt/rocm");
    launcher(AS_ROCM_CLANG, &rocm.join("bin/clang++.exe"))?;
    let lld = find(drive, "rust/lib/rustlib/*/bin/rust-lld.exe")?.pop();
    fs_err::copy(lld.context("Rust has no linker")?, rocm.join("bin/lld.exe"))?;
    fs_err::copy(
        linux.join("share/hip/version"),
        rocm.join("bin/.hipVersion"),
    )?;
    cmd!(
        "cp",
        "-rL",
        linux.join("include"),
        linux.join("amdgcn"),
        &rocm
    )
    .run()?;
    // This header knows only Microsoft's compiler as one for Windows.
    let header = rocm.join("include/hip/amd_detail/amd_warp_functions.h");
    write(
        &header,
        &fs_err::read_to_string(&header)?.replace("_MSC_VER", "_WIN32"),
    )?;
    for pattern in ["__clang_hip*", "__clang_cuda*", "cuda_wrappers"] {
        for file in find(&linux, &format!("llvm/lib/clang/19/include/{pattern}"))? {
            cmd!("cp", "-r", file, drive.join("zig/lib/include")).run()?;
        }
    }
    let cxx = find(
        Path::new("/usr/lib/gcc/x86_64-w64-mingw32"),
        "*/include/c++",
    )?
    .pop();
    link(
        &cxx.context("mingw has no C++ headers")?,
        &drive.join("cxx"),
    )?;
    link(
        Path::new("/usr/x86_64-w64-mingw32/include"),
        &drive.join("mingw"),
    )
}

fn launcher(command: &str, program: &Path) -> Result<()> {
    let command = Vec::from_iter(command.split_whitespace()).join(" ");
    mingw(
        "launcher.c",
        &[&format!("-DPREFIX=L{command:?}"), "-lshlwapi"],
        program,
    )
}

/// Compiles one of the C files of this folder for Windows.
pub fn mingw(source: &str, flags: &[&str], output: &Path) -> Result<()> {
    fs_err::create_dir_all(output.with_file_name(""))?;
    let source = repository().join("xtask/src/toolchains/wine").join(source);
    let args = [source.as_path(), Path::new("-o"), output]
        .into_iter()
        .chain(flags.iter().map(Path::new));
    step(
        "compiling with Debian's g++-mingw-w64-x86-64-win32",
        cmd("x86_64-w64-mingw32-gcc", args),
    )
}
