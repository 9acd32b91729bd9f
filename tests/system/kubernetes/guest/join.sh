# Makes this guest a node, under the cgroup driver $driver.
modprobe -a virtio_net veth overlay bridge
link=$(ls /sys/class/net | grep '^e')
ip address add 192.0.2.15/25 dev "$link"
ip link set "$link" up
# Pods take the other half of QEMU's network, so nothing needs address translation.
sysctl -qw net.ipv4.ip_forward=1 "net.ipv4.conf.$link.proxy_arp=1" "net.ipv4.neigh.$link.proxy_delay=0"

mkdir -p /etc/cni/net.d
cat >/etc/cni/net.d/pods.conflist <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "isDefaultGateway": true,
  "ipam": {"type": "host-local", "subnet": "192.0.2.128/25"}}]}
END
cat >/etc/containerd/config.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
cni.bin_dir = "/usr/lib/cni"
containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
containerd.runtimes.runc.options.SystemdCgroup = $([ "$driver" = systemd ] && echo true || echo false)
END
cat >/etc/kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: $driver
enableServer: false
healthzPort: 0
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
runtimeRequestTimeout: 5m
END

cp /job/files/kubelet /usr/local/bin
systemctl start containerd
for image in /job/files/*.oci.tar; do
    ctr --namespace k8s.io images import "$image"
done
systemd-run --quiet --unit kubelet kubelet --config /etc/kubelet.yaml --kubeconfig /etc/kubeconfig \
    --node-ip 192.0.2.15
