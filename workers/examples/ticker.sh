#!/bin/sh
# Usage: ticker.sh [SECONDS]
# The plainest worker: it stays in the foreground, logs to stdout, and ends on SIGTERM.
set -eu

trap 'echo "stopping"; exit 0' TERM
echo "started as pid $$"
ticks=0
while :; do
    # In the background, or the trap would have to wait for it. Coppice clears it away.
    sleep "${1:-5}" &
    wait $!
    ticks=$((ticks + 1))
    echo "tick $ticks"
done
