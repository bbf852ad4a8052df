#!/usr/bin/env bash
# Compile this folder with the Cerebras SDK and run it. All arguments go to run.py:
#   --input IN.npz  --output OUT.npz  --cmaddr IP:PORT
set -e

here="$(dirname "$0")"

# A simulator needs only the PEs in use. For a real wafer, cslc must be told its whole size.
fabric=$SIMULATED
for argument in "$@"; do
  case "$argument" in --cmaddr*) fabric=$HARDWARE ;; esac
done

(cd "$here" && cslc $ARGUMENTS --fabric-dims="$fabric")
cs_python "$here/run.py" "$@"
