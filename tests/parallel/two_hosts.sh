#!/usr/bin/env bash
# A run across two hosts equals the local one, and survives the death of one host's rank. The hosts are two network
# namespaces joined by a cable, and talk over TCP. Exits with 77, which skips the test, if they cannot be made.
# usage: two_hosts.sh TOY_COMMAND
set -euo pipefail

command=$1
work=$(mktemp -d)
near=stoker-$$-1 far=stoker-$$-2
job=

clean_up() {
  [[ -z $job ]] || kill "$job" 2>/dev/null || true
  ip netns delete "$near" 2>/dev/null || true
  ip netns delete "$far" 2>/dev/null || true
  rm -rf "$work"
}
trap clean_up EXIT
cd "$work"

make_hosts() {
  ip netns add "$near" && ip netns add "$far" && unshare --uts true &&
    ip link add cable netns "$near" type veth peer name cable netns "$far" || return
  for host in 1 2; do
    ip -n "stoker-$$-$host" address add "192.0.2.$host/24" dev cable
    ip -n "stoker-$$-$host" link set cable up
    ip -n "stoker-$$-$host" link set lo up
  done
}
make_hosts || exit 77

# What ssh would do, for the one other host there is.
cat >remote <<END
#!/bin/sh
shift
exec env -u HF_TOKEN ip netns exec $far unshare --uts sh -c "hostname far; \$*"
END
chmod +x remote

cat >recipe.yaml <<END
task: tagging
data: {type: sequences, lengths: [2, 3, 20, 30, 7, 11, 5]}
model: tagger
optimizer: {type: adam, lr: 0.01}
train: {duration: 1000 steps, batch_size: 4, threads: 1, device: cpu, eval_every: never}
parallel: {data: 2, zero: 1}
checkpoint: {every: 100 steps}
END
"$command" train recipe.yaml --out local 2>local.log

HF_TOKEN=only-in-the-environment PRTE_MCA_plm_ssh_agent=$work/remote OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp \
  ip netns exec "$near" "$command" train recipe.yaml --out spread --hosts 192.0.2.1,192.0.2.2 --max-restarts 1 2>spread.log &
job=$!
until [[ -d spread/checkpoints/step-100 ]] || grep -q "step 200 " spread.log; do
  kill -0 "$job" || { cat spread.log && exit 1; }
  sleep 0.005
done
for process in $(ip netns pids "$far"); do
  if grep -qs only-in-the-environment "/proc/$process/cmdline"; then exit 1; fi
  [[ /proc/$process/exe -ef $command ]] || continue
  grep -q HF_TOKEN=only-in-the-environment "/proc/$process/environ"
  kill -KILL "$process"
done

status=0
wait "$job" || status=$?
job=
grep -v " lr " spread.log
((status == 0))
grep -q "restart 1 of 1" spread.log
grep -q "resuming from" spread.log
for file in model.safetensors optimizer.safetensors; do
  cmp {local,spread}/checkpoints/step-1000/$file
done
(($(ip netns exec "$far" cat /sys/class/net/cable/statistics/tx_packets) > 1000))
