# Names that the lab's scripts share.
HERE=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
LAB_HOME=${LABCTL_KIND_LAB_HOME:-$HOME/.cache/kind-lab}
STATE=$LAB_HOME/state  # all that one lab creates; down.sh removes it
IMAGE=localhost/lab-node:1
CONTROLLERS="cpu cpuacct cpuset memory devices freezer blkio pids systemd unified"
say() { printf '[%3d s] %s\n' $SECONDS "$*"; }
