package load

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
	"github.com/kerf-dra/kerf/internal/node/kubelet"
	"github.com/kerf-dra/kerf/internal/util/durable"
)

// podLogsDir is where the kubelet keeps a directory NAMESPACE_NAME_UID for each pod. Its
// PodResources API has no UIDs, and the node driver may not read pods from the API server.
const podLogsDir = "/var/log/pods"

// podCgroup finds a pod's UID in the path of a cgroup. The systemd driver writes it with underscores.
// The first match counts, since a container can name the cgroups below its own as it likes.
var podCgroup = regexp.MustCompile(`pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12})`)

// podFinder finds the pods of the host's processes. It serves one reading, since process ids are reused.
type podFinder struct {
	host  device.Host
	byUID func() map[string]types.NamespacedName
	byPID map[int]types.NamespacedName
}

func newPodFinder(host device.Host) podFinder {
	byUID := sync.OnceValue(func() map[string]types.NamespacedName {
		pods := map[string]types.NamespacedName{}
		entries, _ := durable.Names(filepath.Join(host.Root, podLogsDir)) // without it, no process has a pod
		for _, entry := range entries {
			if parts := strings.Split(entry, "_"); len(parts) == 3 {
				pods[parts[2]] = types.NamespacedName{Namespace: parts[0], Name: parts[1]}
			}
		}
		return pods
	})
	return podFinder{host: host, byUID: byUID, byPID: map[int]types.NamespacedName{}}
}

// podOf returns an empty name for a process that is in no pod, or has ended.
func (f podFinder) podOf(pid int) types.NamespacedName {
	pod, known := f.byPID[pid]
	if known {
		return pod
	}
	// A pod's own procfs may show only the pod, so the host's comes first.
	for _, proc := range []string{filepath.Join(f.host.Root, "/proc"), f.host.Proc} {
		cgroups, _ := os.ReadFile(filepath.Join(proc, strconv.Itoa(pid), "cgroup"))
		if match := podCgroup.FindSubmatch(cgroups); match != nil {
			pod = f.byUID()[strings.ReplaceAll(string(match[1]), "_", "-")]
			break
		}
	}
	f.byPID[pid] = pod
	return pod
}

// podsOf returns the sorted names of the pods whose containers have a claim.
func podsOf(claim journal.Claim, usage kubelet.Usage) (pods []string) {
	for _, held := range usage.Claims {
		if held.Claim.Namespace == claim.Namespace && held.Claim.Name == claim.Name {
			pods = append(pods, held.Pod)
		}
	}
	slices.Sort(pods)
	return slices.Compact(pods)
}
