package lab

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The drivers that Kerf serves.
const (
	GPUDriver = "gpu.nvidia.com"
	NPUDriver = "npu.huawei.com"
)

// The DeviceClasses of every lab. NVIDIA's are as its own driver defines them.
const (
	GPUClass     = "gpu.nvidia.com"
	MIGClass     = "mig.nvidia.com"
	NPUClass     = "npu.huawei.com"
	VNPUClass    = "vnpu.huawei.com"
	NPUPairClass = "npu-pair.huawei.com"
)

func (l *Lab) installDeviceClasses(ctx context.Context) error {
	for _, c := range []struct{ name, driver, deviceType string }{
		{GPUClass, GPUDriver, "gpu"},
		{MIGClass, GPUDriver, "mig"},
		{NPUClass, NPUDriver, "npu"},
		{VNPUClass, NPUDriver, "vnpu"},
		{NPUPairClass, NPUDriver, "npu-pair"},
	} {
		expression := fmt.Sprintf("device.driver == %[1]q && device.attributes[%[1]q].type == %[2]q", c.driver, c.deviceType)
		class := &resourceapi.DeviceClass{
			ObjectMeta: metav1.ObjectMeta{Name: c.name},
			Spec: resourceapi.DeviceClassSpec{
				Selectors: []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{Expression: expression}}},
			},
		}
		if _, err := l.client.ResourceV1().DeviceClasses().Create(ctx, class, metav1.CreateOptions{}); err != nil {
			return fmt.Errorf("create DeviceClass %s: %w", c.name, err)
		}
	}
	return nil
}

// createBareNode gives a driver's slices an owner where no kubelet runs.
func (l *Lab) createBareNode(ctx context.Context) error {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: NodeName}}
	if _, err := l.client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("create Node %s: %w", NodeName, err)
	}
	return nil
}
