//! `cache info` and `cache clean`.

use std::path::Path;

use crate::cache::{self, CacheLocation, trim};
use crate::cli::args::CacheAction;
use crate::cli::output::Terminal;
use crate::cli::output::json::{LossyPath, Message};
use crate::support::env::Env;
use crate::support::error::Result;
use crate::support::event::Reporter;
use crate::support::{text, wait};

pub fn run(env: &Env, action: CacheAction, terminal: &mut Terminal) -> Result<()> {
    let (CacheLocation::Named(root) | CacheLocation::Default(Some(root))) = CacheLocation::of(env)
    else {
        terminal.show("The cache is off.");
        return Ok(());
    };
    let limit = trim::size_limit(env)?;
    let entries = trim::entries(&root);
    let bytes: u64 = entries.iter().map(|entry| entry.size).sum();
    let summary = format!(
        "{} in {}",
        text::bytes(bytes),
        text::count(entries.len(), "file")
    );
    match action {
        CacheAction::Info => {
            terminal.json(Message::Cache {
                path: LossyPath(&root),
                bytes,
                files: entries.len(),
                limit,
            });
            terminal.show(&format!(
                "The cache at {} holds {summary}, of at most {}.",
                root.display(),
                text::bytes(limit)
            ));
        }
        CacheAction::Clean => {
            if root.exists() {
                clean(&root, terminal)?;
            }
            terminal.status("Removed", summary);
        }
    }
    Ok(())
}

fn clean(root: &Path, terminal: &mut Terminal) -> Result<()> {
    let lock = cache::open_lock(root)?;
    wait::for_lock(&lock, "a build that uses the cache", terminal)?;
    Ok(trim::clean(root)?)
}
