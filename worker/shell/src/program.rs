//! Records a program, and follows it into whatever else it runs.

use crate::simple::DECLARERS;
use crate::variables::assignment_length;
use crate::walk::{State, Walker};
use crate::word::{Word, quote};
use crate::wrappers::{self, Wrapped, git_subcommand, is_among, is_one_argument};
use crate::{Kind, SYNTAX, catastrophe};

/// If one of these is taken for a program, tree-sitter has missed a compound command.
const KEYWORDS: &str =
    "! { } [[ ]] if then elif else fi for select while until do done case esac function coproc";
const UNKNOWN_CODE: &str = "it runs code that is not known beforehand";

/// A command's standard input.
pub enum Input {
    /// A pipe, or whatever is around the command.
    Inherited,
    File,
    /// A heredoc or a here-string, with NUL for what is not known.
    Text(String),
}

impl Walker {
    pub fn run(&mut self, words: &[Word], input: &Input) {
        let Some((program, arguments)) = words.split_first() else { return };
        // In `{fd}>file a` and `b[1 + 1]=c a`, the program comes later.
        let is_prefix =
            program.source.starts_with('{') || program.source.find('[').is_some_and(|at| at > 0);
        if is_prefix || is_among(&program.source, KEYWORDS) {
            self.unclear(SYNTAX);
        }
        if program.values.is_empty() || program.has_glob || program.has_braces {
            self.unclear("its program is a variable or a pattern");
        }
        // A known variable can hold arguments as well.
        let more = program
            .values
            .iter()
            .skip(1)
            .map(|value| Word { has_glob: program.has_glob, ..Word::literal(value) });
        let arguments: &[Word] = &more.chain(arguments.iter().cloned()).collect::<Vec<_>>();
        let path = program.values.first();
        let name = path.and_then(|path| path.rsplit('/').next()).unwrap_or_default();

        // Without quotes, these would read as an assignment or a keyword.
        let is_ambiguous = program.shown == program.text
            && (program.text.contains('=') || is_among(name, KEYWORDS));
        let first =
            if is_ambiguous { format!("'{}'", program.shown) } else { program.shown.clone() };
        let plain = join(
            path.map_or(first.clone(), |_| quote(name)),
            if name == "git" { git_subcommand(arguments) } else { arguments },
        );
        self.add(Kind::Program, join(first, &words[1..]), plain, self.operand_paths(arguments));
        self.catastrophe(catastrophe::program(self, name, arguments));
        self.deeper(|walker| walker.follow(name, arguments, input));
    }

    fn follow(&mut self, name: &str, arguments: &[Word], input: &Input) {
        let has = |option: &str| arguments.iter().any(|word| word.text.starts_with(option));
        let operands = if arguments.first().is_some_and(|word| word.text == "--") {
            &arguments[1..]
        } else {
            arguments
        };
        match name {
            "cd" | "pushd" | "popd" => self.change_folder(name, arguments),
            "sh" | "bash" | "dash" | "zsh" | "ash" | "ksh" => self.shell(arguments, input),
            "eval" => {
                // It may not run, as after `exec` or in a wrapper, so what it sets is not relied on.
                let known = self.variables.known.len();
                self.code(operands);
                self.variables.known.truncate(known);
            }
            "trap" if operands.len() > 1 && !operands[0].text.starts_with('-') => {
                self.subshell(|walker| {
                    walker.state = State::default();
                    walker.code(&operands[..1]);
                })
            }
            "trap" if !operands.iter().all(is_one_argument) => self.unclear(UNKNOWN_CODE),
            "source" | "." if operands.first().is_some_and(|file| self.is_stream(file)) => {
                self.unclear(UNKNOWN_CODE)
            }
            "alias" if arguments.iter().any(|word| word.text.contains(['=', '\0'])) => {
                self.unclear("it defines an alias");
            }
            "hash" if has("-p") => self.unclear("it defines an alias"),
            "mapfile" | "readarray" | "compgen" if has("-C") || has("-W") => {
                self.unclear(UNKNOWN_CODE)
            }
            "su" | "runuser" | "fc" => self.unclear(UNKNOWN_CODE),
            "find" => self.find(arguments),
            "let" | "test" | "[" => arguments.iter().for_each(|word| self.check_subscript(word)),
            "printf" if has("-v") => self.set_by_name(&arguments[..arguments.len().min(2)]),
            "read" | "unset" | "mapfile" | "readarray" | "getopts" => self.set_by_name(arguments),
            _ if DECLARERS.contains(&name) => {
                self.variables.are_lost |= has("-n");
                self.set_by_name(arguments);
                // Those spelled plainly were read as assignments already.
                let quoted =
                    arguments.iter().filter(|word| assignment_length(&word.source).is_none());
                quoted
                    .filter(|word| assignment_length(&word.text).is_some())
                    .for_each(|word| self.assign(word));
                if arguments
                    .iter()
                    .any(|word| word.text.contains("=(") && word.text.contains(['$', '`']))
                {
                    self.unclear(UNKNOWN_CODE);
                }
            }
            _ => match wrappers::unwrap(name, arguments) {
                Some(wrapped) if is_among(name, "command builtin time") => {
                    self.wrapper(name, &wrapped, input)
                }
                Some(wrapped) => self.subshell(|walker| walker.wrapper(name, &wrapped, input)),
                None => {}
            },
        }
    }

    fn set_by_name(&mut self, names: &[Word]) {
        for word in names {
            self.check_subscript(word);
            self.variables.changed.insert(word.text.clone());
            self.variables.are_lost |=
                assignment_length(&word.source).is_none() && word.shown != quote(&word.text);
        }
    }

