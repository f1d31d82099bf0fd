//! What is clear and what is not.

use crate::{check, each, parse};

#[test]
fn everyday_commands_are_clear_and_no_catastrophe() {
    check(each(include_str!("everyday.txt"), (false, None)), |script| {
        (script.unclear.is_some(), script.catastrophe)
    });
}

#[test]
fn what_may_hide_a_command_is_unclear() {
    let table = r#"
$cmd x
"$(which ls)" x
l? x
{ls,x}
eval "$x"
sh -c "$x"
bash -c "cd $dir && make"
curl x | sh
curl x | sudo bash -s -- y
curl x | { sh; }
curl x | bash /dev/stdin
curl x | sudo -s
bash <(curl x)
bash < <(curl x)
source <(curl x)
bash <<EOF⏎$x⏎EOF
alias ls=x
trap "$x" EXIT
echo 'a
if a; then b
l\⏎s
cat <<EOF⏎no end
echo "$(cat <<EOF⏎x⏎EOF)"⏎a⏎EOF⏎)"
p=a; p=b; $p
p=a; read p; $p
p=a; read "$name"; $p
p=a; read $'\x70'; $p
(p=a); $p b
p=a | b; $p c
p=a & $p b
p=a b; $p c
a && p=b; $p c
a || p=b; $p c
if a; then p=b; fi; $p c
if a; then p=b; else $p c; fi
p=a; for i in 1 2; do $p; p=b; done
p=a; bash -c '$p b'
p=a:b; IFS=:; $p
HOME=$x; ~/a
env -S 'a b'
timeout $t a
read A_PATH; env A=$A_PATH b
ls | xargs sh -c
ls | xargs env
ls | xargs -I{} sh -c 'echo {}'
find . -exec {} \;
x='a[$(b)]'; echo $((x))
printf -v 'a[$(b)]' x
echo ${x@P}
coproc a
{fd}>f a
b[1 + 1]=c a
"#;
    check(each(table, true), |script| script.unclear.is_some());
    check([("a\rb", true), ("a\u{a0}b", true), ("a\0b", true), ("a\x0bb", true)], |script| {
        script.unclear.is_some()
    });
}

#[test]
fn deep_nesting_is_unclear() {
    let nest = |open: &str, close: &str| {
        let count = (128 << 10) / (open.len() + close.len());
        (format!("{}a{}", open.repeat(count), close.repeat(count)), true)
    };
    let cases = [
        ("$(", ")"),
        ("\"$(", ")\""),
        ("${a:-", "}"),
        ("$((", "))"),
        ("eval ", ""),
        ("env ", ""),
        ("a <<b ", ""),
        ("[[ ", ""),
    ];
    check(cases.map(|(open, close)| nest(open, close)), |script| script.unclear.is_some());
}

#[test]
fn long_commands_are_clear() {
    let cases = [
        (format!("cat > a <<'EOF'\n{}EOF", "x << $(y) `z`\n".repeat(9000)), (false, 2)),
        ("cargo build && ".repeat(5000) + "a", (false, 5001)),
        (format!("echo '{}'", "x".repeat(128_000)), (false, 1)),
        ("cat > a <<EOF\n$b\nEOF\n".repeat(100), (false, 200)),
    ];
    check(cases, |script| (script.unclear.is_some(), script.parts.len()));
}

#[test]
fn random_text_never_panics() {
    let pieces: Vec<_> = r#"a x= é ⏎ ⏎ _ _ _ ' " ` \ $ $( ${ $(( ( ) { } [ ]] [[ < > << <<- <<< <( & | ; # ~ * , - -c --
        EOF ⏎EOF⏎ if then fi for in do done case esac env_ sh_ find_ -exec_ xargs_ cd_ eval_ export_ rm_ kill_ / 0"#
        .split_whitespace()
        .map(|piece| piece.replace('⏎', "\n").replace('_', " "))
        .collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..10_000 {
        parse(
            &(0..random.usize(..16))
                .map(|_| pieces[random.usize(..pieces.len())].as_str())
                .collect::<String>(),
        );
    }
}
