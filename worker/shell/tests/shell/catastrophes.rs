//! The rules that nobody can override. These commands are only ever parsed.

use std::path::Path;

use simplex_shell::Surroundings;

use crate::{check, each};

#[test]
fn catastrophes_are_found_in_any_spelling() {
    let table = r#"
rm -rf /
rm / -fR
rm --recur -- /*
/bin/rm -r -f ~
\rm -r "$HOME"/*
r'm' -r ${HOME}/
rm -rf /usr/../etc/
rm -rf /{tmp/x,var}
rm -rf ../..
rm -rf >log /
cd / && rm -rf *
cd; rm -rf .
grep HOME f; rm -rf ~
HOME=/tmp/h rm -rf ~
d=/etc; rm -rf $d
sudo -u root env A=1 timeout 5 rm -rf /home
env -C / rm -rf usr
bash -c 'eval "rm -rf /"'
sh <<EOF⏎rm -rf /⏎EOF
bash -c "rm -rf / $x"
echo "${x:-`rm -rf /`}"
rm --no-preserve-root x
chmod -R 777 /
chown me --recursive /usr
find / -delete
find ~ -mindepth 1 -delete
find / -exec rm -rf {} +
mv /etc /tmp/x
mv -t /tmp ~
mkfs.ext4 /dev/sda1
wipefs -a /dev/nvme0n1
fdisk /dev/sda
parted /dev/sda mklabel gpt
dd if=/dev/zero of=/dev/sda
shred /dev/vda
cat x > /dev/sda
echo b > /proc/sysrq-trigger
echo b | sudo tee /proc/sysrq-trigger
shutdown -h now
sudo reboot
init 0
systemctl --force poweroff
kill -9 -1
kill -s KILL -- -1
:(){ :|:& };:
f() { f & f; }; f
"#;
    check(each(table, true), |script| script.catastrophe.is_some());
}

#[test]
fn lookalikes_are_no_catastrophe() {
    let table = r#"
rm -rf ./build /tmp/x ~/project/target *
rm -rf '/*' "~" '$HOME' ""
rm -rf "$dir"/* /$x
rm -f ~/*.log
(cd /); rm -rf *
cd / | a; rm -rf *
cd / && a & rm -rf *
cd /; cd "$x"; rm -rf *
f() { cd /; }; rm -rf *
HOME=/tmp/h; rm -rf ~
export HOME=$(mktemp -d); rm -rf $HOME
echo "rm -rf /" --no-preserve-root
grep shutdown f
git commit -m "reboot"
command -v reboot
shutdown --help
shutdown -c
systemctl status reboot
cat <<EOF⏎rm -rf /⏎EOF
cat <<'EOF'⏎$(reboot)⏎EOF
kill -1 1234
kill -0 -1
chmod -r /etc
chmod 755 ~
chmod -R u+w ~/project
find / -name core -delete
mv x ~
mv -t /opt x
mkfs.ext4 disk.img
fdisk -l /dev/sda
parted /dev/sda print
wipefs /dev/sda
dd if=/dev/sda of=/dev/null
echo x > /dev/shm/f
f() { a | b; }; f | f &
walk() { for d in "$1"/*; do walk "$d" | sort; done; }
"#;
    check(each(table, None), |script| script.catastrophe);
}

#[test]
fn the_home_folder_is_protected_even_if_unknown() {
    let script =
        simplex_shell::parse("rm -rf ~", &Surroundings { cwd: Path::new("/srv/app"), home: None });
    assert_eq!((script.catastrophe.is_some(), script.parts[0].has_unknown_path), (true, true));
    assert!(script.parts[0].paths.is_empty());
}
