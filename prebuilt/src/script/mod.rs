//! The build script. It cannot plan a build. Instead it checks that the crate and the build match
//! what `prebuild` recorded, and then prints what the script of `cargo-gpu-build` would.

mod cargo;
#[cfg(feature = "fetch")]
mod fetch;
pub mod keys;
pub mod lock;
mod wanted;

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use gpu_bundle::Target;
use gpu_bundle::internal::Index;
use toml::de::DeValue;

use self::cargo::{OWN_FOLDER, given, tell, watched};
use self::lock::{PrebuiltLock, Variant, entries, find, lock_path, string, strings};
use crate::file::{Archive, Frame, PrebuiltFile};
use crate::inputs::{CurrentBuild, hash};
use crate::link::Host;
use crate::link_folder::has_static_crt;
use crate::shared::{
    BYTES_FILE, FETCH_KEY, INCLUDED_BYTES, STUB_CFG, Stub, is_packaged, stub_warning,
};
use crate::stand_in::EMULATE_VARIABLE;
use crate::watch::Watch;

struct BuildScript<'a> {
    package: String,
    root: PathBuf,
    out_dir: PathBuf,
    triple: String,
    manifest_text: &'a str,
    manifest: DeValue<'a>,
}

pub fn run() {
    if let Err(message) = start() {
        tell("error", message);
    }
}

fn start() -> Result<(), String> {
    let required = |name: &str| {
        given(name).ok_or(format!(
            "{name} is not set: this must run in a build script"
        ))
    };
    let root = PathBuf::from(required("CARGO_MANIFEST_DIR")?);
    let manifest_text = read_text(&root.join("Cargo.toml"))?;
    let script = BuildScript {
        package: required("CARGO_PKG_NAME")?,
        root,
        out_dir: required("OUT_DIR")?.into(),
        triple: required("TARGET")?,
        manifest_text: &manifest_text,
        manifest: keys::parse_manifest(&manifest_text)?,
    };
    script.deliver().map_err(|reasons| {
        let mut message = format!(
            "the prebuilt kernels of {} cannot be used\nnote: {reasons}",
            script.package
        );
        if let Some(feature) = script.feature_for_source() {
            message += &format!(
                "\nhelp: to build them from source, turn on its feature `{feature}`; if you are \
                 its author, run `cargo gpu-build prebuild`"
            );
        }
        message
    })
}

