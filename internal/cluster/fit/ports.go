package fit

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/internal/cluster"
)

func (k *Checker) checkPorts(p Placement, change Change) *Conflict {
	for _, wanted := range hostPorts(p.Pod) {
		for _, other := range k.neighbours(p, change) {
			if slices.ContainsFunc(hostPorts(other), func(used corev1.ContainerPort) bool { return collide(wanted, used) }) {
				return &Conflict{Reason: fmt.Sprintf("its port %d is in use", wanted.HostPort), Pods: []*cluster.Pod{other}}
			}
		}
	}
	return nil
}

// hostPorts returns the host ports of the containers that run for as long as the pod does.
func hostPorts(pod *cluster.Pod) (ports []corev1.ContainerPort) {
	for _, c := range pod.Spec.InitContainers {
		if ptr.Deref(c.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways {
			ports = append(ports, c.Ports...)
		}
	}
	for _, c := range pod.Spec.Containers {
		ports = append(ports, c.Ports...)
	}
	return slices.DeleteFunc(ports, func(port corev1.ContainerPort) bool { return port.HostPort == 0 })
}

func collide(a, b corev1.ContainerPort) bool {
	const everyAddress = "0.0.0.0"
	first, second := cmp.Or(a.HostIP, everyAddress), cmp.Or(b.HostIP, everyAddress)
	return a.HostPort == b.HostPort &&
		cmp.Or(a.Protocol, corev1.ProtocolTCP) == cmp.Or(b.Protocol, corev1.ProtocolTCP) &&
		(first == second || first == everyAddress || second == everyAddress)
}
