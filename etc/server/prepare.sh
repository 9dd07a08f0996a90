#!/bin/sh
# Makes what `db` or `nginx` needs at its first start. What is there already stays.
set -eu
umask 077

mkdir -p "$DATA_DIR"
if [ -z "$(find "$DATA_DIR" -maxdepth 0 -type d -user "$(id -u)" -perm 700)" ]; then
    echo "$DATA_DIR is not a private directory of this user; remove it, or set DATA_DIR" >&2
    exit 1
fi

if [ "$1" = db ] && [ ! -e "$PGDATA" ]; then
    # Under another name at first, so that a stop in the middle leaves no half-made cluster.
    rm -rf "$PGDATA.new"
    initdb --auth peer --no-instructions "$PGDATA.new"
    mv "$PGDATA.new" "$PGDATA"
elif [ "$1" = nginx ] && [ ! -e "$DATA_DIR/nginx.conf" ]; then
    sed "s/@PORT@/$PORT/" nginx.conf.in >"$DATA_DIR/nginx.conf"
fi
