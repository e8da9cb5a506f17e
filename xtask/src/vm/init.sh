#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process. It makes a directory of the host's its root, with changes kept in memory
# only, and hands over to the job. If it fails the kernel panics, which ends the VM with no verdict.
set -eu

# The settings give these two, and as arguments the host's directories that a foreign root borrows.
root=/ kept=
# shellcheck source=/dev/null
. /settings

/bin/busybox mkdir -p /host /memory /root
/bin/busybox --install -s /bin
for module in /modules/*.xz; do
    [ ! -e "$module" ] || unxz "$module"
done
for module in /modules/*; do
    insmod "$module"
done

mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 host /host
mount -t tmpfs memory /memory
mkdir /memory/changes /memory/work
mount -t overlay -o "lowerdir=/host$root",upperdir=/memory/changes,workdir=/memory/work root /root
for borrowed; do
    mkdir -p "/root$borrowed"
    mount --bind "/host$borrowed" "/root$borrowed"
done
[ -z "$kept" ] || mount -t 9p -o trans=virtio,version=9p2000.L,cache=mmap,msize=512000 kept "/root$kept"

mount -t proc proc /root/proc
mount -t sysfs sysfs /root/sys
mount -t cgroup2 cgroup2 /root/sys/fs/cgroup
echo +cpu +memory >/root/sys/fs/cgroup/cgroup.subtree_control
mount -t devtmpfs devtmpfs /root/dev
mkdir /root/dev/pts /root/dev/shm
mount -t devpts devpts /root/dev/pts
mount -t tmpfs shm /root/dev/shm
mount -t tmpfs run /root/run
mkdir /root/profiler-scratch
mount -t tmpfs scratch /root/profiler-scratch
ln -s /proc/self/fd /root/dev/fd
ip link set lo up

cp /bin/busybox /job /root/run
exec switch_root /root /run/busybox sh /run/job </root/dev/null >/root/dev/console 2>&1
