# Looks at a target for the Hub, and leaves nothing behind. Prints one fact a line.
# An empty argument means the default.
workdir=$1 workspace=$2 root=$3 named=$4 copy=$5 version=$6

fact() { printf '%s %s\n' "$1" "$2"; }
fail() { fact error "$1"; exit; }

absolute() {
  case $1 in
    \~ | \~/*) echo "$HOME${1#?}" ;;
    /*) echo "$1" ;;
    *) echo "${PWD%/}${1:+/}$1" ;;
  esac
}

# By trying, since `test -w` knows nothing of dropped capabilities or read-only mounts.
# With a second argument, a program there must also run. Prints why not.
can_write() (
  folder=$1
  while [ ! -e "$folder" ]; do folder=${folder%/*} && folder=${folder:-/}; done
  trial=$folder/.simplex-trial-$$
  echo '#!/bin/sh' >"$trial" && { [ -z "$2" ] || { chmod +x "$trial" && "$trial"; }; }
  works=$?
  rm -f "$trial"
  exit $works
) 2>&1

owner() { ls -ldnL "$1" | { read -r _ _ user group _ && echo "$user:$group"; }; }

uid=$(id -u)
[ -z "$workdir" ] || cd "$(absolute "$workdir")" 2>/dev/null ||
  fail "the folder $workdir, which is \`target.workdir\`, is missing or closed to user $uid."
workspace=$(absolute "$workspace")
workspace=${workspace:-/}
[ -d "$workspace" ] || fail "the workspace $workspace is not a folder. Create it, or choose another."
fact uid "$uid"
fact workdir "$PWD"
fact workspace "$workspace"
fact machine "$(uname -s) $(uname -m)"
fact shell "$(command -v bash || echo /bin/sh)"
can_write "$workspace" >/dev/null || fact owner "$(owner "$workspace")"

if [ -n "$root" ]; then
  root=$(absolute "$root")
  why=$(can_write "$root") || fact unwritable "$root (${why##*: })"
else
  for candidate in "${HOME%/}/.simplex/hub-workers" "/var/tmp/simplex-$uid" "/tmp/simplex-$uid" "/dev/shm/simplex-$uid"; do
    # In a shared folder, another user could have made it first.
    { [ ! -e "$candidate" ] || { [ -O "$candidate" ] && [ ! -L "$candidate" ]; }; } &&
      can_write "$candidate" run >/dev/null && root=$candidate && break
  done
  [ -n "$root" ] || fact unwritable "any usual place"
fi
fact root "$root"

case $named in */*) named=$(absolute "$named") ;; esac
if found=$(command -v "${named:-simplex}") && [ -e "$found" ]; then
  says=$("$found" --version 2>&1 </dev/null)
  [ "$says" != "$version" ] || { fact executable "$found" && exit; }
  [ -z "$named" ] || fail "version mismatch: $found says \"$(echo $says)\", and the Hub is $version. Update it, or set \`management.executable\` to \"simplex\"."
fi
[ ! -x "$root/$copy" ] || fact executable "$root/$copy"
