#!/bin/sh
# A routee for `protocol = lines`: sleeps for as many seconds as it is told, and says so.
# Whatever is no number of seconds crashes it, which shows what a pool does then.
set -e
while IFS= read -r seconds; do
    sleep -- "$seconds"
    printf '%s slept for %s\n' "$COPPICE_NAME" "$seconds"
done
