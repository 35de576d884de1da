# Names that the lab's scripts share.
HERE=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
LAB_HOME=${LABCTL_LAB_HOME:-$HOME/.cache/labctl-test-lab}
STATE=$LAB_HOME/state                                    # all that one lab creates; down.sh removes it
NAME=labctl-$(printf %s "$LAB_HOME" | cksum | cut -d' ' -f1)  # starts the names of namespaces and cgroups
NET=10.77.0                                              # exists only inside the lab's namespaces
declare -A ADDR=([cp]=$NET.10 [w1]=$NET.11)
declare -A PODNET=([cp]=10.78.0.0/24 [w1]=10.78.1.0/24)
CONTROLLERS="cpu cpuacct cpuset memory devices freezer blkio pids systemd"

lssh() { "$HERE/client" ssh -o BatchMode=yes -F "$STATE/ssh_config" "$@"; }
