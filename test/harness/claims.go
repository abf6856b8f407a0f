package harness

import (
	"context"
	"fmt"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-dra/kerf/test/lab"
)

// Allocate stores a claim that has these devices of the lab's node, each for a
// request of its own, as the scheduler would have. Of a twin it has a share of 1Gi.
func Allocate(ctx context.Context, client kubernetes.Interface, driver string, devices ...string) (*resourceapi.ResourceClaim, error) {
	results := make([]resourceapi.DeviceRequestAllocationResult, len(devices))
	for i, device := range devices {
		results[i].Device = device
		if strings.HasSuffix(device, "-shared") {
			results[i] = shareOf(device, "1Gi", "0")
		}
	}
	return store(ctx, client, driver, results...)
}

// AllocateShare is Allocate for one share of a twin. The amounts are quantities.
func AllocateShare(
	ctx context.Context, client kubernetes.Interface, driver, twin, memory, compute string,
) (*resourceapi.ResourceClaim, error) {
	return store(ctx, client, driver, shareOf(twin, memory, compute))
}

func shareOf(twin, memory, compute string) resourceapi.DeviceRequestAllocationResult {
	consumed := map[resourceapi.QualifiedName]resource.Quantity{
		"memory": resource.MustParse(memory), "compute": resource.MustParse(compute), "shares": resource.MustParse("1"),
	}
	return resourceapi.DeviceRequestAllocationResult{Device: twin, ShareID: new(uuid.NewUUID()), ConsumedCapacity: consumed}
}

func store(
	ctx context.Context, client kubernetes.Interface, driver string, results ...resourceapi.DeviceRequestAllocationResult,
) (*resourceapi.ResourceClaim, error) {
	claim := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{GenerateName: "claim-"}}
	allocation := &resourceapi.AllocationResult{}
	for i, result := range results {
		result.Request, result.Driver, result.Pool = fmt.Sprint("r", i), driver, lab.NodeName
		claim.Spec.Devices.Requests = append(claim.Spec.Devices.Requests,
			resourceapi.DeviceRequest{Name: result.Request, Exactly: &resourceapi.ExactDeviceRequest{DeviceClassName: driver}})
		allocation.Devices.Results = append(allocation.Devices.Results, result)
	}
	claims := client.ResourceV1().ResourceClaims(metav1.NamespaceDefault)
	claim, err := claims.Create(ctx, claim, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	claim.Status.Allocation = allocation
	return claims.UpdateStatus(ctx, claim, metav1.UpdateOptions{})
}
