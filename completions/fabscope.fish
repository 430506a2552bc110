# Tab completion for fabscope. The program itself says what may come next, so this file knows no options.

function __fabscope_candidates
    set --local words (commandline --current-process --tokenize --cut-at-cursor)
    set --local current (commandline --current-token --cut-at-cursor | string unescape)
    set --local program (string replace --regex '^~/' "$HOME/" -- $words[1])
    $program completions -- $words "$current" 2>/dev/null
end

complete --command fabscope --keep-order --no-files --arguments '(__fabscope_candidates)'
