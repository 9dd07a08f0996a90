#!/bin/sh
# Makes the stack's private directory, and gives nginx its ports, since it reads no variables.
set -eu
umask 077

mkdir -p "$RUN_DIR"
if [ -z "$(find "$RUN_DIR" -maxdepth 0 -type d -user "$(id -u)" -perm 700)" ]; then
    echo "$RUN_DIR is not a private directory of this user; remove it, or set TMPDIR" >&2
    exit 1
fi
sed "s/@PORT@/$PORT/; s/@APP_PORT@/$APP_PORT/" nginx.conf.in >"$RUN_DIR/nginx.conf"
