package defrag

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/kerf-dra/kerf/internal/cluster"
)

func TestAnOverdrawnQuotaKeepsAPodInPlace(t *testing.T) {
	amount := func(name corev1.ResourceName, value string) corev1.ResourceList {
		return corev1.ResourceList{name: resource.MustParse(value)}
	}
	meta := metav1.ObjectMeta{Namespace: "team", Name: "a"}
	container := corev1.Container{Resources: corev1.ResourceRequirements{Requests: amount("nvidia.com/gpu", "1")}}
	pod := &cluster.Pod{Pod: &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{Containers: []corev1.Container{container}}}}
	for name, test := range map[string]struct {
		limited corev1.ResourceName
		used    string
		scopes  []corev1.ResourceQuotaScope
		refuses bool
	}{
		"too many pods":    {limited: "pods", used: "3", refuses: true},
		"too many GPUs":    {limited: "requests.nvidia.com/gpu", used: "3", refuses: true},
		"just full":        {limited: "pods", used: "2"},
		"another resource": {limited: "limits.cpu", used: "3"},
		"with a scope":     {limited: "pods", used: "3", scopes: []corev1.ResourceQuotaScope{corev1.ResourceQuotaScopeTerminating}},
	} {
		t.Run(name, func(t *testing.T) {
			client := fake.NewSimpleClientset(&corev1.ResourceQuota{ObjectMeta: meta, Spec: corev1.ResourceQuotaSpec{Scopes: test.scopes},
				Status: corev1.ResourceQuotaStatus{Hard: amount(test.limited, "2"), Used: amount(test.limited, test.used)}})
			err := checkQuotas(t.Context(), client, pod)
			if test.refuses {
				require.ErrorContains(t, err, "no replacement would come for team/a: ResourceQuota a allows 2 of")
			} else {
				require.NoError(t, err)
			}
		})
	}
}
