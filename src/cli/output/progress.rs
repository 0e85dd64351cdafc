//! The progress bar, which is shown only on a terminal and only while tasks are running.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::support::event::FinishedTask;

const TEMPLATE: &str = "{prefix:>12.cyan.bold} [{bar:20}] {pos}/{len} {elapsed}: {wide_msg}";

pub struct Progress {
    is_wanted: bool,
    bar: Option<ProgressBar>,
    running: Vec<String>,
}

impl Progress {
    pub fn new(is_wanted: bool) -> Self {
        Self {
            is_wanted,
            bar: None,
            running: Vec::new(),
        }
    }

    pub fn queue(&mut self, count: usize) {
        if self.is_wanted && count > 0 {
            self.bar
                .get_or_insert_with(new_bar)
                .inc_length(count as u64);
        }
    }

    pub fn start(&mut self, label: String) {
        self.running.push(label);
        self.show_running();
    }

    pub fn finish(&mut self, task: &FinishedTask) {
        self.running.retain(|label| *label != task.label);
        self.show_running();
        if let Some(bar) = &self.bar {
            bar.inc(task.is_counted.into());
            if Some(bar.position()) == bar.length() {
                self.clear();
            }
        }
    }

    pub fn clear(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
        self.running.clear();
    }

    /// Hides the bar while `print` runs.
    pub fn suspend(&self, print: impl FnOnce()) {
        match &self.bar {
            Some(bar) => bar.suspend(print),
            None => print(),
        }
    }

    fn show_running(&self) {
        if let Some(bar) = &self.bar {
            bar.set_message(self.running.join(", "));
        }
    }
}

fn new_bar() -> ProgressBar {
    let style =
        ProgressStyle::with_template(TEMPLATE).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(0)
        .with_style(style.progress_chars("=> "))
        .with_prefix("Kernels");
    bar.enable_steady_tick(Duration::from_millis(250));
    bar
}
