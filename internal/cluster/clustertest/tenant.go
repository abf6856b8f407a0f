package clustertest

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
)

// MoveTo puts the pod and its claim into a namespace.
func (p Pod) MoveTo(namespace string) Pod {
	p.Namespace = namespace
	if p.Claim != nil {
		p.Claim.Namespace = namespace
	}
	return p
}

// AddNamespace adds a Namespace object.
func (s *Scene) AddNamespace(name string) *Scene {
	s.Namespaces = append(s.Namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	return s
}

// SeenByTenant returns what someone reads of the scene who has the role view in Namespace, with the occupancy as it is now.
func (s *Scene) SeenByTenant() *Scene {
	tenant := &Scene{snapshot.Snapshot{
		Slices: s.Slices, Classes: s.Classes, Occupancies: s.Cluster().Occupancy(4),
		Pods:   slices.DeleteFunc(slices.Clone(s.Pods), func(pod *corev1.Pod) bool { return pod.Namespace != Namespace }),
		Claims: slices.DeleteFunc(slices.Clone(s.Claims), func(claim *resourceapi.ResourceClaim) bool { return claim.Namespace != Namespace }),
		Gaps: snapshot.Gaps{
			{Resource: snapshot.TaintRules}, {Resource: snapshot.Nodes}, {Resource: snapshot.Budgets, Except: Namespace},
			{Resource: snapshot.Pods, Except: Namespace}, {Resource: snapshot.Claims, Except: Namespace},
		},
	}}
	for i, shard := range tenant.Occupancies {
		shard.Name = fmt.Sprint("shard-", i)
	}
	return tenant
}
