//! Reads `CXXFLAGS` and similar variables. Distributions, conda and Spack set these for their own
//! compiler, and for code that has no device side. So flags that cannot work here are dropped, and
//! the manifest's flags take precedence.

use std::collections::BTreeSet;

use super::parse::ParseContext;
use super::{CompilerOptions, Effect, Opt, OptionOrigin, Tool, gnu};
use crate::job::{Command, Note};
use crate::support::error::Result;
use crate::toolchain::Probe;
use crate::toolchain::find::probe::Probed;

/// Spellings that end in `=` are prefixes.
const UNSUITABLE: &[(&[&str], &str)] = &[
    (
        &["-std=", "--std=", "-ansi"],
        "host and device code need one standard, which `flags` sets",
    ),
    (
        &["-Werror", "-pedantic", "-pedantic-errors", "-Wpedantic"],
        "the code that GPU compilers generate would trigger it",
    ),
];

impl CompilerOptions {
    /// Adds the variables' flags so that the existing options take precedence: include folders go
    /// after them, and all other flags before them. `compiler` is the program that will get the
    /// flags.
    pub fn add_foreign(
        &mut self,
        variables: &[(String, Vec<String>)],
        compiler: Option<&Command>,
        probe: &Probe<'_>,
    ) -> Result<()> {
        let mut foreign = Self::new(&self.folder);
        for (name, words) in variables {
            let context = ParseContext::new(
                &gnu::SYNTAX,
                Tool::Host,
                OptionOrigin::Variable(name.clone()),
            );
            foreign.parse(
                words,
                &ParseContext {
                    is_foreign: true,
                    ..context
                },
            )?;
        }
        let own_macros: BTreeSet<&str> = self.list.iter().filter_map(Opt::macro_name).collect();
        foreign.drop_where(Note::Verbose, |option| {
            if option
                .macro_name()
                .is_some_and(|name| own_macros.contains(name))
            {
                return Some("the manifest sets that macro");
            }
            why_unsuitable(&option.words[0])
        });
        if let Some(compiler) = compiler {
            let rejected = foreign.rejected_by(compiler, probe)?;
            let reason = format!("{} does not take it", compiler.program.display());
            foreign.drop_where(Note::Warning, |option| {
                rejected.contains(&option.words).then_some(&reason)
            });
        }

        let is_search = |option: &mut Opt| option.effect == Effect::Search;
        self.list.extend(foreign.list.extract_if(.., is_search));
        self.list.splice(..0, std::mem::take(&mut foreign.list));
        self.append(foreign);
        Ok(())
    }

    fn drop_where<'r>(
        &mut self,
        note: fn(String) -> Note,
        reason: impl Fn(&Opt) -> Option<&'r str>,
    ) {
        for option in std::mem::take(&mut self.list) {
            match reason(&option) {
                Some(reason) => self
                    .notes
                    .push(note(format!("the flag {option} is left out: {reason}"))),
                None => self.list.push(option),
            }
        }
    }

    /// The words of each option that a compiler refuses or warns of.
    fn rejected_by(&self, compiler: &Command, probe: &Probe<'_>) -> Result<Vec<Vec<String>>> {
        let to_test = self
            .list
            .iter()
            .filter(|option| !option.effect.only_preprocesses());
        let to_test: Vec<Vec<String>> = to_test.map(|option| option.words.clone()).collect();
        if to_test.is_empty() {
            return Ok(to_test);
        }
        let fixed = compiler.words("");
        let takes = |words: &[String]| -> Result<bool> {
            let mut command = probe.command(&compiler.program);
            command
                .args(&fixed)
                .args(["-Werror", "-fsyntax-only", "-xc++"])
                .args(words)
                .arg("empty.cpp");
            Ok(probe.run(&mut command, &[("empty.cpp", "")])?.succeeded())
        };
        probe.remember(
            &("foreign flags", &compiler.program, &fixed, &to_test),
            || {
                let mut rejected = Vec::new();
                // If it fails with no flag at all, the build itself will say why.
                if !takes(&to_test.concat())? && takes(&[])? {
                    for words in &to_test {
                        if !takes(words)? {
                            rejected.push(words.clone());
                        }
                    }
                }
                Ok(Probed::new(rejected, [compiler.program.clone()]))
            },
        )
    }
}

fn why_unsuitable(word: &str) -> Option<&'static str> {
    let is_it = |spelling: &&str| {
        word == *spelling || (spelling.ends_with('=') && word.starts_with(spelling))
    };
    let (_, reason) = UNSUITABLE
        .iter()
        .find(|(spellings, _)| spellings.iter().any(is_it))?;
    Some(reason)
}
