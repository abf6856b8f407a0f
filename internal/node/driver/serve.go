package driver

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/kerf-dra/kerf/internal/node/kubelet"
)

// shutdownPause is how long the kubelet gets to notice that this process is leaving,
// and later to receive its last answers.
const shutdownPause = 100 * time.Millisecond

// serve registers with the kubelet, and answers it until ctx ends. It then finishes
// the calls under way: cutting one off is safe, but costs its pod a minute.
func (d *Driver) serve(ctx context.Context, plugin kubeletplugin.DRAPlugin) error {
	registryDir, pluginDir := kubelet.RegistryDir(d.options.KubeletDir), d.options.Host.PluginDir
	kubelet.RemoveStaleSockets(registryDir)
	kubelet.RemoveStaleSockets(pluginDir)

	// Each call holds a read lock, so taking the write lock waits for all of them.
	var callsUnderWay sync.RWMutex
	intercept := func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		if status, ok := request.(*registration.RegistrationStatus); ok {
			d.probes.SetRegistered(status.GetPluginRegistered())
		}
		callsUnderWay.RLock()
		defer callsUnderWay.RUnlock()
		return handle(ctx, request)
	}
	defer d.probes.SetRegistered(false)

	instance := kubelet.NewInstanceID()
	helper, err := kubeletplugin.Start(context.WithoutCancel(ctx), plugin,
		kubeletplugin.DriverName(d.options.Vendor.Driver),
		kubeletplugin.KubeClient(d.options.Client),
		kubeletplugin.NodeName(d.options.NodeName),
		kubeletplugin.PluginDataDirectoryPath(pluginDir),
		kubeletplugin.RegistrarDirectoryPath(registryDir),
		kubeletplugin.RollingUpdate(types.UID(instance)),
		// Serializing takes one lock for all calls, so every card would wait for the slowest.
		kubeletplugin.Serialize(false),
		kubeletplugin.GRPCInterceptor(intercept),
	)
	if err != nil {
		return fmt.Errorf("register with the kubelet: %w; check --kubelet-dir", err)
	}
	defer helper.Stop()
	registrationSockets := kubelet.Sockets(registryDir, instance)
	d.probes.SetSockets(slices.Concat(registrationSockets, kubelet.Sockets(pluginDir, instance)))

	<-ctx.Done()

	// Deregister first, so that the kubelet sends no new calls here.
	d.probes.SetSockets(nil)
	for _, socket := range registrationSockets {
		_ = os.Remove(socket) // helper.Stop tries again
	}
	time.Sleep(shutdownPause)
	callsUnderWay.Lock()
	time.Sleep(shutdownPause)
	callsUnderWay.Unlock()
	return nil
}
