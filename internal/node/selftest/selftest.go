// Package selftest tries every profile of one chip on the real hardware. It
// goes through Prepare and Unprepare like any claim, so what an interrupted run
// leaves is in the journal, and nothing can be carved on top of it.
package selftest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims"
	"github.com/kerf-dra/kerf/internal/node/packing"
	"github.com/kerf-dra/kerf/internal/version"
)

// claimName is in the journal for a device under test. No claim can have
// capitals in its name, so a running Kerf collects what a killed test leaves.
const claimName = "Kerf-Selftest"

// Report is the outcome of a run.
type Report struct {
	Kerf    string      `json:"kerf"`
	Time    metav1.Time `json:"time"`
	Chip    string      `json:"chip"`
	Model   string      `json:"model"`
	Results []Result    `json:"results"`
	// Error says why the run ended early, or the mode was not restored.
	Error string `json:"error,omitempty"`
}

// Result is the outcome for one profile.
type Result struct {
	Device  string `json:"device"`
	Profile string `json:"profile,omitempty"`
	// Create includes a switch of mode, where one was needed.
	Create   metav1.Duration   `json:"carve"`
	Destroy  metav1.Duration   `json:"destroy"`
	Identity v1alpha1.Identity `json:"identity,omitzero"`
	Error    string            `json:"error,omitempty"`
}

// Failed reports whether anything went wrong.
func (r Report) Failed() bool {
	return r.Error != "" || slices.ContainsFunc(r.Results, func(result Result) bool { return result.Error != "" })
}

// Test is a run on one chip.
type Test struct {
	Claims   *claims.Manager
	Backend  device.SelfTester
	Vendor   device.Vendor
	NodeName string
	Card     device.Card
	Chip     string
	// Progress is told of each result.
	Progress func(Result)
}

// Run refuses a busy card. Otherwise it returns a report, even if ctx ends, and
// the card's model file for the simulator.
func (t Test) Run(ctx context.Context) (report Report, model []byte, err error) {
	before, survey, err := t.checkIdle(ctx)
	if err != nil {
		return report, nil, err
	}
	report = Report{Kerf: version.String(), Time: metav1.Now(), Chip: t.Chip, Model: t.Card.Chips[0].Model}
	for _, devices := range packing.New([]device.Card{t.Card}).Groups() {
		if i := slices.IndexFunc(devices, func(o device.AllocatableDevice) bool { return slices.Contains(o.Chips, t.Chip) }); i >= 0 && ctx.Err() == nil {
			result := t.try(ctx, devices[i])
			t.Progress(result)
			report.Results = append(report.Results, result)
		}
	}
	if err := errors.Join(ctx.Err(), t.Claims.SetMode(context.WithoutCancel(ctx), t.Card.Address, before.Mode)); err != nil {
		report.Error = err.Error()
	}
	return report, survey.Model, nil
}

func (t Test) checkIdle(ctx context.Context) (seen device.Observation, survey device.SelfTestInfo, err error) {
	records, err := t.Claims.Prepared()
	if err != nil {
		return seen, survey, err
	}
	for _, record := range records {
		if record.Partition.Card.ID != t.Card.ID {
			continue
		}
		if record.Claim.Name != claimName {
			return seen, survey, fmt.Errorf("%s is busy: claim %s has %s; end its pods first", t.Chip, record.Claim, record.Partition.DeviceName)
		}
		if err := t.Claims.Unprepare(ctx, record.Claim.UID); err != nil { // of a test that was killed
			return seen, survey, err
		}
	}
	if seen, err = t.Backend.Observe(ctx, t.Card.Address); err != nil {
		return seen, survey, err
	}
	if len(seen.Instances) > 0 {
		return seen, survey, fmt.Errorf("%s is busy: it has the partitions %v; destroy them first", t.Chip, seen.Instances)
	}
	if survey, err = t.Backend.SelfTestInfo(ctx, t.Card.Address); err == nil && survey.Processes > 0 {
		err = fmt.Errorf("%s is busy: %d processes compute on it; stop them first", t.Chip, survey.Processes)
	}
	return seen, survey, err
}

func (t Test) try(ctx context.Context, dev device.AllocatableDevice) Result {
	result := Result{Device: dev.DeviceName, Profile: dev.Profile}
	claim := &resourceapi.ResourceClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: claimName, UID: uuid.NewUUID()},
		Status: resourceapi.ResourceClaimStatus{Allocation: &resourceapi.AllocationResult{Devices: resourceapi.DeviceAllocationResult{
			Results: []resourceapi.DeviceRequestAllocationResult{{Request: "test", Driver: t.Vendor.Driver, Pool: t.NodeName, Device: dev.DeviceName}},
		}}},
	}
	began := time.Now()
	_, err := t.Claims.Prepare(ctx, claim)
	result.Create.Duration = time.Since(began)
	if err == nil {
		result.Identity, err = t.verify(ctx, dev)
	}
	began = time.Now()
	err = errors.Join(err, t.Claims.Unprepare(context.WithoutCancel(ctx), claim.UID))
	result.Destroy.Duration = time.Since(began)
	if err != nil {
		result.Error = err.Error()
	}
	return result
}

// verify checks that the card has this partition and no other, and that it has
// the compute units that the device advertises.
func (t Test) verify(ctx context.Context, dev device.AllocatableDevice) (v1alpha1.Identity, error) {
	partition := device.Partition{PartitionSpec: dev.PartitionSpec, Card: t.Card.Address}
	seen, err := t.Backend.Observe(ctx, t.Card.Address)
	if err != nil {
		return v1alpha1.Identity{}, err
	}
	for i, instance := range seen.Instances {
		if partition.ID = instance.ID; i > 0 || !instance.Is(partition) {
			return v1alpha1.Identity{}, fmt.Errorf("the card has %v", seen.Instances)
		}
		if instance.Compute != dev.Size.Compute {
			return v1alpha1.Identity{}, fmt.Errorf("it has %d compute units, and Kerf advertises %d", instance.Compute, dev.Size.Compute)
		}
	}
	return t.Backend.Identify(ctx, partition)
}
