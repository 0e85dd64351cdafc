//! `bindings`: the typed Rust interface of the modules and libraries, written into the crate.

use std::ops::Range;
use std::path::Path;

use syn::spanned::Spanned;
use syn::{Attribute, Item, ItemConst, ItemMod};

use crate::bindings::{self, COMMAND};
use crate::cli::Stop;
use crate::cli::invocation::Invocation;
use crate::cli::output::json::{LossyPath, Message};
use crate::cli::output::{Terminal, shortened};
use crate::cli::project::{Project, nothing_to_build};
use crate::manifest::Manifest;
use crate::pipeline::goals;
use crate::plan::Origin;
use crate::support::error::{Error, Location, Result};
use crate::support::event::Reporter;
use crate::support::{owned, text};

pub fn run(
    invocation: &Invocation<'_>,
    only_check: bool,
    terminal: &mut Terminal,
) -> Result<(), Stop> {
    if invocation.is_stub() {
        let error = Error::input("a stub has no kernels to bind");
        return Err(error.help("unset GPU_BUILD_STUB and DOCS_RS").into());
    }
    let mut has_found = false;
    for package in invocation.packages_to_plan()? {
        let Some(file) = Manifest::load(&package.manifest_path)?.bindings else {
            continue;
        };
        has_found = true;
        let path = package.root().join(file);
        let project = Project::load_to_bind(invocation, package, terminal)?;
        let code = generate(invocation, &project, terminal)?;
        update(&path, &code, only_check, terminal)?;
        terminal.json(Message::Bindings {
            package: &package.name,
            path: LossyPath(&path),
        });
    }
    if !has_found {
        let error = Error::input("the manifest does not say where the bindings go")
            .help(r#"add `bindings = "src/kernels.rs"` under [package.metadata.gpu]"#);
        return Err(error.into());
    }
    Ok(())
}

fn generate(
    invocation: &Invocation<'_>,
    project: &Project<'_>,
    terminal: &mut Terminal,
) -> Result<String> {
    if !project.plan().has_work() {
        project.planned.announce(terminal);
        return Err(nothing_to_build());
    }
    if project.planned.config.platform.is_windows()
        && let Some(library) = project.plan().libraries.first()
    {
        return Err(bindings::undescribed(&library.name));
    }
    let is_own = |origin: &Origin| matches!(origin, Origin::Package | Origin::Workspace);
    let list = &project.planned.list;
    if list.used_detection
        || !list.origins.values().all(is_own)
        || invocation.options.lists.backend.is_some()
    {
        terminal.warn(format!(
            "the bindings will lack any kernel or function that is not built for {}",
            text::short_list(&list.targets)
        ));
    }
    bindings::write(&project.run(goals::signatures, terminal)?, terminal)
}

fn update(path: &Path, code: &str, only_check: bool, terminal: &mut Terminal) -> Result<()> {
    let name = shortened(path);
    let old = if path.exists() {
        fs_err::read_to_string(path)?
    } else {
        String::new()
    };
    // Line ends and a byte-order mark are a checkout's doing.
    let old = old.trim_start_matches('\u{feff}');
    if old.lines().eq(code.lines()) {
        terminal.status("Fresh", name);
        return Ok(());
    }
    if !is_ours(old.as_bytes()) {
        let error = Error::input(format!(
            "{name} is not a file of bindings, and would be overwritten"
        ));
        return Err(error
            .note(format!(
                "bindings start with the comment that `{COMMAND}` writes"
            ))
            .help("remove it, or give `bindings` another path"));
    }
    if let Some(span) = users_item(old) {
        return Err(
            Error::input(format!("{name} has code of your own, which would be lost"))
                .at(&Location::new(path, old, span))
                .help("move it to another module"),
        );
    }
    if only_check {
        let error = Error::check(format!("{name} is not up to date"));
        let difference = first_difference(old, code);
        let cause = difference.iter().any(|it| it.contains("align(")).then_some(
            "toolkits can align a type differently, as CUDA 12 and 13 do for `CUtensorMap`, so \
             check the file with the toolkit that wrote it",
        );
        return Err(error
            .notes(difference)
            .notes(cause)
            .help(format!("run `{COMMAND}`")));
    }
    owned::write(path, code.as_bytes(), is_ours)?;
    terminal.status("Wrote", name);
    Ok(())
}

/// An empty file counts, since a user makes one to let `mod kernels;` compile.
fn is_ours(contents: &[u8]) -> bool {
    let header = format!("// `{COMMAND}` writes this file");
    owned::has_header(contents, &header) || contents.trim_ascii().is_empty()
}

/// Finds an item that the user has added. Each of ours is a module or a constant that rustfmt skips.
/// A file that does not parse, as after a merge conflict, is simply written again.
fn users_item(code: &str) -> Option<Range<usize>> {
    let is_skip = |attribute: &Attribute| {
        let path = attribute.path().segments.iter();
        path.map(|part| part.ident.to_string())
            .eq(["rustfmt", "skip"])
    };
    let is_generated = |item: &&Item| match item {
        Item::Mod(ItemMod { attrs, .. }) | Item::Const(ItemConst { attrs, .. }) => {
            attrs.iter().any(is_skip)
        }
        _ => false,
    };
    let file = syn::parse_file(code).ok()?;
    let item = file.items.iter().find(|item| !is_generated(item))?;
    Some(item.span().byte_range())
}

fn first_difference(old: &str, new: &str) -> Vec<String> {
    let same = old
        .lines()
        .zip(new.lines())
        .take_while(|(a, b)| a == b)
        .count();
    let show = |(verb, code): (&str, &str)| {
        let line = code.lines().nth(same)?.trim();
        Some(format!("line {} {verb}: {line}", same + 1))
    };
    [("is", old), ("should be", new)]
        .into_iter()
        .filter_map(show)
        .collect()
}
