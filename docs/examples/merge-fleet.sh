#!/bin/sh
# merge-fleet.sh DIRECTORY [BATCH]: merges DIRECTORY/*.pb.gz into fleet.pb.gz in two stages, and
# writes each host's table to csv/HOST.csv.
set -eu
hosts=$1 batch=${2:-100}
stages=$(mktemp -d)
trap 'rm -r "$stages"' EXIT

find "$hosts" -name '*.pb.gz' -print0 |
    xargs -0 -n "$batch" sh -c 'pprof-write -o "$(mktemp "$0/XXXXXX.pb.gz")" "$@"' "$stages"
pprof-write -o fleet.pb.gz "$stages"/*.pb.gz

mkdir -p csv
for profile in "$hosts"/*.pb.gz; do
    hitprof --by program,function -o "csv/$(basename "$profile" .pb.gz).csv" "$profile"
done
