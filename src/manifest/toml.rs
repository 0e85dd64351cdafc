//! Reads TOML values together with their locations in the file. A table may be written with a
//! header, inline, or as dotted keys.

use std::ops::Range;
use std::path::{Path, PathBuf};

use toml_edit::{Item, TableLike, Value};

use super::Located;
use crate::support::error::{Error, Location, Result};
use crate::support::text;

pub struct Document {
    path: PathBuf,
    toml: toml_edit::Document<String>,
}

#[derive(Clone)]
pub struct Table<'a> {
    document: &'a Document,
    entries: &'a dyn TableLike,
    pub location: Location,
}

/// One key of a [`Table`], and its value.
pub struct TomlField<'a> {
    document: &'a Document,
    pub key: &'a str,
    key_span: Option<Range<usize>>,
    pub item: &'a Item,
}

impl Document {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(path, &fs_err::read_to_string(path)?)
    }

    /// Parses `contents`. `path` is used only in error messages.
    pub fn parse(path: &Path, contents: &str) -> Result<Self> {
        let contents = contents.trim_start_matches('\u{feff}');
        let toml = toml_edit::Document::parse(contents.to_owned()).map_err(|error| {
            let location = Location::new(path, contents, error.span().unwrap_or_default());
            Error::input(format!("invalid TOML: {}", error.message().trim_end())).at(&location)
        })?;
        Ok(Self {
            path: path.to_owned(),
            toml,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn text(&self) -> &str {
        self.toml.raw()
    }

    /// The field at the end of a chain of keys.
    pub fn find(&self, keys: &[&str]) -> Option<TomlField<'_>> {
        let (last, parents) = keys.split_last()?;
        self.find_table(parents)?.get(last)
    }

    pub fn root(&self) -> Table<'_> {
        self.table(self.toml.as_table(), None)
    }

    pub fn find_table(&self, keys: &[&str]) -> Option<Table<'_>> {
        let mut table = self.root();
        for key in keys {
            table = table.get(key)?.table().ok()?;
        }
        Some(table)
    }

    /// The fields of the table at the end of a chain of keys, or none if that table is missing.
    pub fn find_fields(&self, keys: &[&str]) -> Vec<TomlField<'_>> {
        self.find_table(keys)
            .map(|table| table.fields())
            .unwrap_or_default()
    }

    fn table<'a>(&'a self, entries: &'a dyn TableLike, span: Option<Range<usize>>) -> Table<'a> {
        Table {
            document: self,
            entries,
            location: self.locate(span),
        }
    }

    fn locate(&self, span: Option<Range<usize>>) -> Location {
        Location::new(&self.path, self.toml.raw(), span.unwrap_or_default())
    }
}

impl<'a> Table<'a> {
    pub fn get(&self, key: &str) -> Option<TomlField<'a>> {
        let (key, item) = self.entries.get_key_value(key)?;
        Some(TomlField {
            document: self.document,
            key: key.get(),
            key_span: key.span(),
            item,
        })
    }

    pub fn fields(&self) -> Vec<TomlField<'a>> {
        self.entries
            .iter()
            .filter_map(|(key, _)| self.get(key))
            .collect()
    }

    /// The fields of the table at `key`, or none if that table is missing.
    pub fn fields_of(&self, key: &str) -> Result<Vec<TomlField<'a>>> {
        let table = self.read(key, TomlField::table)?;
        Ok(table.map(|table| table.fields()).unwrap_or_default())
    }

    /// Reads `key` if it is there. An error points at its value.
    pub fn read<T>(
        &self,
        key: &str,
        read: impl FnOnce(&TomlField<'a>) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(field) = self.get(key) else {
            return Ok(None);
        };
        read(&field)
            .map(Some)
            .map_err(|error| error.at(&field.value_location()))
    }

    /// Reads a key that must be there.
    pub fn require<T>(
        &self,
        key: &str,
        read: impl FnOnce(&TomlField<'a>) -> Result<T>,
    ) -> Result<T> {
        self.read(key, read)?
            .ok_or_else(|| Error::input(format!("`{key}` is missing")).at(&self.location))
    }

    /// Refuses any key that is in none of the groups. `place` names the table in the error message.
    pub fn allow_only(&self, groups: &[&[&str]], place: &str) -> Result<()> {
        let known = groups.concat();
        let Some(field) = self
            .fields()
            .into_iter()
            .find(|field| !known.contains(&field.key))
        else {
            return Ok(());
        };
        let message = format!("unknown key `{}` in {place}", field.key.escape_debug());
        Err(Error::input(message)
            .at(&field.key_location())
            .note(format!("the keys are {}", text::list(&known)))
            .suggest(field.key, &known))
    }
}

impl<'a> TomlField<'a> {
    pub fn key_location(&self) -> Location {
        self.document.locate(self.key_span.clone())
    }

    pub fn value_location(&self) -> Location {
        self.document
            .locate(self.item.span().or(self.key_span.clone()))
    }

    pub fn must_be(&self, wanted: &str) -> Error {
        Error::input(format!("`{}` must be {wanted}", self.key.escape_debug()))
            .at(&self.value_location())
    }

    pub fn string(&self) -> Result<&'a str> {
        self.item.as_str().ok_or_else(|| self.must_be("a string"))
    }

    pub fn boolean(&self) -> Result<bool> {
        self.item
            .as_bool()
            .ok_or_else(|| self.must_be("true or false"))
    }

    pub fn table(&self) -> Result<Table<'a>> {
        let entries = self
            .item
            .as_table_like()
            .ok_or_else(|| self.must_be("a table"))?;
        Ok(self.document.table(entries, self.key_span.clone()))
    }

    /// Reads `[[key]]` tables, or an array of inline ones.
    pub fn tables(&self) -> Result<Vec<Table<'a>>> {
        let document = self.document;
        let tables = match self.item {
            Item::ArrayOfTables(tables) => Some(
                tables
                    .iter()
                    .map(|table| document.table(table, table.span()))
                    .collect(),
            ),
            Item::Value(Value::Array(values)) => values
                .iter()
                .map(|value| Some(document.table(value.as_inline_table()?, value.span())))
                .collect(),
            _ => None,
        };
        tables.ok_or_else(|| {
            self.must_be("an array of tables, with double brackets around each header")
        })
    }

    /// Parses each string of an array, and keeps its place. One string stands for an array of one.
    pub fn located<T>(&self, parse: fn(&str) -> Result<T>) -> Result<Vec<Located<T>>> {
        let values: Vec<&Value> = match self.item.as_value() {
            Some(Value::Array(values)) => values.iter().collect(),
            Some(Value::InlineTable(_)) | None => return Err(self.must_be("an array of strings")),
            Some(value) => vec![value],
        };
        let mut items = Vec::new();
        for value in values {
            let location = self.document.locate(value.span());
            let parsed = match value.as_str() {
                Some(text) => parse(text),
                None => Err(Error::input(format!("`{}` takes strings", self.key))
                    .help("put the value in quotes")),
            };
            items.push(Located {
                value: parsed.map_err(|error| error.at(&location))?,
                location: Some(location),
            });
        }
        Ok(items)
    }

    /// Parses each string of an array. One string stands for an array of one.
    pub fn values<T>(&self, parse: fn(&str) -> Result<T>) -> Result<Vec<T>> {
        Ok(self
            .located(parse)?
            .into_iter()
            .map(|item| item.value)
            .collect())
    }
}
