#!/usr/bin/env bash
# `make demo`: builds as the caller, then runs tour.sh as root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

cannot() {
	echo "The demo cannot run here: $1" >&2
	exit 1
}

# Checked first, because the build is long.
[[ $(uname -s) == Linux ]] || cannot "it runs a real kubelet, which needs Linux. A virtual machine will do."
command -v go >/dev/null || cannot "Go is not installed."
command -v gcc >/dev/null || cannot "gcc is not installed."
as_root=()
if ((EUID != 0)); then
	command -v sudo >/dev/null || cannot "it needs root to run containers, and sudo is not installed. Run it as root."
	as_root=(sudo)
fi

make --no-print-directory build
cache=$(bin/kerf-lab build)

((EUID == 0)) || echo "The cluster needs root, to create namespaces and run containers, so the rest runs under sudo."
exec "${as_root[@]}" env "KERF_LAB_CACHE=$cache" demo/tour.sh
