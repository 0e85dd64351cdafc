//! A bare Debian 12 in a folder, in which scripts run as an unprivileged user. It has Rust, and a
//! few of the packages that the image `rust:bookworm` has.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use duct::cmd;

use crate::fresh_folder;
use crate::run::quietly;

/// The account that `bootstrap.sh` makes.
const USER: &str = "1000:1000";
/// Nothing here is about the speed of the tool. Only the hashes of the compilers' packages would
/// take long without optimisation.
const CARGO_CONFIG: &str = "\
build = { target-dir = '/srv/kept/target', incremental = false }
profile.dev.debug = false
profile.release = { opt-level = 0, package.sha2.opt-level = 2, package.blake3.opt-level = 2 }
";
/// What tells programs how this machine reaches the package registries.
const NETWORK_FILES: [&str; 3] = [
    "etc/hosts",
    "etc/resolv.conf",
    "etc/ssl/certs/ca-certificates.crt",
];
/// The settings of this machine's apt that its mirror may need.
const APT_SETTINGS: [&str; 4] = [
    "Acquire::Check-Date",
    "Acquire::Check-Valid-Until",
    "Acquire::http",
    "Acquire::https",
];
const NETWORK_VARIABLES: [&str; 4] = ["http_proxy", "https_proxy", "no_proxy", "SSL_CERT_FILE"];
/// The mounts are in a namespace of their own, and so end with the script.
const ENTER: &str = r#"root=$1 rust=$2 user=$3; shift 3
mount --rbind /dev "$root/dev"
mount --types proc proc "$root/proc"
mount --bind --read-only "$rust" "$root/opt/rust"
exec chroot --userspec="$user" --groups= "$root" "$@""#;

pub type Variables = BTreeMap<String, String>;

pub struct Debian {
    root: PathBuf,
    rust: String,
}

impl Debian {
    /// The system and `/srv/kept` stay from one run to the next. The user owns all of `/srv`.
    pub fn open(root: &Path) -> Result<Self> {
        if !root.join("opt/rust").exists() {
            fresh_folder(root)?;
            let script = include_str!("bootstrap.sh");
            quietly(&cmd!("unshare", "--mount", "sh", "-ec", script, "sh", root))
                .context("this trial needs root, and Debian's package debootstrap")?;
        }
        for file in NETWORK_FILES {
            fs_err::copy(Path::new("/").join(file), root.join(file))?;
        }
        let dump = ["dump", "--no-empty"].iter().chain(&APT_SETTINGS);
        let settings = cmd("apt-config", dump).read()? + "\n";
        fs_err::write(root.join("etc/apt/apt.conf.d/99outside"), settings)?;
        let micromamba = cmd!("sh", "-c", "command -v micromamba").read();
        let micromamba = micromamba.context("this trial needs micromamba")?;
        fs_err::copy(micromamba, root.join("opt/micromamba/micromamba"))?;
        let debian = Self {
            root: root.to_owned(),
            rust: cmd!("rustc", "--print=sysroot").read()?,
        };
        let script = r#"mkdir -p "$CARGO_HOME"; echo "$CONFIG" > "$CARGO_HOME/config.toml""#;
        debian.run(script, &[("CONFIG".into(), CARGO_CONFIG.into())].into())?;
        Ok(debian)
    }

    /// Where a path of the Debian system lies on this machine.
    pub fn path(&self, inside: &str) -> PathBuf {
        self.root.join(inside.trim_start_matches('/'))
    }

    /// Runs a script as GitHub runs one for `shell: bash`, in the folder that `PWD` names. The
    /// folders of `MORE_PATH` come first in `PATH`. Returns all that the script prints.
    pub fn run(&self, script: &str, variables: &Variables) -> Result<String> {
        let get = |name: &str| variables.get(name).map_or("", String::as_str);
        let mut command = Vec::from_iter(
            [
                "env",
                "--ignore-environment",
                &format!("--chdir=/{}", get("PWD")),
                &format!("PATH={}/opt/rust/bin:/usr/bin:/bin", get("MORE_PATH")),
                "HOME=/tmp/home",
                "CARGO_HOME=/srv/kept/cargo",
                "MAMBA_ROOT_PREFIX=/srv/kept/mamba",
                // An empty index stands for AMD's, so HIP comes from Debian, as in all tests.
                "GPU_BUILD_ROCM_INDEX=file:///var/opt",
            ]
            .map(String::from),
        );
        let passed =
            std::env::vars().filter(|(name, _)| NETWORK_VARIABLES.contains(&name.as_str()));
        let all = passed.chain(variables.clone());
        command.extend(all.map(|(name, value)| format!("{name}={value}")));
        command.extend(["bash", "-eo", "pipefail", "-c", script].map(String::from));
        let root = self.root.to_string_lossy();
        let enter = ["--mount", "sh", "-ec", ENTER, "sh", &root, &self.rust, USER];
        let args = enter.map(String::from).into_iter().chain(command);
        quietly(&cmd("unshare", args).stdin_null())
    }
}
