#!/bin/bash
# Remove what up.sh made, however far it got. Keeps the images.
set -uo pipefail
. "$(dirname "$(readlink -f "$0")")/env.sh"
rm -f "$STATE/ready"
# A host's PID 1 is in its network namespace, and takes all of its processes with it.
for h in cp w1; do
  [ -e "/run/netns/$NAME-$h" ] && ip netns pids "$NAME-$h" | xargs -r kill -KILL 2>/dev/null
done
busy=0
while read -r dir; do
  for _ in $(seq 120); do
    [ -d "$dir" ] || continue 2
    find "$dir" -depth -type d -exec rmdir {} + 2>/dev/null || sleep 0.25
  done
  echo "cgroup still busy: $dir" >&2; busy=1
done < <(find /sys/fs/cgroup -type d \( -name "$NAME-cp" -o -name "$NAME-w1" \) -prune 2>/dev/null)
for n in cp w1 client; do [ -e "/run/netns/$NAME-$n" ] && ip netns del "$NAME-$n"; done
[ $busy = 0 ] && rm -rf --one-file-system "$STATE"
