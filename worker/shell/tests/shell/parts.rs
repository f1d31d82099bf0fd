//! The lines and paths of parts.

use simplex_shell::{Part, Script};

use crate::check;

fn joined(script: &Script, view: impl Fn(&Part) -> String) -> String {
    script.parts.iter().map(view).collect::<Vec<_>>().join(" ; ")
}

#[test]
fn lines_are_canonical() {
    let cases = [
        (r#""ls"   -'l' a\ b "" "it's""#, r"ls -l 'a b' '' 'it'\''s'"),
        (
            r#"ls * '*' $a '$a' "$a" ~ '~' {a,b} '{a,b}'"#,
            r#"ls * '*' $a '$a' "$a" ~ '~' {a,b} '{a,b}'"#,
        ),
        ("A=\"b c\" d; 'A=b'", "A='b c' ; d ; 'A=b'"),
        ("a >f b 2>&1 <g 2>/dev/null", "> f ; < g ; a b"),
        ("a && b >>f c | d", "a ; > f ; b c ; d"),
        ("a <>f >&g", "> f ; > g ; a"),
        ("[ a > b ]", "> b ; [ a ]"),
        ("a $(b `c`)", "c ; b `c` ; a $(b `c`)"),
        ("a <<E b\n`c` $(d)\nE", "c ; d ; a b"),
        ("for x in a *.b; do c; done", "x=a ; x=*.b ; c"),
        ("export A=1", "A=1 ; export A=1"),
        ("sudo env A=1 b", "sudo env A=1 b ; env A=1 b ; A=1 ; b"),
        ("sh -c 'a; b'", "sh -c 'a; b' ; a ; b"),
        ("xargs -n 1 a", "xargs -n 1 a ; a"),
        (r"find -exec a {} \; -ok b {} +", "find -exec a {} ';' -ok b {} + ; a {} ; b {}"),
    ];
    check(cases, |script| joined(script, |part| part.line.clone()));
}

#[test]
fn kinds_tell_parts_apart() {
    check([("A=1 b <c >d", "Read ; Write ; Assign ; Program")], |s| {
        joined(s, |part| format!("{:?}", part.kind))
    });
}

#[test]
fn plain_lines_drop_the_folder_and_gits_options() {
    let cases = [
        ("/bin/rm -r /a/b", "rm -r /a/b"),
        ("git -C x -c a=b --no-pager push -f", "git push -f"),
        ("G='/bin/git push'; $G -f", "G='/bin/git push' ; git push -f"),
    ];
    check(cases, |script| joined(script, |part| part.plain.clone()));
}

#[test]
fn paths_follow_the_current_folder() {
    let cases = [
        (
            "a -l b ../c ~/d $HOME/e \"$PWD\"/*.f",
            "/srv/app/b /srv/c /home/me/d /home/me/e /srv/app/*.f",
        ),
        ("a --b=/c @/d", "/c /srv/app/@/d /d"),
        ("dd if=~/a", "/srv/app/if=/home/me/a /home/me/a"),
        ("a .e{n,}v -- -b", "/srv/app/.env /srv/app/.ev /srv/app/-b"),
        ("cd /x && cd y; a b", "/x/y/b"),
        ("(cd /x); echo $(cd /y); a b", "/srv/app/b"),
        ("pushd /x; popd; a b", "/srv/app/b"),
        ("{ cd /x; } > a", "/srv/app/a"),
        ("cd $x; a b /c", "/c ?"),
        ("if a; then cd /x; fi; a b", "?"),
        ("a $b ~c", "?"),
        ("xargs a", "?"),
    ];
    check(cases, |script| {
        let part = &script.parts[script.parts.len() - 1];
        let paths = part.paths.iter().map(|path| path.display().to_string());
        paths.chain(part.has_unknown_path.then(|| "?".into())).collect::<Vec<_>>().join(" ")
    });
}
