//! Reads the commands that `nvcc --dryrun` prints.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::support::text;

#[derive(Default)]
pub struct DryRun {
    /// The variables that nvcc and its profile set.
    variables: BTreeMap<String, String>,
    pub commands: Vec<PrintedCommand>,
}

pub struct PrintedCommand {
    pub program: String,
    pub args: Vec<String>,
}

/// What nvcc hands its commands to.
#[derive(Clone, Copy)]
enum Shell {
    Posix,
    Cmd,
}

impl DryRun {
    /// Returns `None` if a command cannot be split into words.
    pub fn parse(output: &str) -> Option<Self> {
        Self::parse_for(Shell::of_this_system(), output)
    }

    fn parse_for(shell: Shell, output: &str) -> Option<Self> {
        let mut run = Self::default();
        for line in output.lines().filter_map(|line| line.strip_prefix("#$ ")) {
            if let Some((name, value)) = line.split_once('=')
                && shell.is_variable(name)
            {
                run.variables
                    .insert(name.to_ascii_uppercase(), value.trim().to_owned());
            } else if shell.runs_a_tool(line) {
                let mut words = shell.split_command(line)?.into_iter();
                let folder = run.variable("CICC_PATH").unwrap_or_default();
                let program = words
                    .next()?
                    .replace("$CICC_PATH", folder)
                    .replace("%CICC_PATH%", folder);
                run.commands.push(PrintedCommand {
                    program,
                    args: words.collect(),
                });
            }
        }
        Some(run)
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    /// The folders in a variable that holds flags such as `-I`.
    pub fn folders_in(&self, variable: &str, flag: &str) -> Vec<PathBuf> {
        let words = self
            .variable(variable)
            .and_then(|flags| Shell::of_this_system().split(flags))
            .unwrap_or_default();
        words
            .iter()
            .filter_map(|word| word.strip_prefix(flag))
            .map(PathBuf::from)
            .collect()
    }

    /// The variables that nvcc's tools run with.
    pub fn environment(&self) -> Vec<(String, String)> {
        let mut environment = Vec::new();
        for name in ["PATH", "LD_LIBRARY_PATH", "CICC_PATH", "NVVMIR_LIBRARY_DIR"] {
            if let Some(value) = self.variable(name) {
                // An empty entry in a search path would mean the package's folder.
                environment.push((name.to_owned(), value.trim_end_matches(':').to_owned()));
            }
        }
        environment
    }
}

impl PrintedCommand {
    /// cudafe++ takes no option behind its source.
    pub fn without_warnings(&self) -> Self {
        Self {
            program: self.program.clone(),
            args: [&["-w".to_owned()], &self.args[..]].concat(),
        }
    }

    pub fn runs(&self, tool: &str) -> bool {
        Path::new(&self.program)
            .file_stem()
            .is_some_and(|stem| stem == tool)
    }

    pub fn has(&self, word: &str) -> bool {
        self.args.iter().any(|arg| arg == word)
    }

    /// The same command without `-o` and its value.
    pub fn without_output(&self) -> Self {
        let mut args = self.args.clone();
        if let Some(position) = args.windows(2).position(|pair| pair[0] == "-o") {
            args.drain(position..position + 2);
        }
        Self {
            program: self.program.clone(),
            args,
        }
    }

    /// The word after `flag`.
    pub fn value_of(&self, flag: &str) -> Option<&str> {
        self.args
            .iter()
            .skip_while(|word| *word != flag)
            .nth(1)
            .map(String::as_str)
    }
}

impl Shell {
    fn of_this_system() -> Self {
        if cfg!(windows) {
            Self::Cmd
        } else {
            Self::Posix
        }
    }

    /// nvcc.exe repeats all that Visual Studio's script leaves set, such as `ProgramFiles(x86)`.
    fn is_variable(self, name: &str) -> bool {
        match self {
            Self::Posix => text::is_identifier(name),
            Self::Cmd => !name.contains([' ', '"']),
        }
    }

    fn runs_a_tool(self, line: &str) -> bool {
        match self {
            Self::Posix => !line.starts_with("rm "),
            Self::Cmd => {
                !text::starts_with_any(line, &["erase ", "resource file "])
                    && !line.contains(".bat\"")
            }
        }
    }

    fn split_command(self, line: &str) -> Option<Vec<String>> {
        match self {
            // cmd.exe drops the outer quotes of a command that starts with one, so nvcc adds a pair.
            Self::Cmd if line.starts_with("\"\"") => {
                self.split(line.trim_end()[1..].strip_suffix('"')?)
            }
            _ => self.split(line),
        }
    }

    fn split(self, text: &str) -> Option<Vec<String>> {
        match self {
            Self::Posix => shlex::split(text),
            // There, a backslash is part of a path.
            Self::Cmd => Some(split_at_unquoted_spaces(text)),
        }
    }
}

fn split_at_unquoted_spaces(text: &str) -> Vec<String> {
    let mut is_quoted = false;
    let words = text.split(|c: char| {
        is_quoted ^= c == '"';
        c.is_whitespace() && !is_quoted
    });
    words
        .filter(|word| !word.is_empty())
        .map(|word| word.replace('"', ""))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_tools_count_among_the_lines_of_nvcc_exe() {
        let output = r#"#$ "C:/Program Files/VS/VC/Auxiliary/Build/vcvars64.bat"
#$ CommonProgramFiles(x86)=C:\Program Files (x86)\Common Files
#$ Path=C:\VS\bin
#$ CICC_PATH=C:\Program Files\cuda\bin/../nvvm/bin
#$ resource file C:\Temp\tmpxft_1.res: [-D__CUDA_ARCH__=750 -nologo -E]
#$ cl.exe @"C:\Temp\tmpxft_1.res" > "C:/Temp/k.ii"
k.cu
#$ ""%CICC_PATH%\cicc" --orig_src_path_name "C:\a crate\k.cu" -o "k.ptx""
#$ erase C:/Temp/k.fatbin
"#;
        let run = DryRun::parse_for(Shell::Cmd, &output.replace('\n', "\r\n")).unwrap();
        let programs: Vec<&str> = run.commands.iter().map(|each| &*each.program).collect();
        assert_eq!(
            programs,
            ["cl.exe", r"C:\Program Files\cuda\bin/../nvvm/bin\cicc"]
        );
        assert_eq!(
            run.commands[1].value_of("--orig_src_path_name"),
            Some(r"C:\a crate\k.cu")
        );
        assert_eq!(run.variable("PATH"), Some(r"C:\VS\bin"));
    }
}
