# Stores standard input as the executable $1, if it arrives whole ($2 bytes) and runs here.
umask 077
folder=${1%/*} part=$1.$$
mkdir -p "$folder" && cat >"$part" && [ "$(wc -c <"$part")" -eq "$2" ] && chmod +x "$part" &&
  "$part" --version && mv -f "$part" "$1" && exit
rm -f "$part"
rmdir "$folder" "${folder%/*}" 2>/dev/null
