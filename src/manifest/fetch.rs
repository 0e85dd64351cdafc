//! `[package.metadata.gpu.fetch]`: sources from elsewhere, each pinned to exact contents.

use super::toml::{Table, TomlField};
use super::values;
use crate::support::error::{Error, Location, Result};

#[derive(Clone, Debug)]
pub struct Fetch {
    /// The name of the `${NAME}` variable that expands to the source's folder.
    pub name: String,
    pub location: Location,
    pub url: String,
    pub pin: Pin,
}

/// The hash that fixes a source's contents, in lower-case hexadecimal.
#[derive(Clone, Debug)]
pub enum Pin {
    /// A commit of a git repository.
    Commit(String),
    /// The hash of an archive.
    Sha256(String),
}

impl Fetch {
    pub(super) fn parse(field: &TomlField<'_>) -> Result<Self> {
        let name =
            values::identifier(field.key).map_err(|error| error.at(&field.key_location()))?;
        let table = field.table()?;
        let (url_key, pin) = match (table.get("git"), table.get("url")) {
            (Some(_), None) => ("git", commit(&table)?),
            (None, Some(_)) => ("url", sha256(&table)?),
            _ => return Err(field.must_be("either `git` and `rev`, or `url` and `sha256`")),
        };
        let url = table.read(url_key, |field| values::argument(field.string()?))?;
        Ok(Self {
            name,
            location: table.location,
            url: url.unwrap_or_default(),
            pin,
        })
    }
}

fn commit(table: &Table<'_>) -> Result<Pin> {
    let unpinned = |what: String| {
        Error::input(format!(
            "{what}, and a build must get the same files every time"
        ))
        .help("set `rev` to a full commit hash, which `git ls-remote URL NAME` prints")
    };
    if let Some(field) = table.get("branch").or(table.get("tag")) {
        return Err(unpinned(format!("a {} can move", field.key)).at(&field.key_location()));
    }
    table.allow_only(&[&["git", "rev"]], "a fetched repository")?;
    let rev = table.read("rev", |field| {
        let rev = field.string()?;
        values::hexadecimal(rev, &[40, 64])
            .ok_or_else(|| unpinned(format!("`{}` is not a full commit", rev.escape_debug())))
    })?;
    rev.map(Pin::Commit)
        .ok_or_else(|| unpinned("there is no `rev`".to_owned()).at(&table.location))
}

fn sha256(table: &Table<'_>) -> Result<Pin> {
    table.allow_only(&[&["url", "sha256"]], "a fetched archive")?;
    let hash = table.read("sha256", values::sha256)?;
    hash.map(Pin::Sha256).ok_or_else(|| {
        Error::input("an archive needs its `sha256`")
            .at(&table.location)
            .help("`sha256sum FILE` prints it")
    })
}
