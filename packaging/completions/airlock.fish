function __airlock_complete
    set -l words (commandline --current-process --tokenize --cut-at-cursor)
    set -l last (commandline --current-token)
    $words[1] __complete $words[2..] "$last" 2>/dev/null | string match '*'; or __fish_complete_path "$last"
end
complete --command airlock --no-files --arguments '(__airlock_complete)'
