//! A local index of wheels, in place of AMD's.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use super::{Project, Run, compilers, server, tools};

/// The Python that has pip, without the script that a version manager may put in front of it.
static PYTHON: LazyLock<String> = LazyLock::new(|| {
    let print = "import sys; print(sys.executable, end='')";
    Run::of(Command::new("python3").args(["-c", print]))
        .ok()
        .stdout
});

/// Packs a folder as `rocm-sdk-core`, with no links and no modes, beside an empty wheel for another
/// processor. The index lists no hashes, as AMD's does not. The one in its folder `hashed` does.
const PACK: &str = r#"
import hashlib, os, sys, zipfile
source, index, version = sys.argv[1:]
folder, hashed = f"{index}/rocm-sdk-core", f"{index}/hashed/rocm-sdk-core"
for each in folder, hashed:
    os.makedirs(each, exist_ok=True)
for tag, tree in ("py3-none-linux_aarch64", []), ("py3-none-linux_x86_64", os.walk(source, followlinks=True)):
    with zipfile.ZipFile(f"{folder}/rocm_sdk_core-{version}-{tag}.whl", "w") as wheel:
        for parent, _, names in tree:
            for name in names:
                path = os.path.join(parent, name)
                wheel.writestr("_rocm_sdk_core/" + os.path.relpath(path, source), open(path, "rb").read())
        info = f"rocm_sdk_core-{version}.dist-info"
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: rocm-sdk-core\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n")
        wheel.writestr(f"{info}/RECORD", "")
wheels = sorted(name for name in os.listdir(folder) if name.endswith(".whl"))
sha256 = lambda name: hashlib.sha256(open(f"{folder}/{name}", "rb").read()).hexdigest()
open(f"{folder}/index.html", "w").writelines(f'<a href="{it}">{it}</a>' for it in wheels)
open(f"{hashed}/index.html", "w").writelines(f'<a href="/rocm-sdk-core/{it}#sha256={sha256(it)}">{it}</a>' for it in wheels)
"#;

impl Project {
    /// A user with uv, pip and no compiler, whose AMD index is a folder of the home, served over HTTP.
    /// The tool prefers uv, which starts many times sooner.
    pub fn with_amds_index(self) -> Self {
        self.script("bin/python3", &format!("exec {:?} \"$@\"", *PYTHON));
        self.script("bin/pip3", "exec python3 -m pip \"$@\"");
        symlink(tools::installed("uv/bin/uv"), self.home.join("bin/uv")).unwrap();
        let home = self.home.clone();
        self.without("HIPCC NVCC CARGO_NET_OFFLINE")
            .env("GPU_BUILD_HOME", home.join("downloads"))
            .env(
                "GPU_BUILD_ROCM_INDEX",
                server::serve_folder(home.join("index")),
            )
    }

    pub fn without_uv(self) -> Self {
        std::fs::remove_file(self.home.join("bin/uv")).unwrap();
        self
    }

    /// The user's only client is this uv.
    pub fn with_only_uv(self, uv: &str) -> Self {
        let p = self.without_uv();
        symlink(tools::installed(uv), p.home.join("bin/uv")).unwrap();
        p.script("bin/pip3", "echo 'pip has run' >&2; exit 1");
        p
    }

    /// The same user, with an index that gives hashes.
    pub fn with_hashes_in_index(&self) -> Self {
        let url = server::serve_folder(self.home.join("index"));
        self.with("GPU_BUILD_ROCM_INDEX", format!("{url}/hashed"))
    }

    pub fn publish_rocm(&self, version: &str, contents: &Path) {
        let index = self.home.join("index");
        let args = [
            "-c",
            PACK,
            contents.to_str().unwrap(),
            index.to_str().unwrap(),
            version,
        ];
        self.exec("python3", &args).ok();
    }

    /// A small wheel, whose hipcc runs `before` and then the real clang.
    pub fn publish_small_rocm(&self, version: &str, before: &str) {
        let body = format!("{before}\nexec '{}' \"$@\"", compilers::clang().display());
        self.script("wheel/bin/hipcc", &body);
        self.publish_rocm(version, &self.home.join("wheel"));
    }

    /// The names in the folder of toolchains.
    pub fn toolchain_folders(&self) -> Vec<String> {
        let entries = std::fs::read_dir(self.home.join("downloads/toolchains")).unwrap();
        entries
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect()
    }
}
