// Package kubelet asks the node's kubelet what it knows, and looks after the sockets
// in the kubelet's directory.
package kubelet

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/types"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"
)

const usageTimeout = 5 * time.Second

// Usage is what the kubelet's PodResources API says.
type Usage struct {
	// Claims are the devices that containers have. The kubelet omits force-deleted pods
	// and init containers.
	Claims []HeldDevice
	// Plugins are the devices that a device plugin advertises or its pods hold.
	Plugins []PluginDevice
}

// HeldDevice is a device of a claim that a container was given.
type HeldDevice struct {
	Claim types.NamespacedName
	CDIID string
	Pod   string
}

// PluginDevice is a device of a device plugin.
type PluginDevice struct{ Resource, ID string }

func usageSocket(dir string) string { return filepath.Join(dir, "pod-resources", "kubelet.sock") }

// Running reports false only if the node surely has no kubelet at work in dir.
func Running(dir string) bool { return listening(usageSocket(dir)) }

// AskUsage asks the kubelet whose directory is dir which devices are in use.
func AskUsage(ctx context.Context, dir string) (Usage, error) {
	var usage Usage
	ctx, cancel := context.WithTimeout(ctx, usageTimeout)
	defer cancel()
	conn, err := Dial(usageSocket(dir))
	if err != nil {
		return usage, err
	}
	defer conn.Close()
	client := podresources.NewPodResourcesListerClient(conn)
	pods, err := client.List(ctx, &podresources.ListPodResourcesRequest{})
	if err != nil {
		return usage, fmt.Errorf("ask the kubelet for its pods' devices: %w", err)
	}
	allocatable, err := client.GetAllocatableResources(ctx, &podresources.AllocatableResourcesRequest{})
	if err != nil {
		return usage, fmt.Errorf("ask the kubelet for its device plugins: %w", err)
	}
	usage.addPlugins(allocatable.GetDevices())
	for _, pod := range pods.GetPodResources() {
		for _, container := range pod.GetContainers() {
			usage.addPlugins(container.GetDevices())
			usage.addClaims(pod.GetName(), container.GetDynamicResources())
		}
	}
	return usage, nil
}

func (u *Usage) addPlugins(resources []*podresources.ContainerDevices) {
	for _, resource := range resources {
		for _, id := range resource.GetDeviceIds() {
			u.Plugins = append(u.Plugins, PluginDevice{Resource: resource.GetResourceName(), ID: id})
		}
	}
}

func (u *Usage) addClaims(pod string, claims []*podresources.DynamicResource) {
	for _, claim := range claims {
		name := types.NamespacedName{Namespace: claim.GetClaimNamespace(), Name: claim.GetClaimName()}
		for _, device := range claim.GetClaimResources() {
			for _, cdi := range device.GetCdiDevices() {
				u.Claims = append(u.Claims, HeldDevice{Claim: name, CDIID: cdi.GetName(), Pod: pod})
			}
		}
	}
}
