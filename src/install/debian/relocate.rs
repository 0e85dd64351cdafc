//! Makes Debian's HIP packages work in the folder that they were unpacked into.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::install::Clients;
use crate::support::error::{Error, Result};
use crate::support::files::newest_first;
use crate::support::{files, os};

/// Before this LLVM, Debian's hipcc works only in `/usr`.
const FIRST_LLVM_WITH_A_MOVABLE_HIPCC: u32 = 18;

/// Relocates the packages in `root`, and returns the compiler's path.
pub fn hip(root: &Path, clients: &Clients<'_>) -> Result<PathBuf> {
    let llvm = above(root, "usr/lib/llvm-*/bin/clang++")?;
    let amdgcn = above(root, "usr/lib/**/amdgcn/bitcode/ocml.bc")?;
    use_own_c_library(root, &llvm, clients)?;

    // Without a sysroot, HIP headers in the host's /usr/include would win.
    let quoted = root
        .to_string_lossy()
        .replace('\\', "\\\\")
        .replace('"', "\\\"");
    let flags = format!("\"--sysroot={quoted}\"\n\"--rocm-path={quoted}/usr\"\n");
    for driver in ["clang", "clang++"] {
        files::write(llvm.join(format!("bin/{driver}.cfg")), &flags)?;
    }
    for (target, link) in [
        (Path::new("usr/lib"), "lib"),
        (&amdgcn, "usr/amdgcn"),
        (&llvm, "llvm"),
    ] {
        if !root.join(link).exists() {
            os::symlink(target, root.join(link))?;
        }
    }
    let major: Option<u32> = llvm
        .to_str()
        .and_then(|path| path.rsplit_once('-')?.1.parse().ok());
    Ok(
        root.join(if major >= Some(FIRST_LLVM_WITH_A_MOVABLE_HIPCC) {
            "usr/bin/hipcc"
        } else {
            "llvm/bin/clang++"
        }),
    )
}

/// The folder two levels above the file that a pattern matches.
fn above(root: &Path, pattern: &str) -> Result<PathBuf> {
    let files = newest_first(root, pattern);
    let folder = files.first().and_then(|file| file.ancestors().nth(2));
    folder
        .map(Path::to_owned)
        .ok_or_else(|| Error::input(format!("the packages hold no {pattern}")))
}

/// The programs need their suite's C library, so they are pointed at its loader.
fn use_own_c_library(root: &Path, llvm: &Path, clients: &Clients<'_>) -> Result<()> {
    let loader = newest_first(root, "usr/lib/*-linux-gnu/ld-linux*.so.*").pop();
    let loader = loader.ok_or_else(|| Error::input("the packages hold no loader"))?;
    let libraries = loader.parent().unwrap_or(root);
    let patchelf = |args: &[&str], folder: &Path, pattern: &str| -> Result<()> {
        for file in newest_first(folder, pattern)
            .iter()
            .filter(|file| is_elf(file))
        {
            let mut command = Command::new(&loader);
            command
                .arg("--library-path")
                .arg(libraries)
                .arg(root.join("usr/bin/patchelf"))
                .args(args)
                .arg(file);
            clients.run(&mut command)?;
        }
        Ok(())
    };
    let interpreter = loader.to_string_lossy();
    let search_path = format!("{}:{}", libraries.display(), llvm.join("lib").display());
    let redirect = [
        "--set-interpreter",
        &interpreter,
        "--force-rpath",
        "--set-rpath",
        &search_path,
    ];
    patchelf(&redirect, llvm, "bin/*")?;
    patchelf(&redirect, root, "usr/bin/hip*")?;
    patchelf(&redirect, root, "usr/bin/rocminfo")?;
    // A library with a search path of its own would not inherit the program's.
    for folder in [libraries, &llvm.join("lib")] {
        patchelf(&["--remove-rpath"], folder, "libLLVM*.so*")?;
        patchelf(&["--remove-rpath"], folder, "libclang-cpp.so*")?;
    }
    Ok(())
}

fn is_elf(file: &Path) -> bool {
    let mut magic = [0; 4];
    let read = fs_err::File::open(file).and_then(|mut file| file.read_exact(&mut magic));
    !file.is_symlink() && read.is_ok() && magic == *b"\x7fELF"
}
