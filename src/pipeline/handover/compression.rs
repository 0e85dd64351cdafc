//! Lets a build script have the subcommand compress its release bundle. Cargo does not optimise a
//! script's dependencies, so the script's own zstd is several times as slow.
//!
//! The script writes a request into the listener's folder, and waits until that file is gone. By
//! then the answer lies beside it. If there is no answer, the script does the work itself.

use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use super::channel;
use crate::image::gpub::{CompressedImages, GroupRequest, Level};
use crate::support::env::Env;
use crate::support::{files, os};

pub(super) const REQUEST_EXTENSION: &str = "request";
const ANSWER_EXTENSION: &str = "answer";
/// A smaller group is compressed sooner than the subcommand would notice the request.
const LEAST_BYTES: u64 = 128 << 10;

/// A script's end.
#[derive(Clone)]
pub struct Compressor {
    folder: PathBuf,
}

impl Compressor {
    /// Returns `None` unless a subcommand of this format is listening.
    pub fn connect(env: &Env) -> Option<Self> {
        channel::listener_folder(env).map(|folder| Self { folder })
    }

    /// Returns `None` if the group is not worth a request, or if the subcommand gave no answer.
    pub fn compress(&self, group: &GroupRequest) -> Option<CompressedImages> {
        if group.level == Level::Fast || group.size() < LEAST_BYTES {
            return None;
        }
        let name = format!("{}.{REQUEST_EXTENSION}", files::unique_name());
        let request = self.folder.join(name);
        files::write_atomically(&request, &postcard::to_stdvec(group).ok()?).ok()?;
        while request.exists() && !os::interrupted() {
            thread::sleep(Duration::from_millis(10));
        }
        let answer = request.with_extension(ANSWER_EXTENSION);
        let bytes = fs_err::read(&answer).ok()?;
        files::remove(answer).ok();
        postcard::from_bytes(&bytes).ok()
    }
}

/// The subcommand's end. The thread needs no jobserver token, since the waiting script holds one.
#[cfg(feature = "cli")]
pub(super) fn answer_in_background(request: PathBuf) {
    thread::spawn(move || {
        let compress = || {
            let group: GroupRequest = postcard::from_bytes(&fs_err::read(&request).ok()?).ok()?;
            postcard::to_stdvec(&group.compress().ok()?).ok()
        };
        if let Some(answer) = compress() {
            files::write_atomically(&request.with_extension(ANSWER_EXTENSION), &answer).ok();
        }
        files::remove(request).ok();
    });
}

#[cfg(all(test, feature = "cli"))]
mod tests {
    use super::*;
    use crate::exec::Scratch;
    use crate::image::gpub::ImageFile;
    use crate::pipeline::handover::Listener;
    use crate::support::hash::Hash;

    #[test]
    fn the_subcommand_gives_the_scripts_own_bytes_and_no_answer_for_a_damaged_image() {
        let scratch = Scratch::new(&Env::capture());
        let mut listener = Listener::new(&scratch).unwrap();
        let compressor = Compressor {
            folder: listener.folder.to_path_buf(),
        };
        let bytes: Vec<u8> = (0..LEAST_BYTES).map(|n| (n * n % 251) as u8).collect();
        let images = scratch.folder().unwrap();
        let path = images.join("image");
        files::write(&path, &bytes).unwrap();
        let image = ImageFile {
            path: path.clone(),
            hash: Hash::of_bytes(&bytes),
            size: LEAST_BYTES,
        };
        let group = GroupRequest {
            level: Level::Best,
            images: vec![image],
        };
        let mut ask = || {
            thread::scope(|scope| {
                let script = scope.spawn(|| compressor.compress(&group));
                while !script.is_finished() {
                    listener.take_requests();
                    assert!(listener.receive().is_empty());
                    thread::sleep(Duration::from_millis(5));
                }
                script.join().unwrap()
            })
        };

        assert_eq!(ask().unwrap().frame, group.compress().unwrap().frame);
        files::write(&path, "damaged").unwrap();
        assert!(ask().is_none());
        assert!(group.compress().is_err());
    }
}
