package fit

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
)

const host, zone = corev1.LabelHostname, corev1.LabelTopologyZone

// scene has the nodes a1 and a2 in zone a, and b1 in zone b. The question is whether pod fits on a1, where other runs.
type scene struct {
	*clustertest.Scene
	pod, other *corev1.Pod
}

func newScene() scene {
	s := scene{Scene: clustertest.New()}
	s.Nodes = nil
	for _, name := range []string{"a1", "a2", "b1"} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{host: name, zone: name[:1]}}}
		node.Status.Allocatable = corev1.ResourceList{}
		for _, name := range []corev1.ResourceName{"pods", "cpu", "ephemeral-storage", "hugepages-2Mi", "example.com/nic"} {
			node.Status.Allocatable[name] = resource.MustParse("4")
		}
		s.Nodes = append(s.Nodes, node)
	}
	s.pod, s.other = s.WaitForResources("pod").Pod, s.WaitForResources("other").Pod
	s.pod.Labels["app"], s.other.Labels["app"], s.other.Spec.NodeName = "x", "x", "a1"
	return s
}

var appX = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "x"}}

func request(name corev1.ResourceName, amount string, pods ...*corev1.Pod) {
	for _, pod := range pods {
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{name: resource.MustParse(amount)}
	}
}

func listen(pod *corev1.Pod, address string, protocol corev1.Protocol) {
	pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80, HostIP: address, Protocol: protocol}}
}

func avoid(pod *corev1.Pod, key string) *corev1.PodAffinityTerm {
	required := []corev1.PodAffinityTerm{{TopologyKey: key, LabelSelector: appX}}
	pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}}
	return &required[0]
}

func join(pod *corev1.Pod, key string) {
	required := []corev1.PodAffinityTerm{{TopologyKey: key, LabelSelector: appX}}
	pod.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}}
}

func (s scene) spread(key string) *corev1.TopologySpreadConstraint {
	s.pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
		{TopologyKey: key, MaxSkew: 1, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: appX},
	}
	return &s.pod.Spec.TopologySpreadConstraints[0]
}

// mount gives pods a claim that is bound to a CSI volume of the same name.
func (s scene) mount(name string, mode corev1.PersistentVolumeAccessMode, pods ...*corev1.Pod) *corev1.PersistentVolume {
	for _, pod := range pods {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{VolumeSource: source})
	}
	s.VolumeClaims = append(s.VolumeClaims, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: clustertest.Namespace, Name: name},
		Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: name, AccessModes: []corev1.PersistentVolumeAccessMode{mode}},
		Status:     corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound},
	})
	pv := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}}
	pv.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: "disk"}
	s.Volumes = append(s.Volumes, pv)
	return pv
}

func (s scene) mountIn(name string) {
	s.mount("data", corev1.ReadWriteOnce, s.pod).Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: zone, Operator: corev1.NodeSelectorOpIn, Values: []string{name}}},
		}},
	}}
}

// mountUnbound gives the pod a claim that waits for its first consumer.
func (s scene) mountUnbound(zones ...string) *storagev1.StorageClass {
	s.mount("data", corev1.ReadWriteOnce, s.pod)
	claim := s.VolumeClaims[len(s.VolumeClaims)-1]
	claim.Spec.VolumeName, claim.Spec.StorageClassName, claim.Status.Phase = "", new("fast"), corev1.ClaimPending
	class := &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: "fast"}, Provisioner: "disk",
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}
	for _, name := range zones {
		class.AllowedTopologies = append(class.AllowedTopologies, corev1.TopologySelectorTerm{
			MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: zone, Values: []string{name}}},
		})
	}
	s.StorageClasses = append(s.StorageClasses, class)
	return class
}

func (s scene) addCSIDriver(tracksCapacity bool) {
	s.CSIDrivers = []*storagev1.CSIDriver{{
		ObjectMeta: metav1.ObjectMeta{Name: "disk"}, Spec: storagev1.CSIDriverSpec{StorageCapacity: &tracksCapacity},
	}}
}

// limitVolumes registers the driver on the node a1.
func (s scene) limitVolumes(count int32) {
	s.CSINodes = []*storagev1.CSINode{{ObjectMeta: metav1.ObjectMeta{Name: "a1"}, Spec: storagev1.CSINodeSpec{
		Drivers: []storagev1.CSINodeDriver{{Name: "disk", Allocatable: &storagev1.VolumeNodeResources{Count: &count}}},
	}}}
}

