package driver

import (
	"context"
	"reflect"
	"time"

	"k8s.io/dynamic-resource-allocation/kubeletplugin"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/nodestate"
	"github.com/kerf-dra/kerf/internal/node/status"
)

// healthResendInterval is well within the 30 s after which the kubelet forgets a report.
const healthResendInterval = 10 * time.Second

// WatchHealthStatus sends the health of all devices whenever it changes, and at
// intervals. The kubelet puts it in the status of the pods that have the devices.
func (p *kubeletPlugin) WatchHealthStatus(ctx context.Context, reports chan<- kubeletplugin.DeviceHealthReport) error {
	resend := time.NewTicker(healthResendInterval)
	defer resend.Stop()
	var sent []kubeletplugin.DeviceHealth
	mustSend := true
	for {
		state, stateChanged := p.state.Watch()
		devices := p.allDevicesHealth(state)
		if mustSend || !reflect.DeepEqual(devices, sent) {
			select {
			case reports <- kubeletplugin.DeviceHealthReport{Devices: devices}:
				sent, mustSend = devices, false
			case <-ctx.Done():
				return nil
			}
		}
		select {
		case <-stateChanged:
		case <-resend.C:
			mustSend = true
		case <-ctx.Done():
			return nil
		}
	}
}

func (p *kubeletPlugin) allDevicesHealth(state nodestate.Snapshot) (devices []kubeletplugin.DeviceHealth) {
	// A process that does not lead knows nothing. If it said "unknown", that would
	// replace what the leader reports during a rolling update.
	if !state.Leading {
		return nil
	}
	for _, card := range p.catalog.Snapshot().Cards {
		for _, dev := range card.Devices {
			health, message := deviceHealth(state, card.ID, dev.PartitionSpec)
			devices = append(devices, kubeletplugin.DeviceHealth{
				PoolName: p.nodeName, DeviceName: dev.DeviceName, Health: health, Message: device.Truncate(message, status.MaxMessage),
			})
		}
	}
	return devices
}

func deviceHealth(state nodestate.Snapshot, cardID string, spec device.PartitionSpec) (_ kubeletplugin.HealthStatus, message string) {
	if fault := state.FaultMessage(cardID, spec); fault != "" {
		return kubeletplugin.HealthStatusUnhealthy, fault
	}
	card, synced := state.Cards[cardID]
	if err := card.Broken[spec.DeviceName]; err != nil {
		return kubeletplugin.HealthStatusUnhealthy, err.Error()
	}
	if !synced || card.Err() != nil {
		return kubeletplugin.HealthStatusUnknown, ""
	}
	return kubeletplugin.HealthStatusHealthy, ""
}
