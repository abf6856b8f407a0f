#!/usr/bin/env bash
# A tour of Kerf on a throwaway lab. `make demo` builds what it needs and runs it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
PATH="$PWD/bin:$PATH"

KERF_LAB_DIR=$(mktemp -d -t kerf-demo.XXXXXX)
export KERF_LAB_DIR

clean_up() {
	# Neither a second Ctrl-C nor a closed terminal may cut this short.
	trap '' INT TERM HUP PIPE
	set +e
	local result
	result=$(kerf-lab down 2>&1) && rmdir "$KERF_LAB_DIR"
	printf '\n%s\n' "$result"
}
trap clean_up EXIT
trap 'exit 130' INT
trap 'exit 143' TERM HUP PIPE

bold='' plain=''
[[ -t 1 ]] && bold=$'\e[1m' plain=$'\e[0m'
say() { printf '\n%s# %s%s\n' "$bold" "$1" "$plain"; }
kubectl() { kerf-lab kubectl "$@"; }
show() {
	echo "\$ $*"
	"$@"
}

# The probe's report ends with the line "end".
wait_for_probe() {
	if ! kubectl wait --for=condition=Ready --timeout=120s "pod/$1" >/dev/null; then
		kubectl describe pod "$1"
		return 1
	fi
	for _ in {1..100}; do
		[[ $(kubectl logs "$1") == *end ]] && return
		sleep 0.1
	done
	echo "The probe in $1 printed no report." >&2
	return 1
}

start_pod() {
	show kubectl apply -f "demo/$1.yaml"
	wait_for_probe "$1"
}

say "Start a real Kubernetes node over two simulated H100s, an L4 and an Ascend 910B3, and install Kerf with Helm."
show kerf-lab up --hardware h100-80:2,l4,910b3
show kubectl get daemonsets -n kerf

say "Kerf publishes each chip, and every partition that it could be cut into."
show kubectl get resourceslices

say "None of those partitions exists yet."
show kerf-lab partitions

say "A pod asks for the profile 3g.40gb. Kerf carves it as the pod starts."
start_pod by-profile
show kerf-lab partitions

say "Another asks for at least 19Gi, and gets the smallest partition that has it."
start_pod by-memory
show kerf-lab partitions

say "The L4 has no partitions, so two pods share it. Each has 6Gi and a fifth of its compute."
show kubectl apply -f demo/shares.yaml
wait_for_probe share-a
wait_for_probe share-b

say "The next pod asks for a whole GPU. The scheduler knows that only the second H100 is free."
start_pod whole-gpu

say "The last asks for a quarter of the NPU. The same driver carves that too."
start_pod vnpu
show kerf-lab partitions

say "The kubectl plugin shows who has what, and what is left."
show kubectl kerf map
show kubectl kerf claims
show kubectl kerf free

say "A container gets its partition's device nodes, and the driver's libraries."
show kubectl logs by-profile

say "The others get theirs, and nobody else's."
for pod in by-memory share-a whole-gpu vnpu; do
	echo "\$ kubectl logs $pod | grep ^device"
	kubectl logs "$pod" | grep ^device
done

say "The pods end, and their partitions go with them."
show kubectl delete pods --all
show kerf-lab partitions
