//! The commands that are never allowed. Nobody can override these, so each rule fires only on what is known.

use std::path::Path;

use crate::walk::Walker;
use crate::word::Word;
use crate::wrappers::is_among;

const SYSTEM_FOLDERS: &str = "/ /bin /boot /dev /etc /home /lib /lib32 /lib64 /opt /proc /root /run /sbin /srv /sys /usr /var";
const DISKS: &str = "sd hd vd xvd nvme mmcblk md dm- mapper/ disk/ root";
const FORMATTERS: &str = "mkfs mke2fs mkswap mkdosfs mkntfs blkdiscard shred";
const PARTITIONERS: &str = "fdisk sfdisk cfdisk gdisk sgdisk parted";
const DELETES: &str = "deletes the root, home or a system folder";
const OVERWRITES_DISK: &str = "overwrites a disk";
const SHUTS_DOWN: &str = "shuts down or restarts the machine";

/// A program's known arguments, with options in any position.
struct Arguments<'a> {
    options: Vec<&'a str>,
    /// With whether globs in it are expanded. One that is not known is empty.
    operands: Vec<(&'a str, bool)>,
}

impl<'a> Arguments<'a> {
    fn new(words: &'a [Word]) -> Self {
        let (mut options, mut operands) = (Vec::new(), Vec::new());
        for word in words {
            operands.extend(word.values.is_empty().then_some(("", false)));
            for value in &word.values {
                if value.starts_with('-') && options.last() != Some(&"--") {
                    options.push(value.as_str());
                } else {
                    operands.push((value.as_str(), word.has_glob));
                }
            }
        }
        Self { options, operands }
    }

    /// Whether one of `letters` is given, or one of `long` in full or cut short.
    fn has(&self, letters: &str, long: &str) -> bool {
        self.options.iter().any(|option| {
            match option.strip_prefix("--").and_then(|name| name.split('=').next()) {
                Some(name) => {
                    !name.is_empty() && long.split(' ').any(|long| long.starts_with(name))
                }
                None => option.contains(|letter| letters.contains(letter)),
            }
        })
    }
}

pub fn program(walker: &Walker, name: &str, words: &[Word]) -> Option<&'static str> {
    let arguments = Arguments::new(words);
    let operands = &arguments.operands[..];
    let vital =
        |operands: &[(&str, bool)]| operands.iter().any(|operand| is_vital(walker, *operand));
    let disk = || {
        operands.iter().filter_map(|(value, _)| walker.resolve(value)).any(|path| is_disk(&path))
    };
    let written = |value: &str| write(&walker.resolve(value)?);
    let first_is = |list| operands.first().is_some_and(|(first, _)| is_among(first, list));
    let (applies, what) = match name {
        _ if arguments.options.iter().any(|option| is_among(option, "--help --version")) => {
            return None;
        }
        "rm" | "chmod" | "chown" | "chgrp" if arguments.options.contains(&"--no-preserve-root") => {
            (true, "turns off the protection of the root folder")
        }
        "rm" => (arguments.has("rR", "recursive") && vital(operands), DELETES),
        "chmod" | "chown" | "chgrp" => (
            arguments.has("R", "recursive") && vital(operands),
            "changes the permissions of all of the root, home or a system folder",
        ),
        "mv" => (vital(&moved(words, &arguments)), "moves the root, home or a system folder"),
        "find" => (vital(&deleted_by_find(words)), DELETES),
        "dd" => return operands.iter().find_map(|(value, _)| written(value.strip_prefix("of=")?)),
        "tee" => return operands.iter().find_map(|(value, _)| written(value)),
        "cp" => return written(operands.last()?.0),
        "wipefs" => (
            arguments.has("ao", "all offset") && !arguments.has("n", "no-act") && disk(),
            OVERWRITES_DISK,
        ),
        _ if is_among(name, FORMATTERS) || name.starts_with("mkfs.") => (disk(), OVERWRITES_DISK),
        _ if is_among(name, PARTITIONERS) => {
            (!only_lists(name, &arguments) && disk(), OVERWRITES_DISK)
        }
        "shutdown" => (!arguments.has("ck", "show"), SHUTS_DOWN),
        "reboot" | "halt" | "poweroff" => (true, SHUTS_DOWN),
        "init" | "telinit" => (first_is("0 6"), SHUTS_DOWN),
        "systemctl" => (first_is("poweroff reboot halt kexec soft-reboot"), SHUTS_DOWN),
        "kill" => (kills_all(words), "kills every process"),
        _ => return None,
    };
    applies.then_some(what)
}

