# The program itself knows what may come next: its verbs, their options, and a live tree's names.
function __coppicectl_candidates
    set -l line (commandline -opc | string replace -r '^~(?=/)' -- "$HOME")
    set -l typed (commandline -ct)
    set -l option (string match -r -- '^--[^=]+(?==)' "$typed")
    set -q option[1]; and set typed (string split -m1 = -- $typed)[2]
    set -l answers ($line[1] complete -- $line[2..] $option "$typed" 2>/dev/null)
    test "$answers" = '<file>'; and set answers (__fish_complete_path "$typed")
    set -q option[1]; and set answers $option=$answers
    string join \n -- $answers
end

complete -c (string replace -r '.*/(.*)\.fish$' '$1' (status filename)) \
    -f -a '(__coppicectl_candidates)'
