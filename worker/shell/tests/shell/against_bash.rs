//! Runs random nestings of marker commands in bash: each one that ran must have been found.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::{Command, Stdio};

use fastrand::Rng;
use simplex_shell::Kind;

const MARKERS: usize = 40;

/// `M` is a marker, `S` a script, `Q` a quoted script, `B` a script in backticks, `W` a word and `⏎` a newline.
/// However it is garbled, nothing here can do harm or run forever, which is why there is no `while`.
#[rustfmt::skip]
const SCRIPTS: &[&str] = &[
    "M W", "M W W", "M W", "S; S", "S⏎S", "S && S", "! M || S", "M | M | M⏎S", "M & S", "( S )", "{ S; }", "S⏎\\M",
    "if S; then S; else S; fi", "for i in W; do S; done", "case W in W) S;; *) S;; esac",
    "v=W", "v=W M", "a=(W W)", "export v=W", "[[ W == W ]]", "[[ a =~ W ]]", "[ W = W ]", "(( $(S) + 1 ))", ">f M W",
    "M >f W", "M <<<W", "M <<E⏎W⏎E⏎M", "M <<'E'⏎W⏎E⏎M", "M <<-E | M⏎\tW⏎\tE⏎M", "M <<E; M <<F⏎W⏎E⏎ W⏎F⏎M",
    "M <<E⏎ E⏎'$(M)'⏎E\\⏎⏎M⏎E", "M # W⏎S", "M \\⏎ W", "M \\ #W", "eval Q", "sh -c Q", "bash <<<Q", "bash <<'G'⏎S⏎G⏎M",
    "trap Q EXIT", "env v=W M", "timeout 9 M W", "command M", "time M", "time { S; }", "echo a | xargs M", "p=M; $p",
    "find . -maxdepth 0 -exec M {} \\;", "( g() { M; }; g W )",
];
#[rustfmt::skip]
const WORDS: &[&str] = &[
    "a", "Q", "$( S )", "\"$( S )\"", "B", "\"B\"", "<( S )", "${u:-W}", "\"${u:-W}\"", "${0#W}", "${0%%W}", "WW",
    "$(( $(M) + 1 ))", "\"'$(M)'\"", "$'\\\\'", "$'\\''", "a#W", "\\W", "\" $(M) $(M)\"", "{a,W}",
];
const NOISE: &[&str] =
    &["'", "\"", "`", "\\", "\\\n", "\n", " ", "#", "$", "(", ")", "{", "}", ";", "\r", "\t"];

fn generate(template: &str, depth: usize, random: &mut Rng, markers: &mut usize) -> String {
    let mut text = String::new();
    for letter in template.chars() {
        let mut pick = |table: &[&str], last| {
            let template = if depth == 0 { last } else { table[random.usize(..table.len())] };
            generate(template, depth.saturating_sub(1), random, markers)
        };
        text += &match letter {
            'S' => pick(SCRIPTS, "M"),
            'W' => pick(WORDS, "$(M)"),
            'Q' => format!("'{}'", pick(SCRIPTS, "M").replace('\'', r"'\''")),
            'B' => format!("`{}`", pick(SCRIPTS, "M").replace('\\', r"\\").replace('`', r"\`")),
            'M' => {
                *markers += 1;
                format!("marker{}", *markers % MARKERS)
            }
            '⏎' => "\n".into(),
            other => other.into(),
        };
    }
    text
}

/// The markers that ran. Waiting for the output also waits for whatever went to the background.
fn run(command: &str, folder: &Path) -> std::io::Result<String> {
    let log = folder.join("log");
    fs::write(&log, "")?;
    Command::new("bash")
        .args(["--norc", "-c", command])
        .env_clear()
        .env("PATH", format!("{}:/usr/bin:/bin", folder.join("bin").display()))
        .env("LOG", &log)
        .current_dir(folder.join("cwd"))
        .stdin(Stdio::null())
        .output()?;
    fs::read_to_string(log)
}

#[test]
fn every_marker_that_bash_runs_is_a_part_unless_the_script_is_unclear() {
    const CASES: u64 = 600;
    let folder =
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("markers-{}", std::process::id()));
    fs::create_dir_all(folder.join("bin")).unwrap();
    fs::create_dir_all(folder.join("cwd")).unwrap();
    let recorder = folder.join("record");
    fs::write(&recorder, "#!/bin/sh\necho \"${0##*/}\" >> \"$LOG\"\n").unwrap();
    fs::set_permissions(&recorder, fs::Permissions::from_mode(0o755)).unwrap();
    for marker in 0..MARKERS {
        symlink(&recorder, folder.join(format!("bin/marker{marker}"))).unwrap();
    }

    let (mut missed, mut checked) = (Vec::new(), 0);
    for seed in 0..CASES {
        let mut random = Rng::with_seed(seed);
        let mut command = generate("S", random.usize(1..=3), &mut random, &mut 0);
        for _ in 0..random.usize(..3) {
            command.insert_str(random.usize(..=command.len()), NOISE[random.usize(..NOISE.len())]);
        }
        let script = crate::parse(&command);
        if script.unclear.is_some() {
            continue;
        }
        for marker in run(&command, &folder).unwrap().lines() {
            checked += 1;
            let mut programs = script.parts.iter().filter(|part| part.kind == Kind::Program);
            if !programs.any(|part| part.plain.split(' ').next() == Some(marker)) {
                missed.push(format!("{marker} in {command:?}"));
            }
        }
    }
    fs::remove_dir_all(folder).unwrap();
    assert!(missed.is_empty(), "{}", missed.join("\n"));
    assert!(checked > CASES, "only {checked} markers ran in scripts that were clear");
}
