#!/bin/sh
# Runs NVIDIA's gpu-kubelet-plugin, given as the argument, for `bench startup --peer`.
# It reads fixed paths, so it gets a mount namespace in which they are the simulator's.
set -eu
root=$BENCH_DRIVER_ROOT dir=$BENCH_KUBELET_DIR
export ALT_PROC_DEVICES_PATH="$root/proc/devices" NVIDIA_DRIVER_ROOT="$root" DRIVER_ROOT_CTR_PATH="$root" HOST_ROOT="$root" \
	CDI_ROOT="$dir/cdi" KUBELET_REGISTRAR_DIRECTORY_PATH="$dir/plugins_registry" KUBELET_PLUGINS_DIRECTORY_PATH="$dir/plugins" \
	NVIDIA_CDI_HOOK_PATH="$(dirname "$BENCH_KERF")/nvidia-cdi-hook" IMAGE_NAME=unused FEATURE_GATES=DynamicMIG=true
exec unshare --mount --propagation private sh -euc '
	mount -t tmpfs tmpfs /proc/driver
	mkdir /proc/driver/nvidia
	mount --bind "$BENCH_DRIVER_ROOT/proc/driver/nvidia" /proc/driver/nvidia
	mount --bind "$BENCH_DRIVER_ROOT/sys" /sys
	exec "$@"' sh "$@"
