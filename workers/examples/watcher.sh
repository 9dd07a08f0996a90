#!/bin/sh
# For `trap_exit = true`: it outlives the workers that it is linked to, and hears how they ended.
set -eu

echo "watching"
while read -r _ name reason; do
    echo "$name went down: $reason"
done <"/dev/fd/$COPPICE_LINK_FD"