impl BuildScript<'_> {
    fn deliver(&self) -> Result<(), String> {
        let table = find(&self.manifest, &["package", "metadata", "gpu"])
            .ok_or("there is no [package.metadata.gpu]")?;
        let path = self.root.join(string(table, "prebuilt"));
        let lock = read_lock(&lock_path(&path))?;
        let mut watch = Watch::default();
        watch.add(lock_path(&path));
        watch.add(self.root.join("Cargo.toml"));
        let folder = self.out_dir.join(OWN_FOLDER);
        std::fs::create_dir_all(&folder).map_err(|error| error.to_string())?;

        let stub = Stub::wanted(watched);
        if let Some(stub) = stub {
            if let Some(refusal) = stub.refusal(given("PROFILE").as_deref()) {
                return Err(refusal.to_owned());
            }
            tell("warning", stub.warning(&self.package).unwrap_or_default());
        }
        let is_stub = stub.is_some();
        let variant = match self.variant(&lock) {
            // A stub must build for any features and platform, as on docs.rs.
            Err(why) if is_stub => lock.variants.last().ok_or(why)?,
            found => found?,
        };
        let bundle = if is_stub || variant.targets.is_empty() {
            self.empty_bundle(variant, is_stub)
        } else {
            refuse(lock.key_changes(self.manifest_text)?)?;
            watch.add(path.clone());
            let mut file = read_prebuilt(&path, table, &lock, &folder)?;
            self.check_inputs(&file, &lock, variant, &mut watch)?;
            file.leave_out(&variant.left_out);
            self.link(&file, variant, &folder.join("lib"))?;
            let properties = variant
                .properties
                .iter()
                .filter_map(|property| property.split_once('='));
            file.index
                .properties
                .extend(properties.map(|(key, value)| (key.to_owned(), value.to_owned())));
            file.bundle()
        };
        for (name, contents) in [
            ("bundle.gpub", &bundle[..]),
            (BYTES_FILE, INCLUDED_BYTES.as_bytes()),
            ("modules.rs", variant.constants.as_bytes()),
        ] {
            std::fs::write(folder.join(name), contents)
                .map_err(|error| format!("cannot write {name}: {error}"))?;
        }
        let watched = watch.for_cargo(&self.root, &self.out_dir, &folder);
        tell("warning", watched.warning().unwrap_or_default());
        for path in watched.paths {
            tell("rerun-if-changed", path.display());
        }
        tell("rustc-env", format!("GPU_BUNDLE_DIR={}", folder.display()));
        for (key, value) in variant
            .directives
            .iter()
            .filter_map(|line| line.split_once('='))
        {
            tell(key, value);
        }
        Ok(())
    }

    fn variant<'r>(&self, lock: &'r PrebuiltLock) -> Result<&'r Variant, String> {
        let mut features: BTreeSet<String> = lock.features.clone();
        features.retain(|name| cargo::has_feature(name));
        let with_features: Vec<&Variant> = lock
            .variants
            .iter()
            .filter(|each| each.features == features)
            .collect();
        if with_features.is_empty() {
            let sets: BTreeSet<String> = lock
                .variants
                .iter()
                .map(|each| format!("{:?}", Vec::from_iter(&each.features)))
                .collect();
            return Err(format!(
                "they are not for the features {:?}, but for {}",
                Vec::from_iter(features),
                Vec::from_iter(sets).join(" or ")
            ));
        }
        let mut for_triple = with_features.clone();
        for_triple.retain(|each| each.triple.is_empty() || each.triple == self.triple);
        let Some(variant) = for_triple.first() else {
            let triples: Vec<&str> = with_features.iter().map(|each| &*each.triple).collect();
            return Err(format!(
                "they are not for {}, but for {}",
                self.triple,
                triples.join(", ")
            ));
        };
        let holds =
            |cfg: &&String| cargo::has_cfg(cfg.trim_start_matches('!')) != cfg.starts_with('!');
        match variant.cfgs.iter().find(|cfg| !holds(cfg)) {
            Some(cfg) => Err(format!("they are for a platform with the cfg `{cfg}`")),
            None => Ok(variant),
        }
    }

    fn check_inputs(
        &self,
        file: &PrebuiltFile,
        lock: &PrebuiltLock,
        variant: &Variant,
        watch: &mut Watch,
    ) -> Result<(), String> {
        let targets = variant.targets.iter().filter_map(|name| name.parse().ok());
        let current = CurrentBuild {
            root: &self.root,
            is_packaged: is_packaged(
                self.manifest_text,
                find(&self.manifest, &["workspace"]).is_some(),
            ),
            backends: targets.map(Target::backend).collect(),
            triple: &self.triple,
            is_cross: given("HOST").as_ref() != Some(&self.triple),
            environment: Box::new(watched),
            setting: Box::new(|name| cargo::setting(name, &self.out_dir)),
            blake3: None,
        };
        let inputs = lock.inputs_with(file);
        for path in inputs.file_paths(&current) {
            watch.add(path);
        }
        watch.searched = inputs.listed_folders(&current);

        let names = variant.libraries.iter();
        let libraries: Vec<&Archive> = names
            .filter_map(|name| file.archive(name, &self.triple))
            .collect();
        let mut changes = Vec::from_iter(file.change_of_name(&self.package));
        changes.extend(inputs.changes(&current));
        if !libraries.is_empty() {
            changes.extend(inputs.library_changes(&current));
        }
        changes.extend(wanted::differences(
            lock,
            variant,
            &libraries,
            &self.package,
        ));
        refuse(changes)
    }

    fn link(&self, file: &PrebuiltFile, variant: &Variant, folder: &Path) -> Result<(), String> {
        let is_native = given("HOST").as_ref() == Some(&self.triple);
        let linker = given("RUSTC_LINKER").or(is_native.then(|| "cc".to_owned()));
        let objcopy = watched("OBJCOPY");
        let host = Host {
            triple: &self.triple,
            linker: linker.as_deref(),
            objcopy: objcopy.as_deref(),
            has_static_crt: has_static_crt(given),
        };
        for name in &variant.libraries {
            let archive = file
                .archive(name, &self.triple)
                .ok_or(format!("the library `{name}` is missing"))?;
            if let Some(why_unusable) = host.why_unusable(archive) {
                return Err(why_unusable);
            }
            let emulated = watched(EMULATE_VARIABLE).map(|_| self.package.as_str());
            let directives = host
                .unpack(archive, emulated, folder, decompress)
                .map_err(|error| error.to_string())?;
            for (key, value) in directives {
                tell(key, value);
            }
        }
        Ok(())
    }

    fn empty_bundle(&self, variant: &Variant, is_stub: bool) -> Vec<u8> {
        for library in &variant.libraries {
            tell("warning", stub_warning(library, &self.package));
            tell("rustc-cfg", format!("{STUB_CFG}=\"{library}\""));
        }
        let index = Index {
            package: self.package.clone(),
            stub: is_stub,
            modules: variant.modules.clone(),
            ..Index::default()
        };
        index.encode()
    }

    /// The feature that turns on the build dependency `cargo-gpu-build`.
    fn feature_for_source(&self) -> Option<&str> {
        let features = find(&self.manifest, &["features"])?;
        let enables_the_tool = |name: &&str| {
            strings::<Vec<String>>(features, name)
                .iter()
                .any(|each| each == "dep:cargo-gpu-build")
        };
        entries(Some(features)).into_keys().find(enables_the_tool)
    }
}