pub fn write(path: &Path) -> Option<&'static str> {
    if path == Path::new("/proc/sysrq-trigger") {
        return Some("sends the kernel an emergency request");
    }
    is_disk(path).then_some(OVERWRITES_DISK)
}

/// For a command that is piped or in the background. Recursion with arguments, as over a tree, can come to an end.
pub fn fork_bomb(is_recursive: bool, words: &[Word]) -> Option<&'static str> {
    (is_recursive && words.iter().all(|word| word.value().is_some())).then_some("is a fork bomb")
}

fn is_disk(path: &Path) -> bool {
    let device = path.to_str().and_then(|path| path.strip_prefix("/dev/"));
    device.is_some_and(|device| DISKS.split(' ').any(|prefix| device.starts_with(prefix)))
}

/// Whether the operand is the root, home or a system folder, or everything in one.
fn is_vital(walker: &Walker, (value, has_glob): (&str, bool)) -> bool {
    let Some(mut path) = walker.resolve(value) else { return false };
    if has_glob && path.file_name().is_some_and(|name| name == "*" || name == "**") {
        path.pop();
    }
    path == walker.home || path.to_str().is_some_and(|path| is_among(path, SYSTEM_FOLDERS))
}

fn moved<'a>(words: &[Word], arguments: &Arguments<'a>) -> Vec<(&'a str, bool)> {
    let mut operands = arguments.operands.clone();
    let is_target =
        |word: &Word| word.text == "--target-directory" || is_among(&word.text, "-t -ft -vt -nt");
    if let Some(at) = words.iter().position(is_target) {
        operands.retain(|(value, _)| words.get(at + 1).is_none_or(|target| target.text != *value));
    } else if !arguments.has("t", "target-directory") {
        operands.pop();
    }
    operands
}

/// The folders that `find` starts from, if it deletes with no filter.
fn deleted_by_find(words: &[Word]) -> Vec<(&str, bool)> {
    let words = &words[words.iter().take_while(|word| is_among(&word.text, "-H -L -P")).count()..];
    let (starts, expression) =
        words.split_at(words.iter().take_while(|word| !word.text.starts_with('-')).count());
    let mut expression = expression.iter().map(|word| word.text.as_str());
    loop {
        match expression.next() {
            Some("-delete") if !starts.iter().any(|word| is_among(&word.text, "! (")) => break,
            Some("-exec") if expression.next() == Some("rm") => break,
            Some("-depth" | "-xdev" | "-mount" | "-print") => {}
            Some("-mindepth" | "-maxdepth") => drop(expression.next()),
            _ => return Vec::new(),
        }
    }
    if starts.is_empty() { vec![(".", false)] } else { Arguments::new(starts).operands }
}

fn only_lists(name: &str, arguments: &Arguments) -> bool {
    match name {
        "parted" => {
            let is_query = |value: &str| {
                value.starts_with('/') || is_among(value, "print p free all unit s B MB GB MiB GiB")
            };
            arguments.has("l", "list")
                || arguments.operands.len() > 1 && arguments.operands.iter().all(|o| is_query(o.0))
        }
        "sgdisk" => {
            arguments.has("pivb", "print info verify backup")
                && !arguments.has("zZodn", "zap-all clear delete new")
        }
        _ => {
            arguments.has("lxdsJFV", "list list-details list-free dump json verify show-size getsz")
        }
    }
}

/// The first option is the signal, so `-1` is a target only after it. Signal 0 only probes.
fn kills_all(words: &[Word]) -> bool {
    let texts: Vec<_> = words.iter().map(|word| word.text.as_str()).collect();
    match texts[..] {
        [] | ["-l" | "-L" | "-0", ..] | ["-s" | "-n", "0", ..] => false,
        [_, ref targets @ ..] => targets.contains(&"-1"),
    }
}
