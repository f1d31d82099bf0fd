//! The options of programs that run another program.

use crate::word::Word;

/// Options are separated by spaces. One that is not listed makes the command unclear, as it may take a value.
pub struct Wrapper {
    name: &'static str,
    flags: &'static str,
    valued: &'static str,
    /// With one of these, nothing is run.
    inert: &'static str,
    /// How many operands come before the command.
    operands: usize,
}

const fn wrapper(name: &'static str, flags: &'static str, valued: &'static str) -> Wrapper {
    Wrapper { name, flags, valued, inert: "", operands: 0 }
}

#[rustfmt::skip]
const WRAPPERS: &[Wrapper] = &[
    wrapper("builtin", "", ""),
    Wrapper { inert: "--list", ..wrapper("busybox", "", "") },
    Wrapper { inert: "-v -V", ..wrapper("command", "-p", "") },
    wrapper("doas", "-n -s", "-u"),
    wrapper("env", "- -i -0 -v --ignore-environment --null", "-u -C --unset --chdir"),
    wrapper("exec", "-c -l", "-a"),
    Wrapper { operands: 1, ..wrapper("flock", "-n -s -x -e -u -o -F --nonblock --shared --exclusive", "-w -E --timeout") },
    Wrapper { inert: "-p", ..wrapper("ionice", "-t", "-c -n --class --classdata") },
    wrapper("nice", "-0 -1 -2 -3 -4 -5 -6 -7 -8 -9", "-n --adjustment"),
    wrapper("nohup", "", ""),
    wrapper("setsid", "-c -f -w --ctty --fork --wait", ""),
    wrapper("stdbuf", "", "-i -o -e --input --output --error"),
    Wrapper {
        inert: "-l -v -V -K --list --validate",
        ..wrapper(
            "sudo",
            "-A -b -E -H -i -k -n -P -S -s --preserve-env --non-interactive --login --shell --set-home --stdin",
            "-u -g -p -C -D -T --user --group --prompt --chdir",
        )
    },
    wrapper("time", "-p -v -a -q --verbose --portability --append --quiet", "-f -o --format --output"),
    Wrapper {
        operands: 1,
        ..wrapper("timeout", "-v -f -p --foreground --preserve-status --verbose", "-k -s --kill-after --signal")
    },
    wrapper("watch", "-b -c -d -e -g -p -t -w -x --color --differences --no-title --exec", "-n --interval"),
    wrapper(
        "xargs",
        "-0 -r -t -p -x -o -i --null --no-run-if-empty --verbose --replace",
        "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars",
    ),
];

pub struct Wrapped<'a> {
    options: Vec<(String, &'a str)>,
    pub command: &'a [Word],
    /// Whether the command is sure to start where `command` does.
    pub is_clear: bool,
}

impl<'a> Wrapped<'a> {
    /// The value of the last option with one of `names`: empty for a flag.
    pub fn option(&self, names: &str) -> Option<&'a str> {
        self.options.iter().rfind(|(name, _)| is_among(name, names)).map(|(_, value)| *value)
    }
}

pub fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|entry| entry == word && !entry.is_empty())
}

/// `None` if `name` is no wrapper, or is told to run nothing.
pub fn unwrap<'a>(name: &str, arguments: &'a [Word]) -> Option<Wrapped<'a>> {
    let wrapper = WRAPPERS.iter().find(|wrapper| wrapper.name == name)?;
    let (mut rest, mut options, mut is_clear) = (arguments, Vec::new(), true);
    while let Some(text) =
        rest.first().map(|word| word.text.as_str()).filter(|text| text.starts_with('-'))
    {
        rest = &rest[1..];
        if text == "--" {
            break;
        }
        let mut spelled = Vec::new();
        if text.starts_with("--") || text == "-" {
            let (option, value) =
                text.split_once('=').map_or((text, None), |(option, value)| (option, Some(value)));
            spelled.push((option.to_owned(), value));
        } else {
            for (at, letter) in text.char_indices().skip(1) {
                let (option, tail) = (format!("-{letter}"), &text[at + letter.len_utf8()..]);
                let takes_tail =
                    is_among(&option, wrapper.valued) || (name, letter) == ("xargs", 'i');
                spelled.push((option, Some(tail).filter(|tail| takes_tail && !tail.is_empty())));
                if takes_tail {
                    break;
                }
            }
        }
        for (option, mut value) in spelled {
            if is_among(&option, wrapper.inert) || is_among(&option, "--help --version") {
                return None;
            } else if is_among(&option, wrapper.valued) {
                value = value.or_else(|| rest.split_off_first().map(|word| word.text.as_str()));
            } else {
                is_clear &= is_among(&option, wrapper.flags);
            }
            options.push((option, value.unwrap_or_default()));
        }
    }
    let command = rest.get(wrapper.operands..).unwrap_or_default();
    is_clear &= arguments[..arguments.len() - command.len()].iter().all(is_one_argument);
    is_clear &= command.first().is_none_or(|program| !program.text.starts_with('-'));
    Some(Wrapped { options, command, is_clear })
}

pub fn is_one_argument(word: &Word) -> bool {
    !word.may_split && !word.has_glob && word.values.len() <= 1
}

/// The arguments of git from its subcommand on.
pub fn git_subcommand(mut arguments: &[Word]) -> &[Word] {
    const VALUED: &str =
        "-C -c --git-dir --work-tree --namespace --config-env --super-prefix --attr-source";
    while let Some(option) = arguments.first().map(|word| word.text.as_str())
        && option.starts_with('-')
        && !is_among(option, "--version --help -v -h")
    {
        arguments = arguments.get(1 + usize::from(is_among(option, VALUED))..).unwrap_or_default();
    }
    arguments
}
