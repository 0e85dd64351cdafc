//! TOML as an owned tree, with each table in the order of the file.
//!
//! The parser's own tree borrows the text, and its order depends on features that any crate in a build can turn on.

use std::ops::Range;

use toml::Spanned;
use toml::de::{DeTable, DeValue, Error};

use crate::sorted;

pub enum Value {
    Text(String),
    Integer(i64),
    Float(f64),
    Boolean(bool),
    Array(Vec<Node>),
    Table(Vec<Entry>),
    /// A date, or a number that is out of range. No key takes one.
    Other,
}

pub struct Node {
    pub value: Value,
    pub span: Range<usize>,
}

pub struct Entry {
    pub key: String,
    pub key_span: Range<usize>,
    pub node: Node,
}

pub fn parse(text: &str) -> Result<Vec<Entry>, Error> {
    Ok(entries(DeTable::parse(text)?.get_ref()))
}

fn entries(table: &DeTable<'_>) -> Vec<Entry> {
    let mut entries = Vec::new();
    for (key, value) in table {
        entries.push(Entry { key: key.get_ref().to_string(), key_span: key.span(), node: node(value) });
    }
    sorted::sort_by_key(&mut entries, |entry| entry.key_span.start);
    entries
}

fn node(parsed: &Spanned<DeValue<'_>>) -> Node {
    let value = match parsed.get_ref() {
        DeValue::String(text) => Value::Text(text.to_string()),
        DeValue::Integer(number) => {
            i64::from_str_radix(number.as_str(), number.radix()).map_or(Value::Other, Value::Integer)
        }
        DeValue::Float(number) => number.as_str().parse().map_or(Value::Other, Value::Float),
        DeValue::Boolean(on) => Value::Boolean(*on),
        DeValue::Array(values) => Value::Array(values.iter().map(node).collect()),
        DeValue::Table(table) => Value::Table(entries(table)),
        DeValue::Datetime(_) => Value::Other,
    };
    Node { value, span: parsed.span() }
}
