#!/usr/bin/env bash
# usage: wheel.sh WHEEL_OR_URL [PIP_OPTION...]
# Installs Stoker with pip into a fresh venv, and uses it as a user would. It downloads PyTorch, a data set and a model,
# so ctest does not run it. Only the examples at the end get a compiler, which is the system's.
set -euo pipefail
# shellcheck source=tests/package/expect.sh
source "$(dirname "$0")/expect.sh"
examples=$(cd "$(dirname "$0")/../../examples" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

step() { echo "[${SECONDS}s] $*"; }
fail() { echo "$*" && exit 1; }

step "installing $1"
[[ ! -f $1 ]] || (($(stat -c %s "$1") < 55000000)) || fail "the wheel is larger than 55 MB"
venv=$scratch/venv
python3 -m venv "$venv"
"$venv/bin/pip" install --quiet --no-compile "$@"
site=$(echo "$venv"/lib/python3*/site-packages)
cd "$scratch"

# A user has none of this shell's settings but those for a proxy. apt fetches Fashion-MNIST, and needs dpkg.
mkdir tools
for tool in apt-get dpkg; do
  if path=$(type -P $tool); then ln -s "$path" tools; fi
done
mapfile -t proxies < <(env | grep -i '^[a-z]*_proxy=')
user() { env -i HOME="$scratch" PATH="$venv/bin:$scratch/tools" OMP_WAIT_POLICY=passive "${proxies[@]}" "$@"; }

step "the binaries"
for file in "$site"/stoker/bin/* "$site"/stoker/lib/*.so "$site"/stoker.libs/*; do
  search_path=$(readelf -d "$file" | sed -n 's/.*PATH).*\[\(.*\)\]/\1/p')
  [[ $search_path =~ ^(\$ORIGIN[^:]*(:\$ORIGIN[^:]*)*)?$ ]] || fail "$file searches $search_path"
done
! grep -rlE '/(wheel|torch-[0-9.]+)-[0-9a-f]{12}/' "$site"/stoker{,.libs} || fail "these files name the build environment"
needed=$(readelf -d "$site/stoker/lib/libstoker.so" | grep NEEDED)
[[ $needed == *'[libtorch.so]'* && $needed != *cuda* ]] || fail "libstoker must link libtorch.so, and no CUDA: $needed"
loaded=$(user "$(type -P ldd)" -r "$site/stoker/bin/stoker" 2>&1)
! grep -E 'not found|undefined symbol' <<<"$loaded" || fail "the command does not load"
[[ $(grep -E 'lib[gi]?omp' <<<"$loaded" | grep -o '[a-z]*/lib/lib[a-z]*') == torch/lib/libgomp ]] ||
  fail "PyTorch's OpenMP runtime must be the only one: $loaded"
exports() { nm -D --defined-only -j "$@" | grep -E 'dnnl|protobuf' | sort -u; }
shared=$(comm -12 <(exports "$site"/stoker/lib/*.so "$site"/stoker.libs/*) <(exports "$site/torch/lib/libtorch_cpu.so"))
[[ -z $shared ]] || fail "Stoker and PyTorch both define these symbols: $shared"
expect 'LibTorch 2' user LD_BIND_NOW=1 LD_PRELOAD="$site/stoker/lib/libstoker_nccl.so" "$site/stoker/bin/stoker" --version
expect 'onednn .*Apache' cat "$site"/stoker-*.dist-info/licenses/bundled/README.txt

step "the quickstart on 1 and 2 ranks"
quickstart=(train quickstart data.limit.eval=500 --stop-at "20 steps")
expect 'stopped and saved at step 20' user stoker "${quickstart[@]}" --out one
expect 'stopped and saved at step 20' user python -m stoker "${quickstart[@]}" parallel.data=2 --out two

step "a Parquet table"
user python - <<'END'
import pyarrow.parquet
pyarrow.parquet.write_table(pyarrow.table({"text": ["good", "bad"] * 8, "label": ["yes", "no"] * 8}), "table.parquet")
END
printf '%s\n' '[PAD]' '[UNK]' '[CLS]' '[SEP]' '[MASK]' good bad >vocab.txt
cat >text.yaml <<'END'
task: text_classification
data: {type: text_table, train: table.parquet, eval: table.parquet, vocab: vocab.txt}
model: {type: bert, hidden: 16, layers: 1, heads: 2}
optimizer: {type: adamw, lr: 0.01}
train: {duration: 40 steps, batch_size: 8}
END
expect 'finished at step 40.*accuracy 1\.0' user stoker train text.yaml --out text

step "a download over HTTPS"
for class in cat dog; do
  mkdir -p photos/$class
  cp "$examples"/../docs/images/*.png photos/$class
done
pretrained=(train image-finetune data.holdout=0.5 data.transforms.train.0.size=32 --stop-at "1 steps")
expect_error 'cannot download.*/absent\.pem' user SSL_CERT_FILE=/absent.pem stoker "${pretrained[@]}" --out refused
expect 'stopped and saved at step 1' user stoker "${pretrained[@]}" --out pretrained

step "PyTorch and pyarrow in another folder, and not installed"
mkdir elsewhere
mv "$site"/{torch,nvidia,pyarrow} elsewhere
expect 'finished at step 40' user PYTHONPATH=elsewhere stoker train text.yaml parallel.data=2 --out moved
expect_error 'pip install torch==2' user stoker --version
mv elsewhere/{torch,nvidia} "$site"
expect 'quickstart' user stoker list
expect_error 'pyarrow' user stoker train text.yaml --out no-arrow
mv elsewhere/pyarrow "$site"

step "the README's Python example, in a notebook kernel"
"$venv/bin/pip" install --quiet --no-compile ipykernel nbclient scikit-learn
user python - "$examples/../README.md" <<'END'
import pathlib, re, sys
import nbclient, nbformat
code = re.search(r"```python\n(.*?)```", pathlib.Path(sys.argv[1]).read_text(), re.DOTALL)[1]
notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
outputs = nbclient.execute(notebook).cells[0].outputs
printed = "".join(output.get("text", "") for output in outputs)
print(printed[-400:])
assert re.search(r"finished at step.*accuracy 0\.9", printed)
assert "<iframe" in outputs[-1].data["text/html"]
END

step "MPI"
if [[ $(user stoker --version) == *"Open MPI v"* ]]; then
  echo "This system has its own Open MPI, so the error without one is not checked."
else
  expect_error 'pip install .openmpi' user OMPI_COMM_WORLD_SIZE=2 stoker "${quickstart[@]}" --out no-mpi
fi
"$venv/bin/pip" install --quiet --no-compile 'stoker[mpi]' # This adds the extra to the Stoker that is installed.
expect 'ranks: Open MPI v5' user stoker --version
mpirun=(mpirun --allow-run-as-root --oversubscribe --mca pml ob1 --mca btl "self,sm" -n 2)
expect 'stopped and saved at step 20' user "${mpirun[@]}" stoker "${quickstart[@]}" --out mpi

step "the examples"
prefix=$(user python -c 'import stoker; print(stoker.cmake_prefix_path)')
user PATH=/usr/bin:/bin cmake -S "$examples" -B examples -D CMAKE_PREFIX_PATH="$prefix" >/dev/null
user PATH=/usr/bin:/bin cmake --build examples --parallel 2 >/dev/null
expect 'finished at step 360.*absolute_error 0\.[01]' user examples/regression --out sine parallel.data=2
expect '(19.|200) of 200 right' user examples/own_dataset
expect '2 ranks went from step 0 to 200' user "${mpirun[@]}" examples/own_loop
expect 'gamma.*confidence' user examples/own_components sweep "$examples/own_components/sweep.yaml"
step "the wheel works"
