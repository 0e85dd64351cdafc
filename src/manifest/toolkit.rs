//! Conditions on the version of a backend's toolkit.

use gpu_bundle::Version;

use super::Release;
use crate::support::error::{Error, Result};
use crate::targets::Operator;

/// One comparison, such as `>=12.8`. If the bound has no minor version, only major versions are
/// compared.
#[derive(Clone, Debug)]
pub struct VersionTest {
    operator: Operator,
    bound: Release,
}

impl VersionTest {
    /// Parses comparisons that are separated by commas.
    pub fn parse_list(text: &str) -> Result<Vec<Self>> {
        let tests: Option<Vec<Self>> = text.split(',').map(Self::parse).collect();
        tests.ok_or_else(|| {
            let text = text.escape_debug();
            Error::input(format!("`{text}` is not a condition on a version"))
                .help(r#"write one such as ">=12.8", "13" or ">=12.4, <13""#)
        })
    }

    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let (operator, bound) = Operator::split(text).unwrap_or((Operator::EQUAL, text));
        let bound = bound.trim_start().parse().ok()?;
        Some(Self { operator, bound })
    }

    pub fn admits(&self, version: Version) -> bool {
        let Release { major, minor } = self.bound;
        let bound = Version::new(major, minor.unwrap_or(version.minor));
        self.operator.holds(version, bound)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admitted(condition: &str) -> Vec<String> {
        let tests = VersionTest::parse_list(condition).unwrap();
        [(12, 4), (12, 10), (13, 0)]
            .map(|(major, minor)| Version::new(major, minor))
            .iter()
            .filter(|version| tests.iter().all(|test| test.admits(**version)))
            .map(Version::to_string)
            .collect()
    }

    #[test]
    fn versions_compare_by_number_and_a_major_one_stands_for_all_of_its_minors() {
        assert_eq!(admitted(">=12.8"), ["12.10", "13.0"]);
        assert_eq!(admitted("12"), ["12.4", "12.10"]);
        assert_eq!(admitted("> 12"), ["13.0"]);
        assert_eq!(admitted(">12.4, <=12"), ["12.10"]);
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "12.x", "^12", "12.8.1", ">=12.8 <13"] {
            assert!(VersionTest::parse_list(text).is_err(), "{text}");
        }
    }
}
