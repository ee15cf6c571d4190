# Completion for bash, and for zsh after `autoload bashcompinit && bashcompinit`. It reads ptoc's own --help.
_ptoc() {
    local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} commands command=compile help choices
    commands=$("$1" --help | sed -n 's/^  ptoc \([a-z]*\) .*/\1/p')
    if ((COMP_CWORD > 1)) && grep -qxF -- "${COMP_WORDS[1]}" <<<"$commands"; then
        command=${COMP_WORDS[1]}
    fi
    help=$("$1" "$command" --help)
    choices=$(awk -v option="$previous" '$1 == option && $2 ~ /\|/ { gsub(/\|/, " ", $2); print $2 }' <<<"$help")
    if [[ $word == -* ]]; then
        choices=$(sed -n 's/^  \(-[^ ]*\).*/\1/p' <<<"$help")
    elif [[ $previous == --chip ]]; then
        choices=$(sed -n 's/^  --chip NAME *\(.*\), or .*/\1/p' <<<"$help" | tr -d ,)
    elif ((COMP_CWORD == 1)); then
        choices=$commands
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
    ((COMP_CWORD > 1)) || mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "$word")
}
complete -o default -o filenames -F _ptoc ptoc
