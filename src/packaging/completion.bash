# shellcheck shell=bash
# Completes commands and options from the program's own help, and otherwise file names.
_mcmc_mpi() {
    local program=${COMP_WORDS[0]/#\~/$HOME} word=${COMP_WORDS[COMP_CWORD]} commands command=sample words=
    commands=$("$program" --help 2>/dev/null | sed -nE 's/^  ([a-z]+) .*/\1/p')
    if ((COMP_CWORD > 1)) && grep -qxF -- "${COMP_WORDS[1]}" <<<"$commands"; then
        command=${COMP_WORDS[1]}
    fi

    if [[ $word == -* ]]; then
        words=$("$program" "$command" --help 2>/dev/null | sed -nE 's/^  (-., )?(--[a-z0-9-]+).*/\2/p')
    elif ((COMP_CWORD == 1)); then
        words=$commands
    elif ((COMP_CWORD == 2)); then # a first argument such as trace|corner|scatter
        words=$("$program" "$command" --help 2>/dev/null |
            sed -nE "s/^  mcmc-mpi $command (\[OPTION[^ ]* )?([a-z]+(\|[a-z]+)+).*/\2/p" | tr '|' ' ')
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
    if ((COMP_CWORD == 1)) && [[ $word != -* ]]; then
        mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -X '!*.ini' -o plusdirs -- "$word"; compgen -f -X '!*.stan' -- "$word")
    fi
}
complete -o default -o filenames -F _mcmc_mpi mcmc-mpi
