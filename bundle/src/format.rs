//! The `.gpub` file: a header, an index, then groups of images compressed with zstd.
//! `docs/bundle-format.md` is its specification. Files outlive releases, so a change here needs a
//! new version, and the old reader stays.

use std::fmt;

use twox_hash::XxHash64;

use crate::error::Error;
use crate::table::Table;
use crate::wire::{Wire, put_bytes, take_bytes, wire};
use crate::{Target, Version};

/// The first bytes of a bundle. The line ends expose a transfer that treated the file as text.
pub const MAGIC: &[u8; 8] = b"GPUB\r\n\x1a\n";
/// The most that one module's images for one backend may take, uncompressed.
pub const MAX_GROUP_BYTES: u64 = 2 << 30;

const VERSION: u32 = 1;
const HEADER_BYTES: usize = 24;
/// The longest prefix that a name may share with the name before it. This limits how much memory a
/// small index can expand to.
const MAX_SHARED_PREFIX: usize = 255;

/// All that can be known of a bundle without decompressing it.
#[derive(Clone, Debug, Default)]
pub struct Index {
    pub package: String,
    pub stub: bool,
    /// The list that the build was given. Rules can make a module's images differ from it.
    pub targets: Vec<Target>,
    pub modules: Vec<String>,
    pub compilers: Vec<String>,
    pub entry_lists: Vec<EntryList>,
    pub groups: Vec<Group>,
    pub images: Vec<ImageRecord>,
    /// Notes for tools. A reader passes over the keys that it does not know.
    pub properties: Vec<(String, String)>,
}

/// One zstd frame. The frames follow the index in order, with no padding.
#[derive(Clone, Debug)]
pub struct Group {
    pub stored_bytes: u64,
    pub raw_bytes: u64,
}

/// One image. The `usize` fields are positions in the index's lists.
#[derive(Clone, Debug)]
pub struct ImageRecord {
    pub module: usize,
    pub target: Target,
    pub group: usize,
    pub offset: u64,
    pub size: u64,
    /// The tables that are stored delta-encoded, in order.
    pub tables: Vec<Table>,
    pub hash: [u8; 32],
    pub encoding: Encoding,
    pub wave_size: u32,
    pub compiler: usize,
    pub min_runtime: Option<Version>,
    pub entry_list: usize,
}

/// The file format of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(
    feature = "internal-serde",
    derive(serde::Serialize, serde::Deserialize)
)]
pub enum Encoding {
    CodeObject(u32),
    Cubin,
    Ptx(Version),
}

/// Sorted kernel names. The index is not compressed, so each name is stored without the prefix
/// that it shares with the name before it.
#[derive(Clone, Debug, PartialEq)]
pub struct EntryList(pub Vec<String>);

wire!(struct Index {
    package, stub, targets, modules, compilers, entry_lists, groups, images, properties
});
wire!(struct Group { stored_bytes, raw_bytes });
wire!(struct ImageRecord {
    module, target, group, offset, size, tables, hash, encoding, wave_size, compiler, min_runtime,
    entry_list
});
wire!(enum Encoding { 0 => CodeObject(version), 1 => Cubin, 2 => Ptx(version) });

impl Index {
    /// The header and the index: all that precedes the groups.
    pub fn encode(&self) -> Vec<u8> {
        let body = self.to_wire();
        let checksum = checksum(&body);
        [
            MAGIC,
            &VERSION.to_le_bytes()[..],
            &(body.len() as u32).to_le_bytes(),
            &checksum.to_le_bytes(),
            &body,
        ]
        .concat()
    }

    /// Reads the bundle at the start of `file`. Also gives where each group starts and, last, where
    /// the bundle ends.
    pub fn decode(file: &[u8]) -> Result<(Self, Vec<usize>), Error> {
        let damaged = |what: &'static str| Error::Damaged { what };
        let mut rest = file.strip_prefix(MAGIC).ok_or(Error::NotABundle)?;
        let version = u32::from_le_bytes(take_array(&mut rest)?);
        if version != VERSION {
            return Err(Error::UnknownVersion { version });
        }
        let length = u32::from_le_bytes(take_array(&mut rest)?) as usize;
        let expected = u64::from_le_bytes(take_array(&mut rest)?);
        let body = rest.get(..length).ok_or(CUT_SHORT)?;
        if checksum(body) != expected {
            return Err(damaged("its index fails its checksum"));
        }
        let index = Self::from_wire(body)
            .filter(Self::is_consistent)
            .ok_or(damaged("its index is malformed"))?;

        let mut end = HEADER_BYTES + length;
        let mut bounds = vec![end];
        for group in &index.groups {
            let next = usize::try_from(group.stored_bytes)
                .ok()
                .and_then(|size| end.checked_add(size));
            end = next.filter(|next| *next <= file.len()).ok_or(CUT_SHORT)?;
            bounds.push(end);
        }
        Ok((index, bounds))
    }

    /// The position of these entry points in the index, where they are added if they are new.
    pub fn add_entry_list(&mut self, names: &[String]) -> usize {
        self.entry_lists
            .iter()
            .rposition(|list| list.0 == names)
            .unwrap_or_else(|| {
                self.entry_lists.push(EntryList(names.to_vec()));
                self.entry_lists.len() - 1
            })
    }

    fn is_consistent(&self) -> bool {
        let fits = |image: &ImageRecord, group: &Group| {
            image
                .offset
                .checked_add(image.size)
                .is_some_and(|end| end <= group.raw_bytes)
        };
        self.groups
            .iter()
            .all(|group| group.raw_bytes <= MAX_GROUP_BYTES)
            && self.images.iter().all(|image| {
                image.module < self.modules.len()
                    && image.compiler < self.compilers.len()
                    && image.entry_list < self.entry_lists.len()
                    && image
                        .tables
                        .iter()
                        .try_fold(0, |at, table| Some(table.place(at, image.size)?.end))
                        .is_some()
                    && self
                        .groups
                        .get(image.group)
                        .is_some_and(|group| fits(image, group))
            })
    }
}

impl ImageRecord {
    /// Turns the image as it is stored into the image as the compiler wrote it.
    pub fn unfold(&self, image: &mut [u8]) {
        for table in &self.tables {
            table.unfold(image);
        }
    }
}

pub fn checksum(index: &[u8]) -> u64 {
    XxHash64::oneshot(0, index)
}

const CUT_SHORT: Error = Error::Damaged {
    what: "it is cut short",
};

fn take_array<const N: usize>(input: &mut &[u8]) -> Result<[u8; N], Error> {
    input
        .split_off(..N)
        .and_then(|bytes| bytes.try_into().ok())
        .ok_or(CUT_SHORT)
}

impl Wire for EntryList {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.len().put(out);
        let mut previous: &[u8] = &[];
        for name in self.0.iter().map(String::as_bytes) {
            let shared = previous
                .iter()
                .zip(name)
                .take(MAX_SHARED_PREFIX)
                .take_while(|(a, b)| a == b)
                .count();
            out.push(shared as u8);
            put_bytes(&name[shared..], out);
            previous = name;
        }
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let mut names: Vec<String> = Vec::new();
        for _ in 0..usize::take(input)? {
            let previous = names.last().map_or(&[][..], String::as_bytes);
            let shared = previous.get(..usize::from(*input.split_off_first()?))?;
            names.push(String::from_utf8([shared, take_bytes(input)?].concat()).ok()?);
        }
        Some(Self(names))
    }
}

impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CodeObject(version) => write!(f, "code object v{version}"),
            Self::Cubin => f.write_str("cubin"),
            Self::Ptx(version) => write!(f, "PTX {version}"),
        }
    }
}
