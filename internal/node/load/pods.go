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

// The names of the kubelet's logs lead from the ids in a cgroup's path to a pod. Its PodResources
// API has no such ids, and the node driver may not read pods from the API server.
const (
	// podLogsDir has a directory NAMESPACE_POD_UID for each pod, unless the kubelet is told of another place.
	podLogsDir = "/var/log/pods"
	// containerLogsDir has a link POD_NAMESPACE_CONTAINER-ID.log for each container. The kubelet cuts a long name short.
	containerLogsDir = "/var/log/containers"
)

var (
	// A cgroup's path has the container's id, and the pod's UID unless the kubelet has cgroupsPerQOS off. The systemd
	// driver writes the UID with underscores. The first match counts, since a container can name the cgroups below its own.
	podCgroup       = regexp.MustCompile(`pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12})`)
	containerCgroup = regexp.MustCompile(`([0-9a-f]{64})`)
	containerLog    = regexp.MustCompile(`^([^_]+)_([^_]+)_.+-([0-9a-f]{64})\.log$`)
)

// podFinder finds the pods of the host's processes. It serves one reading, since process ids are reused.
type podFinder struct {
	host  device.Host
	byID  func() map[string]types.NamespacedName
	byPID map[int]types.NamespacedName
}

func newPodFinder(host device.Host) podFinder {
	byID := sync.OnceValue(func() map[string]types.NamespacedName { return podsByID(host) })
	return podFinder{host: host, byID: byID, byPID: map[int]types.NamespacedName{}}
}

// podsByID returns the node's pods by their UIDs, and by the ids of their containers. A missing directory adds none.
func podsByID(host device.Host) map[string]types.NamespacedName {
	pods := map[string]types.NamespacedName{}
	entries, _ := durable.Names(filepath.Join(host.Root, podLogsDir))
	for _, entry := range entries {
		if parts := strings.Split(entry, "_"); len(parts) == 3 {
			pods[parts[2]] = types.NamespacedName{Namespace: parts[0], Name: parts[1]}
		}
	}
	entries, _ = durable.Names(filepath.Join(host.Root, containerLogsDir))
	for _, entry := range entries {
		if match := containerLog.FindStringSubmatch(entry); match != nil {
			pods[match[3]] = types.NamespacedName{Namespace: match[2], Name: match[1]}
		}
	}
	return pods
}

// podIn returns the pod that the content of a process's cgroup file leads to, or an empty name.
func (f podFinder) podIn(cgroups string) types.NamespacedName {
	for _, pattern := range []*regexp.Regexp{containerCgroup, podCgroup} {
		if match := pattern.FindStringSubmatch(cgroups); match != nil {
			if pod, found := f.byID()[strings.ReplaceAll(match[1], "_", "-")]; found {
				return pod
			}
		}
	}
	return types.NamespacedName{}
}

// podOf returns an empty name for a process that is in no pod, or has ended.
func (f podFinder) podOf(pid int) types.NamespacedName {
	pod, known := f.byPID[pid]
	if known {
		return pod
	}
	// A pod's own procfs may show only the pod, so the host's comes first.
	for _, proc := range []string{filepath.Join(f.host.Root, "/proc"), f.host.Proc} {
		if cgroups, err := os.ReadFile(filepath.Join(proc, strconv.Itoa(pid), "cgroup")); err == nil {
			pod = f.podIn(string(cgroups))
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
