# Usage: awk -v page=NAME.N [-v usage=FILE] -f prepare.awk pages PAGE.md
# Rearranges a page of the manual as a man page is arranged. What comes out is still Markdown.

function reference(file) {
    return "**" substr(file, 1, length(file) - 2) "**(" substr(file, length(file)) ")"
}

# A link to another page becomes a reference to its man page, and any other link plain text.
function unlink(text,    done, link, label, topic) {
    while (match(text, /\[[^][]*\]\([^() ]*\)/)) {
        done = done substr(text, 1, RSTART - 1)
        link = substr(text, RSTART + 1, RLENGTH - 2)
        text = substr(text, RSTART + RLENGTH)
        label = topic = link
        sub(/\]\(.*/, "", label)
        sub(/.*\]\(/, "", topic)
        sub(/\.md(#.*)?$/, "", topic)
        if (!sub(/^\.\.\//, "", topic))
            topic = folder topic
        if (!(topic in files))
            done = done label
        else if (label == topic ".md")
            done = done reference(files[topic])
        else
            done = done label " [" reference(files[topic]) "]"
    }
    return done text
}

function split_row(row, cells,    count, i) {
    gsub(/\\\|/, SUBSEP, row)
    count = split(row, cells, / *\| */)
    for (i = 2; i < count; i++)
        gsub(SUBSEP, "|", cells[i])
    return count - 1
}

# A table does not fit a terminal, so each row becomes a term and its definition.
function print_row(row,    cells, last, i, label, text) {
    last = split_row(row, cells)
    for (i = 3; i <= last; i++) {
        label = last > 3 && headings[i] !~ /^(Meaning)?$/ ? "*" headings[i] "*: " : ""
        if (cells[i] != "")
            text = text (text == "" ? "" : "  \n  ") label cells[i]
    }
    printf "%s\n%s\n", cells[2], text == "" ? "" : ": " text "\n"
}

function print_caption(row,    caption) {
    if (split_row(row, headings) == 3 && headings[3] !~ /^(Meaning)?$/)
        caption = " / " headings[3]
    caption = headings[2] caption
    gsub(/`/, "", caption)
    if (headings[2] != "")
        print "*" caption ":*\n"
}

function print_top(    line) {
    printf "# NAME\n\n%s - %s\n\n", substr(page, 1, length(page) - 2), summaries[page]
    if (usage != "") {
        print "# SYNOPSIS\n\n```"
        while ((getline line <usage) > 0)
            print line
        print "```\n"
    }
    print "# DESCRIPTION"
}

NR == FNR {
    order[NR] = files[$1] = $2
    if ($2 == page && match($1, /.*\//))
        folder = substr($1, 1, RLENGTH)
    summaries[$2] = substr($0, index($0, $2) + length($2))
    sub(/^ +/, "", summaries[$2])
    next
}
FNR == 1 { print_top(); next }
/^ *```/ { is_fenced = !is_fenced }
is_fenced || /^    / { print; next }
/^!\[/ { next }
/^## / { gsub(/`/, ""); print toupper(substr($0, 2)); next }
/^###/ { gsub(/`/, ""); print substr($0, 2); next }
/^\|/ {
    if (++rows == 1)
        print_caption(unlink($0))
    else if (rows > 2)
        print_row(unlink($0))
    next
}
{ rows = 0; print unlink($0) }

END {
    print "\n# SEE ALSO\n"
    for (i = 1; i in order; i++) {
        if (order[i] != page)
            others = others (others == "" ? "" : ",\n") reference(order[i])
    }
    print others
}
