# Makes the image of a Debian $SUITE root that runs the tests at boot. The argument is a mirror.
PATH=$PATH:/usr/sbin:/sbin

# The masks leave nothing that waits for a terminal or wakes in the middle of a test.
mmdebstrap --quiet --variant=essential --architectures=amd64 --aptopt=./apt.conf \
    --include=systemd,systemd-sysv,dbus,kmod,mount,procps,iproute2 \
    --include=curl,rpm,nginx-light,redis-server,redis-tools,openssl,postgresql \
    --include=docker.io,docker-cli,podman,crun \
    --customize-hook='install run-tests "$1/usr/local/bin"' \
    --customize-hook='cp tests.service "$1/etc/systemd/system"' \
    --customize-hook='chroot "$1" systemctl -q enable tests' \
    --customize-hook='chroot "$1" systemctl -q disable nginx redis-server postgresql' \
    --customize-hook='chroot "$1" systemctl -q disable docker docker.socket containerd' \
    --customize-hook='chroot "$1" systemctl -q disable podman podman.socket podman-restart' \
    --customize-hook='chroot "$1" systemctl -q disable podman-auto-update podman-clean-transient' \
    --customize-hook='chroot "$1" systemctl -q mask getty.target timers.target' \
    "$SUITE" tree "$@"

echo guest >tree/etc/hostname
printf '127.0.0.1 localhost guest\n::1 localhost\n' >tree/etc/hosts
: >tree/etc/resolv.conf
mkdir -p tree/{job,release,usr/lib/modules,etc/docker}
# Nothing leaves the guest, so containers need no address translation.
echo '{"iptables": false, "ip6tables": false}' >tree/etc/docker/daemon.json

# Kernel 5.10 cannot write to a file system with an orphan file, so the features are spelled out.
truncate --size=8G out/root.ext4
mke2fs -q -t ext4 -O none,extent,filetype,dir_index,ext_attr,large_file,sparse_super \
    -d tree out/root.ext4
sync --file-system out
