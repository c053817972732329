#!/bin/sh
# Puts unhang in this user's applications menu, and its command in ~/.local/bin.
#   install.sh            for the bundle beside this file, the active environment, or a checkout's .venv
#   install.sh --remove   takes both away again
set -eu

here=$(dirname "$(readlink -f "$0")")
data=${XDG_DATA_HOME:-$HOME/.local/share}
entry=$data/applications/unhang.desktop
icon=$data/icons/hicolor/scalable/apps/unhang.svg
command=$HOME/.local/bin/unhang
# The entry names this link, so it holds for a folder with any name.
programs=$data/unhang/programs

fail() {
    printf '%s\n' "$1" >&2
    exit "${2:-1}"
}

is_our_link() {
    [ "$(readlink "$command")" = "$programs/unhang" ]
}

case $* in
"") ;;
--remove)
    if is_our_link; then rm "$command"; fi
    rm -f "$entry" "$icon" "$programs"
    rmdir "$data/unhang" 2>/dev/null || true
    echo "Removed unhang from the menu. Its own files are where they were."
    exit
    ;;
*) fail "Usage: $0 [--remove]" 2 ;;
esac

active=$(command -v unhang-wizard || true)
for folder in "$here" "${active%/*}" "$here/../../.venv/bin" ""; do
    if [ -x "$folder/unhang-wizard" ]; then break; fi
done
[ -n "$folder" ] || fail "unhang-wizard was not found. Activate the environment that has unhang."
picture=$here/unhang.svg
[ -f "$picture" ] || picture=$here/../../resources/icons/unhang.svg

mkdir -p "${entry%/*}" "${icon%/*}" "${command%/*}" "${programs%/*}"
ln -sfn "$(readlink -f "$folder")" "$programs"
cp "$picture" "$icon"
# An entry's value is unescaped twice: as a string, and then as a quoted argument.
quoted=$(printf '%s' "$programs/unhang-wizard" | sed 's/\\/\\\\\\\\/g; s/["`$]/\\\\&/g; s/%/%%/g')
{
    grep -v '^Exec=' "$here/unhang.desktop"
    printf 'Exec="%s"\n' "$quoted"
} >"$entry"
printf 'unhang is in the applications menu. Leave %s where it is.\n' "$(readlink "$programs")"

if { [ -e "$command" ] || [ -L "$command" ]; } && ! is_our_link; then
    printf '%s is already there, and was left alone.\n' "$command"
    exit
fi
ln -sfn "$programs/unhang" "$command"
case :$PATH: in
*":${command%/*}:"*) echo "The unhang command now works in any folder." ;;
*) printf 'For the unhang command, add %s to PATH.\n' "${command%/*}" ;;
esac