    fn change_folder(&mut self, name: &str, arguments: &[Word]) {
        let operands: Vec<_> =
            arguments.iter().filter(|word| !is_among(&word.text, "-- -L -P -e")).collect();
        let target = match (name, &operands[..]) {
            ("cd", []) => self.variable("HOME").and_then(|home| self.resolve(&home)),
            ("popd", []) => self.state.pushed.take(),
            ("cd" | "pushd", [folder]) if !self.variables.may_be_set("CDPATH") => folder
                .value()
                .filter(|value| !value.starts_with(['-', '+']))
                .and_then(|value| self.resolve(value)),
            _ => None,
        };
        let previous = std::mem::replace(&mut self.state.cwd, target);
        if name != "cd" {
            self.state.pushed = previous.filter(|_| name == "pushd");
        }
    }

    /// Walks words that are joined and run as shell code.
    fn code(&mut self, words: &[Word]) {
        if words.iter().any(|word| word.value().is_none()) {
            self.unclear(UNKNOWN_CODE);
        }
        self.text(&words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" "));
    }

    fn text(&mut self, text: &str) {
        if text.contains('\0') {
            self.unclear(UNKNOWN_CODE);
        }
        self.script(&text.replace('\0', "${_}"));
    }

    /// A new shell knows none of this one's variables for sure.
    fn new_shell(&mut self, step: impl FnOnce(&mut Self)) {
        let known = std::mem::take(&mut self.variables.known);
        self.subshell(step);
        self.variables.known = known;
    }

    fn shell(&mut self, mut arguments: &[Word], input: &Input) {
        let mut letters = String::new();
        while let Some(word) = arguments.first().filter(|word| word.text.starts_with(['-', '+'])) {
            let values = match word.text.as_str() {
                "--version" | "--help" => return,
                "--rcfile" | "--init-file" => 1,
                long if long.starts_with("--") => 0,
                short => {
                    letters += short;
                    short.matches(['o', 'O']).count()
                }
            };
            let (option, rest) = arguments.split_at(arguments.len().min(1 + values));
            if option.iter().any(|word| word.value().is_none() || self.is_stream(word)) {
                self.unclear(UNKNOWN_CODE);
            }
            arguments = rest;
            if is_among(&word.text, "- --") {
                break;
            }
        }
        match (arguments.first(), input) {
            (Some(_), _) if letters.contains('c') => {
                self.new_shell(|walker| walker.code(&arguments[..1]))
            }
            (Some(file), _) if !letters.contains('s') => {
                // A word that is not known could be `-c`. With `-n`, nothing runs.
                let may_be_option = file.text.starts_with('\0') && !file.text.contains(['/', '.']);
                if self.is_stream(file) || may_be_option && !letters.contains('n') {
                    self.unclear(UNKNOWN_CODE);
                }
            }
            (_, Input::Text(text)) => self.new_shell(|walker| walker.text(text)),
            (_, Input::File) => {}
            (_, Input::Inherited) => self.unclear("a shell reads its commands from a pipe"),
        }
    }

    fn wrapper(&mut self, name: &str, wrapped: &Wrapped, input: &Input) {
        let mut command = wrapped.command;
        let mut is_clear = wrapped.is_clear;
        while let Some(word) = command.first().filter(|word| match name {
            "env" | "sudo" => word.text.contains('='),
            _ => name == "time" && assignment_length(&word.source).is_some(),
        }) {
            is_clear &= is_one_argument(word);
            self.assign(word);
            command = &command[1..];
        }
        if !is_clear {
            self.unclear(&format!("the options of {name} are not understood"));
        }
        let folder = wrapped.option(if name == "env" { "-C --chdir" } else { "-D --chdir" });
        if let Some(folder) = folder {
            self.state.cwd = self.resolve(folder).filter(|_| !folder.contains('\0'));
        }
        match name {
            "sudo" | "doas" if wrapped.option("-s -i --shell --login").is_some() => {
                self.state.cwd.take_if(|_| wrapped.option("-i --login").is_some());
                if command.is_empty() { self.shell(&[], input) } else { self.run(command, input) }
            }
            "watch" if wrapped.option("-x --exec").is_none() => {
                self.new_shell(|walker| walker.code(command))
            }
            "xargs" if !command.is_empty() => {
                let words = match wrapped.option("-I -i --replace") {
                    Some(mark) => replace(command, if mark.is_empty() { "{}" } else { mark }),
                    None => {
                        [command, &[Word { text: "\0".into(), may_split: true, ..Word::default() }]]
                            .concat()
                    }
                };
                self.run(&words, &Input::Inherited);
            }
            _ => self.run(command, input),
        }
    }

    fn find(&mut self, mut rest: &[Word]) {
        while let Some(action) = rest.split_off_first() {
            if !is_among(&action.text, "-exec -execdir -ok -okdir") {
                continue;
            }
            let is_end = |at: &usize| {
                rest[*at].text == ";" || rest[*at].text == "+" && rest[at - 1].text == "{}"
            };
            let (command, after) =
                rest.split_at((1..rest.len()).find(is_end).unwrap_or(rest.len()));
            rest = after;
            self.subshell(|walker| {
                walker.state.cwd.take_if(|_| action.text.ends_with("dir"));
                walker.run(&replace(command, "{}"), &Input::Inherited);
            });
        }
    }
}

fn join(first: String, words: &[Word]) -> String {
    words
        .iter()
        .filter(|word| !word.shown.is_empty())
        .fold(first, |line, word| line + " " + &word.shown)
}

/// The words, with those that hold `mark` no longer known.
fn replace(words: &[Word], mark: &str) -> Vec<Word> {
    let unknown = |word: &Word| Word {
        values: Vec::new(),
        text: word.text.replace(mark, "\0"),
        ..word.clone()
    };
    words
        .iter()
        .map(|word| if word.text.contains(mark) { unknown(word) } else { word.clone() })
        .collect()
}
