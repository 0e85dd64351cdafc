//! The operators that compare targets or versions, such as the `>=` of `>=sm_80`.

use std::cmp::Ordering::{self, Equal, Greater, Less};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Operator {
    pub sign: &'static str,
    accepted: &'static [Ordering],
}

impl Operator {
    pub const EQUAL: Self = Self::new("=", &[Equal]);
    /// `>=` comes before `>`, so that the first match is the longest.
    pub const ALL: [Self; 5] = [
        Self::new(">=", &[Greater, Equal]),
        Self::new("<=", &[Less, Equal]),
        Self::new(">", &[Greater]),
        Self::new("<", &[Less]),
        Self::EQUAL,
    ];

    const fn new(sign: &'static str, accepted: &'static [Ordering]) -> Self {
        Self { sign, accepted }
    }

    /// The operator that `text` starts with, and the rest of the text.
    pub fn split(text: &str) -> Option<(Self, &str)> {
        let mut all = Self::ALL.into_iter();
        all.find_map(|operator| Some((operator, text.strip_prefix(operator.sign)?)))
    }

    pub fn holds<T: Ord>(self, left: T, right: T) -> bool {
        self.accepted.contains(&left.cmp(&right))
    }
}
