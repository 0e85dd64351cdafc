//! Reads TOML values with their places, however they are spelled: headers, inline tables and dotted keys are alike.

use std::ops::Range;
use std::path::{Path, PathBuf};

use toml_edit::{Item, TableLike, Value};

use super::Located;
use crate::error::{Error, Location, Result};
use crate::text;

/// A parsed TOML file.
pub struct Document {
    path: PathBuf,
    toml: toml_edit::Document<String>,
}

/// A table of a [`Document`].
#[derive(Clone)]
pub struct Table<'a> {
    document: &'a Document,
    entries: &'a dyn TableLike,
    pub at: Location,
}

/// One key of a [`Table`] and its value.
pub struct Field<'a> {
    document: &'a Document,
    pub key: &'a str,
    key_span: Option<Range<usize>>,
    item: &'a Item,
}

impl Document {
    pub fn read(path: &Path) -> Result<Self> {
        let contents = fs_err::read_to_string(path)?;
        let contents = contents.trim_start_matches('\u{feff}');
        let toml = toml_edit::Document::parse(contents.to_owned()).map_err(|error| {
            let location = Location::new(path, contents, error.span().unwrap_or_default());
            Error::input(format!("invalid TOML: {}", error.message().trim_end())).at(&location)
        })?;
        Ok(Self { path: path.to_owned(), toml })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The field at the end of a chain of keys.
    pub fn find(&self, keys: &[&str]) -> Option<Field<'_>> {
        let (last, parents) = keys.split_last()?;
        let root = Table { document: self, entries: self.toml.as_table(), at: self.locate(None) };
        parents.iter().try_fold(root, |table, key| table.get(key)?.table().ok())?.get(last)
    }

    fn locate(&self, span: Option<Range<usize>>) -> Location {
        Location::new(&self.path, self.toml.raw(), span.unwrap_or_default())
    }
}

impl<'a> Table<'a> {
    pub fn get(&self, key: &str) -> Option<Field<'a>> {
        let (key, item) = self.entries.get_key_value(key)?;
        Some(Field { document: self.document, key: key.get(), key_span: key.span(), item })
    }

    pub fn fields(&self) -> impl Iterator<Item = Field<'a>> {
        self.entries.iter().filter_map(|(key, _)| self.get(key))
    }

    /// Reads `key` if it is there.
    pub fn read<T>(&self, key: &str, read: impl FnOnce(&Field<'a>) -> Result<T>) -> Result<Option<T>> {
        self.get(key).map(|field| read(&field).map_err(|error| error.at(&field.value_location()))).transpose()
    }

    /// Refuses any key that is in none of the groups.
    pub fn allow(&self, groups: &[&[&str]], place: &str) -> Result<()> {
        let known = groups.concat();
        let Some(field) = self.fields().find(|field| !known.contains(&field.key)) else { return Ok(()) };
        let error = Error::input(format!("unknown key `{}` in {place}", field.key.escape_debug()));
        let error = error.at(&field.key_location()).note(format!("the keys are {}", text::list(&known)));
        Err(error.suggest(field.key, &known))
    }
}

impl<'a> Field<'a> {
    pub fn key_location(&self) -> Location {
        self.document.locate(self.key_span.clone())
    }

    pub fn value_location(&self) -> Location {
        self.document.locate(self.item.span().or(self.key_span.clone()))
    }

    pub fn value(&self) -> Option<&'a Value> {
        self.item.as_value()
    }

    pub fn must_be(&self, wanted: &str) -> Error {
        Error::input(format!("`{}` must be {wanted}", self.key.escape_debug())).at(&self.value_location())
    }

    pub fn string(&self) -> Result<&'a str> {
        self.item.as_str().ok_or_else(|| self.must_be("a string"))
    }

    pub fn boolean(&self) -> Result<bool> {
        self.item.as_bool().ok_or_else(|| self.must_be("true or false"))
    }

    pub fn table(&self) -> Result<Table<'a>> {
        let entries = self.item.as_table_like().ok_or_else(|| self.must_be("a table"))?;
        Ok(Table { document: self.document, entries, at: self.key_location() })
    }

    /// `[[key]]` tables, or an array of inline ones.
    pub fn tables(&self) -> Result<Vec<Table<'a>>> {
        let table = |entries: &'a dyn TableLike, span: Option<Range<usize>>| Table {
            document: self.document,
            entries,
            at: self.document.locate(span),
        };
        let tables = match self.item {
            Item::ArrayOfTables(tables) => Some(tables.iter().map(|each| table(each, each.span())).collect()),
            Item::Value(Value::Array(values)) => {
                values.iter().map(|each| Some(table(each.as_inline_table()?, each.span()))).collect()
            }
            _ => None,
        };
        tables.ok_or_else(|| self.must_be("an array of tables, with double brackets around each header"))
    }

    /// Parses each string of an array. One string stands for an array of one.
    pub fn each<T>(&self, parse: impl Fn(&str) -> Result<T>) -> Result<Vec<Located<T>>> {
        let values: Vec<&Value> = match self.value() {
            Some(Value::Array(values)) => values.iter().collect(),
            Some(value) => vec![value],
            None => return Err(self.must_be("an array of strings")),
        };
        let read = |value: &Value| {
            let at = self.document.locate(value.span());
            let not_text = || Error::input(format!("`{}` takes strings", self.key)).help("put the value in quotes");
            let value = value.as_str().ok_or_else(not_text).and_then(&parse).map_err(|error| error.at(&at))?;
            Ok(Located { value, at: Some(at) })
        };
        values.into_iter().map(read).collect()
    }

    /// Like [`Self::each`], without the places.
    pub fn values<T>(&self, parse: impl Fn(&str) -> Result<T>) -> Result<Vec<T>> {
        Ok(self.each(parse)?.into_iter().map(|located| located.value).collect())
    }
}
