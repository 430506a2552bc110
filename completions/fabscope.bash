# Tab completion for fabscope. The program itself says what may come next, so this file knows no options.
# shellcheck shell=bash

_fabscope() {
    local line=${COMP_LINE:0:COMP_POINT} words=() piece index candidate
    # bash also splits at = and :, so pieces with no space between them are joined again.
    for ((index = 0; index <= COMP_CWORD; index++)); do
        [[ $index -gt 0 && $line != [[:space:]]* ]] || words+=("")
        line=${line#"${line%%[![:space:]]*}"}
        piece=${line:0:${#COMP_WORDS[index]}}
        line=${line:${#piece}}
        words[${#words[@]} - 1]+=${piece//[\"\'\\]/}
    done

    # It replaces only the last piece, so each candidate loses what comes before that.
    local kept=${words[${#words[@]} - 1]%"${2//[\"\'\\]/}"}
    COMPREPLY=()
    while IFS=$'\t' read -r candidate _; do
        COMPREPLY+=("${candidate#"$kept"}")
        [[ $candidate == *[^[:alnum:]_.,:=-]* ]] && compopt -o filenames
    done < <("${1/#\~\//$HOME/}" completions -- "${words[@]}" 2>/dev/null)
    [[ ${#COMPREPLY[@]} -eq 1 && ${COMPREPLY[0]} == *[/:] ]] && compopt -o nospace
    return 0
}

complete -F _fabscope fabscope
