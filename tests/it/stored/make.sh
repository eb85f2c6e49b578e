#!/bin/bash
# Makes the recordings of a new format version on x86-64 Linux: make.sh FOLDER. Never remake those
# of a released version. wperf and wperf-story must be on PATH.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
out=$(realpath "$1")
work=/tmp/example
mkdir "$work"
trap 'rm -r "$work"' EXIT
cd "$work"

cp "$here/work.c" .
gcc -g -O1 -static -nostdlib work.c -o work
wperf-story spe 600
unshare --user --map-root-user --uts bash -e <<'COMMANDS'
hostname example
wperf record -q -g -F 500 --data samples.data -- ./work
wperf stat -q -e task-clock,page-faults -t -i 0 -n 3 --timeout 0.1 --data counts.data -- ./work
wperf export spe/perf.data --symbol-path spe --format wperf -o spe.data
COMMANDS
install -m 644 samples.data counts.data spe.data "$out"
