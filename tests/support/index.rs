//! A local index of wheels, in place of AMD's.

use std::path::Path;

use super::{Project, tools};

/// Packs a folder as `rocm-sdk-core`, with no links and no modes, and lists the index's wheels.
const PACK: &str = r#"
import os, sys, zipfile
source, index, version = sys.argv[1:]
folder = f"{index}/rocm-sdk-core"
os.makedirs(folder, exist_ok=True)
with zipfile.ZipFile(f"{folder}/rocm_sdk_core-{version}-py3-none-linux_x86_64.whl", "w") as wheel:
    for parent, _, names in os.walk(source, followlinks=True):
        for name in names:
            path = os.path.join(parent, name)
            wheel.writestr("_rocm_sdk_core/" + os.path.relpath(path, source), open(path, "rb").read())
    info = f"rocm_sdk_core-{version}.dist-info"
    wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: rocm-sdk-core\nVersion: {version}\n")
    wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-linux_x86_64\n")
    wheel.writestr(f"{info}/RECORD", "")
links = [f'<a href="{name}">{name}</a>' for name in os.listdir(folder) if name.endswith(".whl")]
open(f"{folder}/index.html", "w").write("\n".join(links))
"#;

impl Project {
    /// A user with pip and no compiler, whose AMD index is a folder of the home.
    pub fn with_amds_index(self) -> Self {
        let search_path = std::env::var_os("PATH").unwrap();
        let mut pythons = std::env::split_paths(&search_path).map(|folder| folder.join("python3"));
        let python = pythons.find(|program| program.exists()).unwrap();
        self.script(
            "bin/python3",
            &format!("exec '{}' \"$@\"", python.display()),
        );
        self.script("bin/pip3", "exec python3 -m pip \"$@\"");
        let home = self.home.clone();
        self.without("HIPCC NVCC CARGO_NET_OFFLINE")
            .env("GPU_BUILD_HOME", home.join("downloads"))
            .env(
                "GPU_BUILD_ROCM_INDEX",
                format!("file://{}/index", home.display()),
            )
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

    /// A small wheel, whose hipcc runs `before` and then the real one.
    pub fn publish_small_rocm(&self, version: &str, before: &str) {
        let body = format!("{before}\nexec '{}' \"$@\"", tools::hipcc().display());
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
