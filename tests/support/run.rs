//! A finished command, and what can be asserted of it.

use std::process::Command;

use serde_json::Value;

#[derive(Debug)]
pub struct Run {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// What `says` and `lacks` demand. It is 0 until `exits` or `fails` names another.
    expected_status: i32,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command
            .output()
            .unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            status: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
            expected_status: 0,
        }
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(mut self, status: i32) -> Self {
        self.expected_status = status;
        self.check_status()
    }

    #[track_caller]
    fn check_status(self) -> Self {
        self.check(
            self.status == Some(self.expected_status) && !self.stderr.contains("panicked"),
            &format!(
                "exit status {}, not {:?}",
                self.expected_status, self.status
            ),
        );
        self
    }

    /// Fails with one error, which has this text.
    #[track_caller]
    pub fn fails(self, status: i32, text: &str) -> Self {
        self.check(
            self.stderr
                .lines()
                .filter(|line| line.starts_with("error"))
                .count()
                == 1,
            "one error",
        );
        self.exits(status).says(text)
    }

    /// Has this text on either stream, where any run of spaces counts as one.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        self.check(self.count(text) > 0, &format!("{text:?}"));
        self.check_status()
    }

    #[track_caller]
    pub fn says_once(self, text: &str) -> Self {
        self.check(self.count(text) == 1, &format!("{text:?} once"));
        self.check_status()
    }

    #[track_caller]
    pub fn lacks(self, text: &str) -> Self {
        self.check(self.count(text) == 0, &format!("no {text:?}"));
        self.check_status()
    }

    #[track_caller]
    pub fn prints(self, stdout: &str) -> Self {
        self.check(self.stdout == stdout, &format!("stdout {stdout:?}"));
        self.ok()
    }

    /// Succeeds, having compiled or device-linked exactly these jobs.
    #[track_caller]
    pub fn compiles(self, labels: &[&str]) -> Self {
        let mut expected = labels.to_vec();
        expected.sort();
        self.check(
            self.compiled() == expected,
            &format!("these jobs to compile: {labels:?}"),
        );
        self.ok()
    }

    pub fn compiled(&self) -> Vec<&str> {
        let lines = self
            .stderr
            .lines()
            .filter_map(|line| line.trim_start().split_once(' '))
            .filter_map(|(verb, rest)| ["Compiled", "Linked"].contains(&verb).then_some(rest));
        let mut labels: Vec<&str> = lines
            .map(|line| &line[..=line.find("] in ").unwrap()])
            .collect();
        labels.sort();
        labels
    }

    /// The objects with this reason. Every line of stdout must be JSON.
    pub fn json(&self, reason: &str) -> Vec<Value> {
        self.stdout
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|value| value["reason"] == reason)
            .collect()
    }

    pub fn count(&self, text: &str) -> usize {
        let squeezed = format!("{}{}", self.stdout, self.stderr)
            .split(' ')
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join(" ");
        squeezed.matches(text).count()
    }

    #[track_caller]
    fn check(&self, holds: bool, expected: &str) {
        let end = |text: &str| {
            text.chars()
                .skip(text.chars().count().saturating_sub(3000))
                .collect::<String>()
        };
        assert!(
            holds,
            "expected {expected}\n--- stdout\n{}\n--- stderr\n{}",
            end(&self.stdout),
            end(&self.stderr)
        );
    }
}
