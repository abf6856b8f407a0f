package harness

import (
	"context"
	"fmt"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-dra/kerf/test/lab"
)

// Allocate stores a claim that has these devices of the lab's node, each for a
// request of its own, as the scheduler would have.
func Allocate(ctx context.Context, client kubernetes.Interface, driver string, devices ...string) (*resourceapi.ResourceClaim, error) {
	claim := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{GenerateName: "claim-"}}
	allocation := &resourceapi.AllocationResult{}
	for i, device := range devices {
		request := fmt.Sprint("r", i)
		claim.Spec.Devices.Requests = append(claim.Spec.Devices.Requests,
			resourceapi.DeviceRequest{Name: request, Exactly: &resourceapi.ExactDeviceRequest{DeviceClassName: driver}})
		allocation.Devices.Results = append(allocation.Devices.Results,
			resourceapi.DeviceRequestAllocationResult{Request: request, Driver: driver, Pool: lab.NodeName, Device: device})
	}
	claims := client.ResourceV1().ResourceClaims(metav1.NamespaceDefault)
	claim, err := claims.Create(ctx, claim, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	claim.Status.Allocation = allocation
	return claims.UpdateStatus(ctx, claim, metav1.UpdateOptions{})
}
