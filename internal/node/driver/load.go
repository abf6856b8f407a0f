package driver

import (
	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/kubelet"
	"github.com/kerf-dra/kerf/internal/node/load"
)

// LoadState says whether a driver reads the load of its chips, or why not.
type LoadState int

const (
	// LoadReading is the state of the process that leads the node.
	LoadReading LoadState = iota
	// LoadOff says that Options.LoadInterval is 0.
	LoadOff
	// LoadNoVendor says that the node lacks the vendor's hardware.
	LoadNoVendor
	// LoadNotLeading says that another process leads the node, or that this one is still starting.
	LoadNotLeading
)

func (d *Driver) newSampler() *load.Sampler {
	return load.NewSampler(load.Options{
		Vendor:   d.options.Vendor,
		Host:     d.options.Host,
		Interval: d.options.LoadInterval,
		Read:     d.options.Backend.ReadLoad,
		Cards:    func() []device.Card { return d.catalog.Snapshot().Cards },
		InUse:    d.claims.InUse,
		Usage:    func() kubelet.Usage { return d.state.Snapshot().Usage },
	})
}

// Load returns the latest readings of the chips. It never waits for the hardware.
func (d *Driver) Load() ([]v1alpha1.ChipLoad, LoadState) {
	switch {
	case d.options.LoadInterval == 0:
		return nil, LoadOff
	case d.state.Snapshot().Leading:
		return d.sampler.Report(), LoadReading
	case d.vendorPresent():
		return nil, LoadNotLeading
	}
	return nil, LoadNoVendor
}

func (d *Driver) chipLoads() []v1alpha1.ChipLoad {
	chips, _ := d.Load()
	return chips
}
