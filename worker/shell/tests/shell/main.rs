//! Tests of `parse`. Only `against_bash` runs anything, and only commands that record their own name.

mod against_bash;
mod catastrophes;
mod everyday;
mod parts;

use std::fmt::Debug;
use std::path::Path;

use simplex_shell::{Script, Surroundings};

fn parse(command: &str) -> Script {
    simplex_shell::parse(
        command,
        &Surroundings { cwd: Path::new("/srv/app"), home: Some(Path::new("/home/me")) },
    )
}

/// Compares a view of each command's script with what is expected, and reports every difference.
#[track_caller]
fn check<T, E>(cases: impl IntoIterator<Item = (impl AsRef<str>, E)>, view: impl Fn(&Script) -> T)
where
    T: PartialEq<E> + Debug,
    E: Debug,
{
    let mut wrong = String::new();
    for (command, expected) in cases {
        let script = parse(command.as_ref());
        let actual = view(&script);
        if actual != expected {
            wrong += &format!(
                "\n{:.300?}\n  {actual:?}, not {expected:?} ({:?})",
                command.as_ref(),
                script.unclear
            );
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}

/// A case for each line of `table`, where `⏎` stands for a newline.
fn each<E: Copy>(table: &str, expected: E) -> impl Iterator<Item = (String, E)> {
    table
        .lines()
        .filter(|line| !line.is_empty())
        .map(move |line| (line.replace('⏎', "\n"), expected))
}
