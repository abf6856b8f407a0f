// Package nodetest has what the unit tests of the node driver share: an API server,
// a host, and claims for the cards of internal/device/fake. All of it works inside
// testing/synctest.
package nodetest

import (
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/device/fake"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
)

// The names of the node, and of the namespace of all claims.
const (
	NodeName  = "node"
	Namespace = "default"
)

// Advance moves the clock of a synctest bubble, and waits until every goroutine is idle.
func Advance(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// NewHost returns a host with a boot ID and an empty plugin directory.
func NewHost(t *testing.T) device.Host {
	host := device.Host{Proc: t.TempDir(), PluginDir: t.TempDir()}
	SetBootID(t, host, "first")
	return host
}

// SetBootID changes the host's boot ID, as a reboot does.
func SetBootID(t *testing.T, host device.Host, id string) {
	path := filepath.Join(host.Proc, "sys/kernel/random/boot_id")
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o750))
	require.NoError(t, os.WriteFile(path, []byte(id+"\n"), 0o600))
}

// Config is a configuration that a test can change while the driver runs.
type Config struct {
	current atomic.Pointer[v1alpha1.Config]
}

// NewConfig returns a configuration without rules.
func NewConfig() *Config {
	config := &Config{}
	config.Set()
	return config
}

// Set replaces the rules.
func (c *Config) Set(rules ...v1alpha1.Rule) { c.current.Store(&v1alpha1.Config{Rules: rules}) }

// Get returns the configuration in force.
func (c *Config) Get() *v1alpha1.Config { return c.current.Load() }

// Events records events.
type Events struct{ *record.FakeRecorder }

// NewEvents returns an empty recorder.
func NewEvents() Events { return Events{record.NewFakeRecorder(1000)} }

// Take returns the events since the last call, each as "Type Reason message".
func (e Events) Take() (events []string) {
	for len(e.Events) > 0 {
		events = append(events, <-e.Events)
	}
	return events
}

// Claim returns a claim that is allocated these devices, and reserved for a pod of the same name.
func Claim(name string, devices ...string) *resourceapi.ResourceClaim {
	claim := &resourceapi.ResourceClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: name, UID: types.UID("uid-" + name)},
		Status: resourceapi.ResourceClaimStatus{
			Allocation:  &resourceapi.AllocationResult{},
			ReservedFor: []resourceapi.ResourceClaimConsumerReference{{Resource: "pods", Name: name}},
		},
	}
	results := &claim.Status.Allocation.Devices.Results
	for _, dev := range devices {
		*results = append(*results, resourceapi.DeviceRequestAllocationResult{Request: "chip", Driver: fake.Driver, Pool: NodeName, Device: dev})
	}
	return claim
}

// Record returns the journal's record of a prepared device of the first fake card.
func Record(claimName, deviceName string) journal.Record {
	claim, card := Claim(claimName), fake.SharedCard(0)
	for _, dev := range card.Devices {
		if dev.DeviceName == deviceName {
			return journal.Record{
				Claim:            journal.Claim{UID: claim.UID, Namespace: claim.Namespace, Name: claim.Name},
				Phase:            journal.Prepared,
				Partition:        device.Partition{PartitionSpec: dev.PartitionSpec, Card: card.Address},
				ConsumesCounters: dev.ConsumesCounters,
			}
		}
	}
	panic(card.Name + " has no device " + deviceName)
}

// ShareRecord is Record for a share that has 512 MiB and a tenth of the compute.
func ShareRecord(claimName, twinName string, id types.UID) journal.Record {
	record := Record(claimName, twinName)
	enforcement := device.Enforcement{Memory: v1alpha1.MechanismCgroup, Compute: v1alpha1.MechanismMPS}
	record.Partition.Share = device.Share{ID: id, Memory: 512 * device.MiB, Compute: 10, Count: 1, Enforcement: enforcement}
	return record
}

// CordonRule returns the rule that `kubectl kerf cordon` makes for a device.
func CordonRule(deviceName string) *resourceapi.DeviceTaintRule {
	return &resourceapi.DeviceTaintRule{
		ObjectMeta: metav1.ObjectMeta{Name: deviceName, Labels: map[string]string{v1alpha1.LabelPurpose: "cordoned"}},
		Spec: resourceapi.DeviceTaintRuleSpec{
			DeviceSelector: &resourceapi.DeviceTaintSelector{Driver: new(fake.Driver), Pool: new(NodeName), Device: &deviceName},
			Taint:          resourceapi.DeviceTaint{Key: v1alpha1.TaintCordoned, Effect: resourceapi.DeviceTaintEffectNoSchedule},
		},
	}
}
