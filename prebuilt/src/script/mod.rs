//! The build script. It plans nothing: it checks that the crate and the build are as `prebuild`
//! recorded them, and then does what the engine did.

mod cargo;
#[cfg(feature = "fetch")]
mod fetch;
pub mod inputs;
pub mod record;
mod wanted;

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use gpu_bundle::internal::Index;
use toml::de::DeValue;

use self::cargo::{given, tell, watched};
use self::record::{Record, Variant, entries, find, record_path, string, strings};
use crate::file::{Frame, PrebuiltFile};
use crate::link::Host;
use crate::link_folder::has_static_crt;
use crate::shared::{BYTES_FILE, FETCH_KEY, INCLUDED_BYTES, MARKER_FILE, stub_warning};

struct Script<'a> {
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
    let script = Script {
        package: required("CARGO_PKG_NAME")?,
        root,
        out_dir: required("OUT_DIR")?.into(),
        triple: required("TARGET")?,
        manifest_text: &manifest_text,
        manifest: inputs::parse_manifest(&manifest_text)?,
    };
    script.deliver().map_err(|reasons| {
        let mut message = format!("the prebuilt kernels of {} cannot be used\nnote: {reasons}", script.package);
        if let Some(feature) = script.feature_for_source() {
            message += &format!("\nhelp: to build them from source, turn on its feature `{feature}`; its author runs `cargo gpu-build prebuild`");
        }
        message
    })
}

impl Script<'_> {
    fn deliver(&self) -> Result<(), String> {
        let table = find(&self.manifest, &["package", "metadata", "gpu"])
            .ok_or("there is no [package.metadata.gpu]")?;
        let path = self.root.join(string(table, "prebuilt"));
        let record = self.read_record(&record_path(&path))?;
        let folder = self.out_dir.join("gpu");
        std::fs::create_dir_all(&folder).map_err(|error| error.to_string())?;

        let is_stub = cargo::wants_stub();
        let variant = match self.variant(&record) {
            // Documentation must build whatever is missing.
            Err(why) if is_stub => record.variants.last().ok_or(why)?,
            found => found?,
        };
        let bundle = if is_stub || variant.targets.is_empty() {
            self.empty_bundle(variant, is_stub)
        } else {
            self.check_inputs(&record, variant)?;
            let mut file = self.read_prebuilt(&path, table, &record, &folder)?;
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
            (MARKER_FILE, &[]),
        ] {
            std::fs::write(folder.join(name), contents)
                .map_err(|error| format!("cannot write {name}: {error}"))?;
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

    fn read_record(&self, path: &Path) -> Result<Record, String> {
        self.watch(path);
        self.watch(&self.root.join("Cargo.toml"));
        Record::parse(&read_text(path)?)
            .map_err(|why| format!("{} is damaged: {why}", path.display()))
    }

    fn watch(&self, path: &Path) {
        cargo::watch(path, &self.out_dir);
    }

    fn variant<'r>(&self, record: &'r Record) -> Result<&'r Variant, String> {
        let mut features: BTreeSet<String> = record.features.clone();
        features.retain(|name| cargo::has_feature(name));
        let with_features: Vec<&Variant> = record
            .variants
            .iter()
            .filter(|each| each.features == features)
            .collect();
        if with_features.is_empty() {
            let sets: BTreeSet<String> = record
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
        let found = with_features
            .iter()
            .find(|each| each.triple.is_empty() || each.triple == self.triple);
        found.copied().ok_or_else(|| {
            let triples: Vec<&str> = with_features.iter().map(|each| &*each.triple).collect();
            format!(
                "they are not for {}, but for {}",
                self.triple,
                triples.join(", ")
            )
        })
    }

    fn check_inputs(&self, record: &Record, variant: &Variant) -> Result<(), String> {
        for path in record.files.keys().chain(&record.folders) {
            self.watch(&self.root.join(path));
        }
        let mut differences = inputs::differences(record, &self.root, self.manifest_text)?;
        for (name, recorded) in &record.variables {
            let value = watched(name).unwrap_or_default();
            if value != *recorded {
                differences.push(format!(
                    "{name} is {value:?}, and they were built with {recorded:?}"
                ));
            }
        }
        differences.extend(wanted::differences(record, variant, &self.package));
        if !differences.is_empty() {
            return Err(differences.join("\nnote: "));
        }
        Ok(())
    }

    fn read_prebuilt(
        &self,
        path: &Path,
        table: &DeValue<'_>,
        record: &Record,
        folder: &Path,
    ) -> Result<PrebuiltFile, String> {
        self.watch(path);
        let bytes = match find(table, &["fetch", FETCH_KEY]) {
            Some(source) if !path.exists() => fetch(source, folder)?,
            _ => read(path)?,
        };
        if inputs::hash(&bytes) != record.checksum {
            return Err(format!(
                "{} is damaged, or is not the file that {} was written with",
                path.display(),
                record_path(path).display()
            ));
        }
        PrebuiltFile::parse(&bytes)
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
            if let Some(shortfall) = host.shortfall(archive) {
                return Err(shortfall);
            }
            let directives = host
                .unpack(archive, folder, decompress)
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
        }
        let index = Index {
            package: self.package.clone(),
            stub: is_stub,
            modules: variant.modules.clone(),
            ..Index::default()
        };
        index.encode()
    }

    /// The feature that brings the engine in.
    fn feature_for_source(&self) -> Option<&str> {
        let features = find(&self.manifest, &["features"])?;
        let brings_engine = |name: &&str| {
            strings::<Vec<String>>(features, name)
                .iter()
                .any(|each| each == "dep:cargo-gpu-build")
        };
        entries(Some(features)).into_keys().find(brings_engine)
    }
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

/// The whole file has passed its checksum.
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
