//! The real rust-analyzer shows a kernel's error with the manual's settings.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use duct::{Expression, cmd};
use serde_json::{Value, json};

use super::write_package;
use crate::corpus::work_folder;
use crate::systems::target_folder;
use crate::toolchains::Toolchain;
use crate::{fresh_folder, repository, write};

const BROKEN_KERNEL: &str = "__global__ void k(float *x) {\n    *x = missing;\n}\n";

pub fn run(tool: &Path) -> Result<String> {
    let root = fresh_folder(&work_folder().join("matrix/rust-analyzer"))?;
    write_package(&root, "edited", "archs = ['gfx90a']\n")?;
    write(&root.join("src/lib.rs"), "")?;
    let source = root.join("kernels/k.hip");
    write(&source, BROKEN_KERNEL)?;

    let rust = Toolchain::OldestRust.install()?.join("bin");
    let mut folders = vec![tool.with_file_name(""), rust.clone()];
    folders.extend(std::env::split_paths(
        &std::env::var_os("PATH").unwrap_or_default(),
    ));
    let server = cmd!("timeout", "900", rust.join("rust-analyzer"))
        .dir(&root)
        .env("HIPCC", Toolchain::Rocm.compiler()?)
        .env_remove("GPU_ARCHS")
        .env("PATH", std::env::join_paths(folders)?)
        .env_remove("CARGO")
        .env("CARGO_TARGET_DIR", target_folder());
    let diagnostic = first_diagnostic(server, &root, &root.join("Cargo.toml"))?;
    let link = &diagnostic["relatedInformation"][0]["location"];
    ensure!(
        link["uri"] == uri(&source)
            && link["range"]["start"] == json!({ "line": 1, "character": 9 }),
        "the error does not lead to where `missing` is: {diagnostic}"
    );
    Ok(format!(
        "it shows {}, with a link to the kernel",
        diagnostic["message"]
    ))
}

fn uri(path: &Path) -> String {
    format!("file://{}", path.display())
}

/// Opens a folder as an editor does, and waits for a diagnostic in `file`.
fn first_diagnostic(server: Expression, root: &Path, file: &Path) -> Result<Value> {
    let (input, mut requests) = std::io::pipe()?;
    let mut replies = BufReader::new(
        server
            .stdin_file(input)
            .stderr_null()
            .unchecked()
            .reader()?,
    );
    let mut send = |mut message: Value| {
        message["jsonrpc"] = "2.0".into();
        let text = message.to_string();
        write!(requests, "Content-Length: {}\r\n\r\n{text}", text.len())
    };
    let start = json!({ "rootUri": uri(root), "capabilities": {}, "initializationOptions": manuals_settings()? });
    send(json!({ "id": 1, "method": "initialize", "params": start }))?;
    send(json!({ "method": "initialized", "params": {} }))?;
    loop {
        let mut parameters = receive(&mut replies)?["params"].take();
        if parameters["uri"] == uri(file) && parameters["diagnostics"][0].is_object() {
            send(json!({ "id": 2, "method": "shutdown" }))?;
            send(json!({ "method": "exit" }))?;
            return Ok(parameters["diagnostics"][0].take());
        }
    }
}

fn receive(replies: &mut impl BufRead) -> Result<Value> {
    let mut header = String::new();
    replies.read_line(&mut header)?;
    let length = header.trim().strip_prefix("Content-Length: ");
    let length: u64 = length
        .context("rust-analyzer ended with no diagnostic")?
        .parse()?;
    replies.read_line(&mut header)?;
    Ok(serde_json::from_reader(Read::take(replies, length))?)
}

/// The settings of `docs/editing.md`, nested as the server takes them.
fn manuals_settings() -> Result<Value> {
    let mut settings = json!({});
    for line in fs_err::read_to_string(repository().join("docs/editing.md"))?.lines() {
        if let Some(setting) = line.strip_prefix("\"rust-analyzer.")
            && let Some((key, value)) = setting.split_once("\": ")
        {
            let place = key
                .split('.')
                .fold(&mut settings, |table, name| &mut table[name]);
            *place = serde_json::from_str(value.trim_end_matches(','))?;
        }
    }
    Ok(settings)
}