fn refuse(changes: Vec<String>) -> Result<(), String> {
    const SHOWN: usize = 20;
    if changes.is_empty() {
        return Ok(());
    }
    Err(changes[..changes.len().min(SHOWN)].join("\nnote: "))
}

fn read_lock(path: &Path) -> Result<PrebuiltLock, String> {
    PrebuiltLock::parse(&read_text(path)?)
        .map_err(|why| format!("{} is damaged: {why}", path.display()))
}

fn read_prebuilt(
    path: &Path,
    table: &DeValue<'_>,
    lock: &PrebuiltLock,
    folder: &Path,
) -> Result<PrebuiltFile, String> {
    let bytes = match find(table, &["fetch", FETCH_KEY]) {
        Some(source) if !path.exists() => fetch(source, folder)?,
        _ => read(path)?,
    };
    if hash(&bytes) != lock.checksum {
        return Err(format!(
            "{} is damaged, or is not the file that {} was written with",
            path.display(),
            lock_path(path).display()
        ));
    }
    PrebuiltFile::parse(&bytes)
}

#[cfg(feature = "fetch")]
fn fetch(source: &DeValue<'_>, folder: &Path) -> Result<Vec<u8>, String> {
    fetch::get(&string(source, "url"), &string(source, "sha256"), folder)
}

#[cfg(not(feature = "fetch"))]
fn fetch(_source: &DeValue<'_>, _folder: &Path) -> Result<Vec<u8>, String> {
    Err(
        "they live at a URL, so the build dependency gpu-prebuilt needs its feature `fetch`"
            .to_owned(),
    )
}

/// This needs no checks of its own, since the whole file has passed its checksum.
fn decompress(frame: &Frame) -> io::Result<Vec<u8>> {
    let decoder =
        ruzstd::decoding::StreamingDecoder::new(&frame.stored[..]).map_err(io::Error::other)?;
    let mut bytes = Vec::new();
    decoder.take(frame.raw_bytes).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
}

fn read_text(path: &Path) -> Result<String, String> {
    Ok(String::from_utf8_lossy(&read(path)?).into_owned())
}
