#!/bin/busybox sh
# The initramfs: mounts the root and the shares, and hands over to systemd.
set -e
/bin/busybox --install -s /bin
mkdir -p /dev
mount -t devtmpfs dev /dev
while read -r module; do
    # Some are alternatives, for processor features that may be absent.
    insmod "/modules/$module" || true
done </modules/order

mount -t ext4 -o noatime /dev/vda /root
mount -t 9p -o trans=virtio,msize=262144,ro,cache=loose modules /root/usr/lib/modules
mount -t 9p -o trans=virtio,msize=262144 job /root/job
mount --move /dev /root/dev
exec switch_root /root /sbin/init
