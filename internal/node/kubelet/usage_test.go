package kubelet

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"k8s.io/apimachinery/pkg/types"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"
)

// podResources is a kubelet with one pod, which has a claim and a device plugin's device.
type podResources struct {
	podresources.UnimplementedPodResourcesListerServer
}

func (podResources) List(context.Context, *podresources.ListPodResourcesRequest) (*podresources.ListPodResourcesResponse, error) {
	container := &podresources.ContainerResources{
		Devices: []*podresources.ContainerDevices{{ResourceName: "example.com/gpu", DeviceIds: []string{"held"}}},
		DynamicResources: []*podresources.DynamicResource{{
			ClaimNamespace: "default", ClaimName: "claim",
			ClaimResources: []*podresources.ClaimResource{{CdiDevices: []*podresources.CDIDevice{{Name: "cdi-id"}}}},
		}},
	}
	pod := &podresources.PodResources{Name: "pod", Containers: []*podresources.ContainerResources{container}}
	return &podresources.ListPodResourcesResponse{PodResources: []*podresources.PodResources{pod}}, nil
}

func (podResources) GetAllocatableResources(
	context.Context, *podresources.AllocatableResourcesRequest,
) (*podresources.AllocatableResourcesResponse, error) {
	advertised := &podresources.ContainerDevices{ResourceName: "example.com/gpu", DeviceIds: []string{"advertised"}}
	return &podresources.AllocatableResourcesResponse{Devices: []*podresources.ContainerDevices{advertised}}, nil
}

func TestAskUsage(t *testing.T) {
	t.Chdir(t.TempDir())
	_, err := AskUsage(t.Context(), ".")
	require.Error(t, err, "no answer is not an empty answer")

	serve(t, usageSocket("."), func(server *grpc.Server) { podresources.RegisterPodResourcesListerServer(server, podResources{}) })
	usage, err := AskUsage(t.Context(), ".")
	require.NoError(t, err)
	require.Equal(t, Usage{
		Claims:  []HeldDevice{{Claim: types.NamespacedName{Namespace: "default", Name: "claim"}, CDIID: "cdi-id", Pod: "pod"}},
		Plugins: []PluginDevice{{Resource: "example.com/gpu", ID: "advertised"}, {Resource: "example.com/gpu", ID: "held"}},
	}, usage)
}
