package driver

import (
	"context"
	"reflect"
	"time"

	"k8s.io/dynamic-resource-allocation/kubeletplugin"

	"github.com/kerf-dra/kerf/internal/device"
)

// healthRefresh is well within the 30 s after which the kubelet forgets.
const healthRefresh = 10 * time.Second

// WatchHealthStatus implements kubeletplugin.DRAPlugin. The kubelet puts the
// reports in the status of the pods that have the devices.
func (p *plugin) WatchHealthStatus(ctx context.Context, reports chan<- kubeletplugin.DeviceHealthReport) error {
	refresh := time.NewTicker(healthRefresh)
	defer refresh.Stop()
	var sent []kubeletplugin.DeviceHealth
	due := true
	for {
		found, changed := p.board.read()
		// A process that does not lead knows nothing, and its "unknown" would
		// replace what the other process of an update reports.
		var devices []kubeletplugin.DeviceHealth
		if p.leading.Load() {
			devices = p.deviceHealth(found)
		}
		if due || !reflect.DeepEqual(devices, sent) {
			select {
			case reports <- kubeletplugin.DeviceHealthReport{Devices: devices}:
				sent, due = devices, false
			case <-ctx.Done():
				return nil
			}
		}
		select {
		case <-changed:
		case <-refresh.C:
			due = true
		case <-ctx.Done():
			return nil
		}
	}
}

func (d *Driver) deviceHealth(found findings) (devices []kubeletplugin.DeviceHealth) {
	for _, card := range d.catalog.Snapshot().Cards {
		c, seen := found.conditions[card.ID]
		for _, dev := range card.Devices {
			status, message := kubeletplugin.HealthStatusHealthy, ""
			if !seen || c.err() != nil {
				status = kubeletplugin.HealthStatusUnknown
			}
			if err := c.Broken[dev.DeviceName]; err != nil {
				status, message = kubeletplugin.HealthStatusUnhealthy, err.Error()
			}
			if sickness := found.sickness(card.ID, dev.PartitionSpec); sickness != "" {
				status, message = kubeletplugin.HealthStatusUnhealthy, sickness
			}
			devices = append(devices, kubeletplugin.DeviceHealth{
				PoolName: d.NodeName, DeviceName: dev.DeviceName, Health: status, Message: device.Truncate(message, maxMessage),
			})
		}
	}
	return devices
}
