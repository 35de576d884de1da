#!/bin/bash
# build.sh BINARIES: build the node image $LAB_HOME/image.tar from Debian's packages and the Kubernetes programs in the
# folder BINARIES, and unpack the container engines beside it. It installs nothing, and skips work that is already done.
set -euo pipefail
. "$(dirname "$(readlink -f "$0")")/env.sh"
BINARIES=$1
SHARED=$HERE/../../kubeadm/lab
mkdir -p "$LAB_HOME"/{debs,deb/{etc,usr/lib}}; cd "$LAB_HOME"
recipe=$(cat "$HERE/build.sh" "$HERE"/node/* "$SHARED"/{mkimage.py,pause.c} | cksum)
[ "$(cat image.recipe 2>/dev/null)" != "$recipe" ] || exit 0

say "podman and the docker CLI"
apt-get -s install --no-install-recommends docker.io podman runc netavark aardvark-dns debootstrap |
  awk '/^Inst/{print $2}' | (cd debs; xargs -r apt-get -qq -o APT::Sandbox::User=root download)
find debs -name '*.deb' -exec dpkg -x {} deb \;
[ ! -d deb/lib ] || cp -a deb/lib/. deb/usr/lib/

say "a Debian root"
[ -x rootfs/usr/bin/containerd ] || {
  [ ! -d deb/usr/share/debootstrap ] || export DEBOOTSTRAP_DIR=$PWD/deb/usr/share/debootstrap
  PATH=$PATH:$PWD/deb/usr/sbin unshare -m debootstrap --variant=minbase \
    --include=systemd,containerd,runc,containernetworking-plugins,iptables,iproute2,procps,curl,ca-certificates \
    bookworm rootfs >debootstrap.log
}

say "the node image"
R=rootfs
# systemd is to start nothing but the journal and our units: no udev, getty, sysctl or binfmt.
rm -rf $R/{etc,usr/lib}/systemd/system/*.wants $R/var/cache/apt/archives/*.deb $R/var/lib/apt/lists $R/usr/share/{doc,man,locale}
rm -rf $R/kind
mkdir -p $R/kind/{images,manifests,patches} $R/etc/{kubernetes/manifests,cni/net.d,systemd/system/multi-user.target.wants}
install "$BINARIES"/{kubeadm,kubelet,kubectl} $R/usr/bin/
install "$HERE/node/entrypoint" $R/usr/local/bin/
install -m 644 "$HERE/node/containerd.toml" $R/etc/containerd/config.toml
install -m 644 "$HERE/node/etcd.yaml" $R/kind/patches/
install -m 644 "$HERE/node/default-cni.yaml" $R/kind/manifests/
install -m 644 "$HERE"/node/*.service $R/etc/systemd/system/
for u in containerd kubelet; do ln -s ../$u.service $R/etc/systemd/system/multi-user.target.wants/; done
for u in systemd-journald-audit.socket systemd-remount-fs.service; do ln -sf /dev/null $R/etc/systemd/system/$u; done
VERSION=$("$BINARIES/kubeadm" version -o short | grep -oE '^v[0-9.]+'); echo "$VERSION" >$R/kind/version
image() {  # image NAME TAG BINARY
  libs=$({ echo /lib64/ld-linux-x86-64.so.2; ldd "$3" 2>/dev/null || true; } | grep -oE '/[^ ]+' | sort -u | sed -E 's|/(.*)|/\1=\1|')
  python3 "$SHARED/mkimage.py" "$R/kind/images/$1.tar" "registry.k8s.io/$1:$2" "$1" "$3=usr/local/bin/$1" $libs
}
gcc -static -Os -o pause "$SHARED/pause.c"
# As in kindest/node, this is not the version that exercises use. Their preStop hooks run /pause.
python3 "$SHARED/mkimage.py" $R/kind/images/pause.tar registry.k8s.io/pause:3.10 /pause pause=pause
image etcd lab "$BINARIES/etcd"
for b in kube-apiserver kube-controller-manager kube-scheduler; do image $b "$VERSION" "$BINARIES/$b"; done
tar -C $R -cf image.tar .
echo "$recipe" >image.recipe
