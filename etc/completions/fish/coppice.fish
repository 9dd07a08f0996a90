# For coppice and coppice-web, whose --help gives the options.
function __coppice_options
    set -l line (commandline -opc | string replace -r '^~(?=/)' -- "$HOME")
    string match -q -- '-*' (commandline -ct); or return
    $line[1] (string match -- check "$line[2]") --help 2>/dev/null |
        string replace -rf '^ +(?:-., )?(--[a-z-]+)(?:[ =]\S+)? *(.*)' '$1'\t'$2'
end

set -l program (string replace -r '.*/(.*)\.fish$' '$1' (status filename))
complete -c $program -a '(__coppice_options)'
test $program = coppice
and complete -c coppice -n __fish_is_first_arg -a check -d 'Validate a file and start nothing'
