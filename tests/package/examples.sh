#!/usr/bin/env bash
# usage: examples.sh BUILD MPIRUN [CMAKE_OPTION...]
# Installs that build, builds the examples against the installed package alone, and runs them.
set -euo pipefail
build=$1 mpirun=$2
shift 2
# shellcheck source=tests/package/expect.sh
source "$(dirname "$0")/expect.sh"
examples=$(cd "$(dirname "$0")/../../examples" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

rm -rf "$build/installed"
cmake --install "$build" --prefix "$build/installed" >/dev/null
cmake -S "$examples" -B "$build/examples" -G Ninja -D CMAKE_PREFIX_PATH="$build/installed" "$@" >/dev/null
cmake --build "$build/examples" --parallel 2
cd "$scratch"
PATH=$build/examples:$build/installed/bin:$PATH

expect 'LibTorch 2.*oneDNN.*Open MPI' stoker --version

expect 'stopped and saved at step 100' regression --out sine --stop-at "100 steps"
expect 'finished at step 360.*absolute_error 0\.[01]' regression --out sine parallel.data=2 parallel.zero=2
expect 'absolute_error +0\.[01]' regression eval sine

cp -r "$examples/../tests/fixtures/inputs" .
expect 'finished at step 6' stoker train inputs/text_classification.yaml --out texts
expect '"label":"(up|down)","probability":0' predict texts "one two"

expect '(19.|200) of 200 right' own_dataset
expect '(19.|200) of 200 right' own_dataset # From the finished run's weights.

expect '2 ranks went from step 0 to 200' "$mpirun" --allow-run-as-root --oversubscribe --mca pml ob1 --mca btl self,sm -n 2 own_loop
rm -r runs/own-loop/checkpoints/step-200
expect '1 ranks went from step 150 to 200' own_loop

expect 'good enough.*confidence' own_components train "$examples/own_components/recipe.yaml" parallel.data=2 parallel.zero=1
expect 'gamma.*confidence' own_components sweep "$examples/own_components/sweep.yaml"
