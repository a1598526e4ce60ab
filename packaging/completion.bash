# Bash completion for gemsxr. It reads the program's help, and leaves file names to the shell.
_gemsxr() {
    local program=${1/#\~\//$HOME/} word=$2 choices=
    if ((COMP_CWORD == 1)); then
        choices="--help --version $("$program" --help 2>/dev/null | sed -n 's/^  \([a-z][a-z-]*\) .*/\1/p')"
    elif [[ $word == -* ]]; then
        choices=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null |
            sed -n 's/^  \(-.,\|   \) \(--[a-z0-9-]*\).*/\2/p')
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _gemsxr gemsxr
