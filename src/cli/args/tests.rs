use clap::CommandFactory;

use super::{Cli, CliCommand, ParseError};

/// The text of the help or the error, or `None` if the line is a command to run.
fn answer(line: &str) -> Option<String> {
    match CliCommand::parse(line.split(' ').map(Into::into).collect()) {
        Ok(_) => None,
        Err(ParseError::Clap(error)) => Some(error.to_string()),
        Err(ParseError::Refused(error)) => Some(error.to_string()),
    }
}

#[test]
fn the_grammar_is_consistent() {
    Cli::command().debug_assert();
}

#[test]
fn help_shows_only_the_options_that_have_an_effect() {
    let options = |command: &str| {
        let help = answer(&format!("{command} --help")).unwrap();
        let lines = help
            .lines()
            .filter(|it| it.starts_with("  -") || it.starts_with("      --"));
        let names = lines.filter_map(|it| it.split(' ').find(|word| word.starts_with("--")));
        Vec::from_iter(names).join(" ")
    };
    assert_eq!(
        options("toolchain remove"),
        "--help --config --verbose... --quiet --color"
    );
    for (command, shown, hidden) in [
        ("init", "--detect", "--quick"),
        ("init", "--package", "--timings"),
        ("run", "--example", "--no-run"),
        ("test", "--emulate", "--open"),
        ("bench", "--no-run", "--emulate"),
        ("clippy", "--no-deps", "--open"),
        ("bindings", "--define", "--module"),
        ("dist", "--arch", "--detect"),
        ("targets", "--features", "--explain"),
    ] {
        let options = options(command);
        assert!(options.contains(shown), "{command}: {options}");
        assert!(!options.contains(hidden), "{command}: {options}");
    }
}

#[test]
fn options_may_stand_before_or_after_the_command() {
    for line in [
        "--arch sm_80 --release -j2 test name --no-run -- --nocapture",
        "--offline -q toolchain install cuda@12.8 --locked",
        "-p demo init --arch gfx90a --ci",
        "--dry-run --kernels-only --explain --shard 1/4",
        "--dry-run --lib",
        "check --all --all-targets --message-format json",
        "doc --no-deps --open --lib",
        "coverage app --gpu sm_120 --offline",
        "inspect app --arch sm_80",
        "prebuild --check --target aarch64-unknown-linux-gnu",
        "dist --out dist --split --release --timings",
    ] {
        assert_eq!(answer(line), None, "{line}");
    }
}

#[test]
fn a_hidden_option_that_does_no_harm_is_accepted() {
    for line in [
        "init --quick --features cuda",
        "--timings doctor --release",
        "toolchain install -p demo --all-features --release --locked",
        "fetch --arch sm_80 --message-format json",
        "targets --explain",
        "--kernels-only --lib",
        "--shard 1/2 --all-targets",
        "doc --kernels-only --open",
        "run --no-run",
        "dist --out dist --detect-fallback sm_80",
        "coverage app --release -F cuda",
        "inspect app --release -p demo",
    ] {
        assert_eq!(answer(line), None, "{line}");
    }
}

#[test]
fn an_option_is_refused_where_ignoring_it_would_mislead() {
    for (line, text) in [
        ("--detect dist --out d", "`dist` does not take `--detect`"),
        ("check --open", "cargo's own command does not take it"),
        ("bindings --module k", "`bindings` does not take `--module`"),
        ("prebuild -D N=1", "put the setting there"),
        ("bench --emulate", "test --benches --emulate"),
        ("coverage app --arch sm_80", "cannot be used with"),
        ("inspect app -D N=1", "cannot be used with"),
    ] {
        let answer = answer(line).unwrap_or_default();
        assert!(answer.contains(text), "{line}: {answer}");
    }
}
