#!/bin/bash
# up.sh BINARIES KIND: start a laptop with podman and the node image, in namespaces with no uplink. It has no cluster yet.
# BINARIES is a folder of Kubernetes programs, and KIND is the folder of labctl's cache that holds kind.
set -euo pipefail
. "$(dirname "$(readlink -f "$0")")/env.sh"
[ ! -e "$STATE" ] || { echo "$STATE exists: run down.sh first" >&2; exit 1; }
"$HERE/build.sh" "$1"
mkdir -p "$STATE"/{home,bin,cache}
ln -s "$1/kubectl" "$STATE/bin/"
ln -s "$2" "$STATE/cache/kind"

say "namespaces and podman"
for c in $CONTROLLERS; do   # BELOW the caller's own cgroups, so that the caller's limits still apply
  own=$(awk -F: -v c=$c '$2==c || $2=="name="c || ($2=="" && c=="unified") {sub(/\/$/,"",$3); print $3}' /proc/self/cgroup)
  dir=/sys/fs/cgroup/$c$own/kind-lab
  mkdir "$dir"; echo "$dir" >>"$STATE/cgroups"
  if [ $c = cpuset ]; then for f in cpus mems; do cat "$dir/../cpuset.$f" >"$dir/cpuset.$f"; done; fi
done
(
  while read -r dir; do echo $BASHPID >"$dir/cgroup.procs"; done <"$STATE/cgroups"
  echo $BASHPID >"$STATE/pid"
  exec env -i LABCTL_KIND_LAB_HOME="$LAB_HOME" PATH=/usr/sbin:/usr/bin setsid \
    unshare --net --mount --uts --ipc --pid --cgroup --fork --kill-child --mount-proc bash "$HERE/boot.sh"
) </dev/null >"$STATE/boot.log" 2>&1 &
ready() { "$HERE/client" sh -c '[ "$(cat /proc/1/comm)" = bash ] && grep -qs /run/docker.sock /proc/net/unix' >/dev/null 2>&1; }
for _ in $(seq 240); do ready && break; sleep 0.5; done
ready || { tail "$STATE/boot.log" >&2; exit 1; }

say "import the node image"
"$HERE/client" podman import -q -c 'ENTRYPOINT ["/usr/local/bin/entrypoint"]' -c 'STOPSIGNAL 37' \
  -c 'ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin' "$LAB_HOME/image.tar" $IMAGE >/dev/null
touch "$STATE/ready"
