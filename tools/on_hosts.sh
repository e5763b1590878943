#!/usr/bin/env bash
# Runs a command on the first of several simulated hosts, which are network namespaces joined by a bridge. They have the
# addresses 192.0.2.1, 192.0.2.2 and so on, which `stoker train --hosts` reaches as if by ssh. The namespaces are named
# $SIMULATED_HOSTS-1, $SIMULATED_HOSTS-2 and so on. This needs root, and exits with 77 if it cannot make them.
# usage: on_hosts.sh COUNT COMMAND...
set -euo pipefail

count=$1
shift
export SIMULATED_HOSTS=${SIMULATED_HOSTS:-stoker-$$}
bridge=$SIMULATED_HOSTS-0
remote=$(mktemp)

clean_up() {
  for host in $(seq 0 "$count"); do
    ip netns pids "$SIMULATED_HOSTS-$host" 2>/dev/null | xargs --no-run-if-empty kill -KILL 2>/dev/null || true
    ip netns delete "$SIMULATED_HOSTS-$host" 2>/dev/null || true
  done
  rm -f "$remote"
}
trap clean_up EXIT

add_host() {
  local name=$SIMULATED_HOSTS-$1
  ip netns add "$name" &&
    ip link add cable netns "$name" type veth peer name "port$1" netns "$bridge" &&
    ip -n "$bridge" link set "port$1" master switch up &&
    ip -n "$name" address add "192.0.2.$1/24" dev cable &&
    ip -n "$name" link set cable up &&
    ip -n "$name" link set lo up
}

{ unshare --uts true && ip netns add "$bridge" && ip -n "$bridge" link add switch up type bridge; } || exit 77
for host in $(seq "$count"); do add_host "$host" || exit 77; done

# Like ssh, this leaves the caller's token behind, so a test can see that Stoker forwards it.
cat >"$remote" <<'END'
#!/bin/sh
number=${1##*.}
shift
exec env -u HF_TOKEN ip netns exec "$SIMULATED_HOSTS-$number" unshare --uts sh -c "hostname host$number; $*"
END
chmod +x "$remote"

PRTE_MCA_plm_ssh_agent=$remote PRTE_MCA_plm_ssh_no_tree_spawn=1 OMPI_MCA_pml=^ucx,cm OMPI_MCA_btl=self,sm,tcp \
  ip netns exec "$SIMULATED_HOSTS-1" "$@"