func TestCheck(t *testing.T) {
	for name, test := range map[string]struct {
		change func(scene)
		// reason is "" if the pod fits.
		reason string
		// evictionHelps says that the conflict names the other pod, and ends with it.
		evictionHelps bool
	}{
		"CPU to the limit":  {func(s scene) { request("cpu", "2", s.pod, s.other) }, "", false},
		"CPU":               {func(s scene) { request("cpu", "2001m", s.pod, s.other) }, "resource cpu", true},
		"more than a node":  {func(s scene) { request("cpu", "5", s.pod, s.other) }, "resource cpu", false},
		"ephemeral storage": {func(s scene) { request("ephemeral-storage", "3", s.pod, s.other) }, "ephemeral-storage", true},
		"huge pages":        {func(s scene) { request("hugepages-2Mi", "3", s.pod, s.other) }, "hugepages-2Mi", true},
		"a device plugin":   {func(s scene) { request("example.com/nic", "3", s.pod, s.other) }, "example.com/nic", true},
		"no such resource":  {func(s scene) { request("example.com/fpga", "1", s.pod) }, "example.com/fpga", false},
		"served by DRA":     {func(s scene) { request("nvidia.com/gpu", "1", s.pod) }, "", false},
		"an ending pod":     {func(s scene) { request("cpu", "3", s.pod, s.other); s.other.DeletionTimestamp = &metav1.Time{} }, "", false},
		"a shrinking pod": {func(s scene) {
			request("cpu", "3", s.pod, s.other)
			former := s.other.Spec.Containers[0].Resources
			s.other.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", Resources: &former}}
			s.other.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodResizeInProgress}}
			request("cpu", "1", s.other)
		}, "resource cpu", true},

		"a port":           {func(s scene) { listen(s.pod, "", ""); listen(s.other, "10.0.0.1", "TCP") }, "port 80", true},
		"another protocol": {func(s scene) { listen(s.pod, "", ""); listen(s.other, "", "UDP") }, "", false},
		"another address":  {func(s scene) { listen(s.pod, "10.0.0.2", ""); listen(s.other, "10.0.0.1", "") }, "", false},

		"own anti-affinity":     {func(s scene) { avoid(s.pod, host) }, "the pod's anti-affinity", true},
		"others' anti-affinity": {func(s scene) { avoid(s.other, host) }, "another pod's anti-affinity", true},
		"a rival in the zone":   {func(s scene) { avoid(s.pod, zone); s.other.Spec.NodeName = "a2" }, "anti-affinity", false},
		"a rival elsewhere":     {func(s scene) { avoid(s.pod, zone); s.other.Spec.NodeName = "b1" }, "", false},
		"another namespace":     {func(s scene) { avoid(s.pod, host).Namespaces = []string{"else"} }, "", false},
		"every namespace": {func(s scene) { avoid(s.pod, host).NamespaceSelector = &metav1.LabelSelector{} },
			"anti-affinity", true},
		"unread namespaces": {func(s scene) { avoid(s.pod, host).NamespaceSelector, s.Namespaces = appX, nil }, "cannot be checked", false},

		"a peer in the zone":   {func(s scene) { join(s.pod, zone); s.other.Spec.NodeName = "a2" }, "", false},
		"a peer elsewhere":     {func(s scene) { join(s.pod, zone); s.other.Spec.NodeName = "b1" }, "affinity asks for", false},
		"the first of a group": {func(s scene) { join(s.pod, zone); s.other.Labels = nil }, "", false},
		"no peer":              {func(s scene) { join(s.pod, zone); s.pod.Labels, s.other.Labels = nil, nil }, "affinity asks for", false},

		"skew":                 {func(s scene) { s.spread(zone) }, "unevenly", true},
		"skew by a2":           {func(s scene) { s.spread(zone); s.other.Spec.NodeName = "a2" }, "unevenly", false},
		"skew that is allowed": {func(s scene) { s.spread(zone).MaxSkew = 2 }, "", false},
		"a mere preference":    {func(s scene) { s.spread(zone).WhenUnsatisfiable = corev1.ScheduleAnyway }, "", false},
		"no such domain":       {func(s scene) { s.spread("rack") }, "lacks the label rack", false},
		"one eligible zone":    {func(s scene) { s.spread(zone); s.pod.Spec.NodeSelector = map[string]string{zone: "a"} }, "", false},
		"too few zones": {func(s scene) {
			s.spread(zone).MinDomains, s.pod.Spec.NodeSelector = new(int32(2)), map[string]string{zone: "a"}
		},
			"unevenly", true},
		"a tainted zone": {func(s scene) {
			s.spread(zone).NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor)
			s.Nodes[2].Spec.Taints = []corev1.Taint{{Key: "k", Effect: corev1.TaintEffectNoSchedule}}
		}, "", false},

		"a volume in the zone": {func(s scene) { s.mountIn("a") }, "", false},
		"a volume elsewhere":   {func(s scene) { s.mountIn("b") }, "cannot reach", false},
		"a volume's zone label": {func(s scene) { s.mount("data", corev1.ReadWriteOnce, s.pod).Labels = map[string]string{zone: "b__c"} },
			"cannot reach", false},
		"an unbound claim": {func(s scene) { s.mountIn("a"); s.VolumeClaims[0].Status.Phase = corev1.ClaimPending },
			"cannot be checked", false},
		"an ephemeral volume": {func(s scene) {
			source := corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}
			s.pod.Spec.Volumes = []corev1.Volume{{Name: "tmp", VolumeSource: source}}
		}, "pod-tmp is not bound", false},
		"ReadWriteOncePod":   {func(s scene) { s.mount("data", corev1.ReadWriteOncePod, s.pod, s.other) }, "another pod uses", true},
		"ReadWriteOnce here": {func(s scene) { s.mount("data", corev1.ReadWriteOnce, s.pod, s.other) }, "", false},
		"ReadWriteOnce elsewhere": {func(s scene) { s.mount("data", corev1.ReadWriteOnce, s.pod, s.other); s.other.Spec.NodeName = "a2" },
			"another pod uses", false},
		"the attach limit": {func(s scene) {
			s.mount("mine", corev1.ReadWriteOnce, s.pod)
			s.mount("theirs", corev1.ReadWriteOnce, s.other)
			s.limitVolumes(1)
		}, "only 1 volumes", true},

		"a new volume":             {func(s scene) { s.mountUnbound(); s.addCSIDriver(false); s.limitVolumes(1) }, "", false},
		"a new volume in the zone": {func(s scene) { s.mountUnbound("b", "a") }, "", false},
		"a new volume elsewhere":   {func(s scene) { s.mountUnbound("b") }, "cannot reach", false},
		"a new volume for another node": {func(s scene) {
			s.mountUnbound()
			s.VolumeClaims[0].Annotations = map[string]string{"volume.kubernetes.io/selected-node": "a2"}
		}, "cannot reach", false},
		"a node without the driver": {func(s scene) { s.mountUnbound(); s.addCSIDriver(false) }, "cannot reach", false},
		"tracked capacity":          {func(s scene) { s.mountUnbound(); s.addCSIDriver(true) }, "cannot be checked", false},
		"no provisioner": {func(s scene) { s.mountUnbound().Provisioner = "kubernetes.io/no-provisioner" },
			"cannot be checked", false},
		"immediate binding": {func(s scene) { s.mountUnbound().VolumeBindingMode = nil }, "cannot be checked", false},
		"the attach limit for a new volume": {func(s scene) {
			s.mountUnbound()
			s.mount("theirs", corev1.ReadWriteOnce, s.other)
			s.limitVolumes(1)
		}, "only 1 volumes", true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene()
			test.change(s)
			for _, object := range s.List().Items {
				snapshot.Trim(object)
			}
			c := s.Cluster()
			k, pod, other := NewChecker(c), c.Pod(clustertest.Namespace, "pod"), c.Pod(clustertest.Namespace, "other")
			conflict := k.Check(pod, c.Node("a1"), Change{})
			if test.reason == "" {
				require.Nil(t, conflict)
				return
			}
			require.NotNil(t, conflict)
			require.Contains(t, conflict.Reason, test.reason)
			if !test.evictionHelps {
				require.Empty(t, conflict.Pods)
				return
			}
			require.Equal(t, []*cluster.Pod{other}, conflict.Pods)
			require.Nil(t, k.Check(pod, c.Node("a1"), Change{Gone: sets.New(other)}))
			require.NotNil(t, k.Check(pod, c.Node("a1"), Change{Gone: sets.New(other), Added: []Placement{{other, c.Node("a1")}}}))
			afterMove := k.Check(pod, c.Node("a1"), Change{Gone: sets.New(other), Added: []Placement{{other, c.Node("b1")}}})
			require.Equal(t, name == "ReadWriteOncePod", afterMove != nil, "only that conflict reaches into another zone")
		})
	}
}

func TestNominatedPodKeepsItsPlaceFromItsEquals(t *testing.T) {
	for priority, fits := range map[int32]bool{-1: true, 0: false, 1: false} {
		s := newScene()
		request("cpu", "3", s.pod, s.other)
		s.other.Spec.NodeName, s.other.Status.NominatedNodeName, s.other.Spec.Priority = "", "a1", &priority
		s.pod.Status.NominatedNodeName = "a1"
		c := s.Cluster()
		conflict := NewChecker(c).Check(c.Pod(clustertest.Namespace, "pod"), c.Node("a1"), Change{})
		require.Equal(t, fits, conflict == nil, "priority %d", priority)
	}
}
