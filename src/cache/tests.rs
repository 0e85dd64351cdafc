use std::fs;
use std::time::{Duration, SystemTime};

use super::store::RECORDS_PER_KEY;
use super::*;
use crate::support::event::Event;
use crate::support::files::{newest_first, temporary_beside};

struct Fixture(tempfile::TempDir);

impl Fixture {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn open_with(&self, location: &str, size: &str) -> Cache {
        let temporary = self.0.path().to_str().unwrap();
        let env = Env::of(&[
            ("GPU_BUILD_CACHE", location),
            ("GPU_BUILD_CACHE_SIZE", size),
            ("TMPDIR", temporary),
        ]);
        Cache::open(&env, self.0.path(), None, Arc::new(Scratch::new(&env))).unwrap()
    }

    fn open(&self, folder: &str) -> Cache {
        self.open_with(self.path(folder).to_str().unwrap(), "1GB")
    }
}

fn key() -> Hash {
    Hash::of(&"key")
}

fn close(cache: Cache) -> Vec<Event> {
    let mut events = Vec::new();
    cache.close(&mut events);
    events
}

fn set_time(path: &Path, time: SystemTime) {
    fs::File::open(path).unwrap().set_modified(time).unwrap();
}

#[test]
fn an_entry_outlives_its_build_in_its_own_section() {
    let fixture = Fixture::new();
    fixture
        .open("cache")
        .store
        .put(Section::Steps, key(), &(7, "seven"))
        .unwrap();
    let store = fixture.open("cache").store;
    assert_eq!(
        store.get(Section::Steps, key()),
        Some((7, "seven".to_owned()))
    );
    assert_eq!(store.get::<(i32, String)>(Section::History, key()), None);
}

#[test]
fn a_damaged_entry_is_a_miss() {
    let fixture = Fixture::new();
    let store = fixture.open("cache").store;
    store.put(Section::Steps, key(), &"value").unwrap();
    let path = newest_first(&fixture.path("cache"), "*/steps/*/*").remove(0);
    let whole = fs::read(&path).unwrap();
    for at in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 1;
        for damaged in [&flipped[..], &whole[..at]] {
            fs::write(&path, damaged).unwrap();
            assert_eq!(store.get::<String>(Section::Steps, key()), None);
        }
    }
}

#[test]
fn a_damaged_blob_is_a_miss_until_it_is_stored_again() {
    let fixture = Fixture::new();
    let cache = fixture.open("cache");
    let (hash, path) = cache.store.put_blob(b"image").unwrap();
    fs::write(&path, "imagf").unwrap();
    assert_eq!(
        (cache.store.blob(hash), cache.blob_path(hash)),
        (None, None)
    );
    cache.store.put_blob(b"image").unwrap();
    assert_eq!(cache.store.blob(hash).unwrap(), b"image");
}

#[test]
fn a_key_keeps_a_bounded_number_of_records() {
    let fixture = Fixture::new();
    let store = fixture.open("cache").store;
    for record in 0..=RECORDS_PER_KEY {
        store.add_record(key(), &record).unwrap();
    }
    let records: Vec<usize> = store.records(key()).collect();
    assert_eq!(records.len(), RECORDS_PER_KEY);
    assert!(records.contains(&RECORDS_PER_KEY));
}

#[test]
fn a_cache_that_is_off_holds_entries_until_the_build_ends() {
    let fixture = Fixture::new();
    let cache = fixture.open_with("off", "1GB");
    let (hash, path) = cache.store.put_blob(b"image").unwrap();
    assert_eq!(cache.store.blob(hash).unwrap(), b"image");
    assert!(close(cache).is_empty());
    assert!(!path.exists());
}

#[test]
fn a_cache_that_cannot_be_written_still_serves_the_build_and_warns_once() {
    let fixture = Fixture::new();
    fs::write(fixture.path("file"), "").unwrap();
    let cache = fixture.open("file/cache");
    for bytes in [b"one", b"two"] {
        let (hash, _) = cache.store.put_blob(bytes).unwrap();
        assert_eq!(cache.store.blob(hash).unwrap(), bytes);
    }
    assert!(
        matches!(&close(cache)[..], [Event::Warning(text)] if text.contains("cannot be written"))
    );
}

/// Stores three blobs, which take a block each, in a cache of two and a half blocks. The first was used least recently.
fn overfill(fixture: &Fixture) -> (Cache, [PathBuf; 3]) {
    let cache = fixture.open_with(fixture.path("cache").to_str().unwrap(), "10KiB");
    let paths = [3, 2, 1].map(|hours: u8| {
        let (_, path) = cache.store.put_blob(&[hours; 1000]).unwrap();
        set_time(
            &path,
            SystemTime::now() - Duration::from_secs(3600) * hours.into(),
        );
        path
    });
    (cache, paths)
}

#[test]
fn trimming_drops_what_has_gone_unused_the_longest() {
    let fixture = Fixture::new();
    let (cache, paths) = overfill(&fixture);
    cache.store.blob(Hash::of_bytes(&[3; 1000])).unwrap();
    close(cache);
    assert_eq!(paths.map(|path| path.exists()), [true, false, true]);
}

#[test]
fn a_cache_that_is_known_to_fit_is_not_measured_again() {
    let fixture = Fixture::new();
    let store_one = |seed: u8, limit: &str| {
        let cache = fixture.open_with(fixture.path("cache").to_str().unwrap(), limit);
        let (_, path) = cache.store.put_blob(&[seed]).unwrap();
        close(cache);
        path
    };
    let leftover = temporary_beside(&store_one(1, "1MiB"));
    std::fs::write(&leftover, "").unwrap();
    store_one(2, "1MiB");
    assert!(leftover.exists());
    store_one(3, "10KiB");
    assert!(!leftover.exists());
}

#[test]
fn nothing_is_trimmed_while_another_build_runs() {
    let fixture = Fixture::new();
    let _other = fixture.open("cache");
    let (cache, paths) = overfill(&fixture);
    close(cache);
    assert!(paths.iter().all(|path| path.exists()));
}

#[test]
fn a_saved_hash_gives_way_to_an_edit_that_keeps_size_and_time() {
    let fixture = Fixture::new();
    let header = fixture.path("header.h");
    fs::write(&header, "one").unwrap();
    let time = header.metadata().unwrap().modified().unwrap();
    let cache = fixture.open("cache");
    let stamp = crate::support::stamp::Stamp::of(&header).unwrap();
    stamp.wait_until_settled();
    cache.hashes.get(&header);
    close(cache);

    let hashes = fixture.open("cache").hashes;
    assert_eq!(hashes.get(&header), Some(Hash::of_bytes(b"one")));
    fs::write(&header, "two").unwrap();
    set_time(&header, time);
    assert_eq!(hashes.get(&header), Some(Hash::of_bytes(b"two")));
}
