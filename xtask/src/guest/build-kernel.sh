# Unpacks the newest kernel of Debian $SUITE, and makes its initramfs. The argument is a mirror.
PATH=$PATH:/usr/sbin:/sbin

mmdebstrap --quiet --variant=extract --architectures=amd64 --aptopt=./apt.conf \
    --include=linux-image-amd64,busybox-static "$SUITE" tree "$@"

mv tree/boot/vmlinuz-"$VERSION".* out/vmlinuz
modules=$(find tree -type d -path "*/lib/modules/$VERSION.*" -prune)
release=${modules##*/}
mkdir -p lib/modules initramfs/{bin,modules,root}
mv "$modules" lib/modules
depmod --basedir . "$release"

# The modules that mount the root and the shares, in the order in which they load.
modprobe --config /dev/null --dirname "$PWD" --set-version "$release" --show-depends --all \
    virtio_pci virtio_blk crc32c_generic ext4 9pnet_virtio 9p |
    awk '$1 == "insmod" && !seen[$2]++' |
    while read -r _ module; do
        cp "$module" initramfs/modules
        basename "$module"
    done >initramfs/modules/order

cp "$(find tree -type f -path '*/bin/busybox')" initramfs/bin
install init initramfs
(cd initramfs && find . | cpio --quiet --create --format=newc) >out/initramfs
mv lib/modules out
sync --file-system out
