package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/backend"
	"github.com/kerf-dra/kerf/internal/backend/worker"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/inventory"
	"github.com/kerf-dra/kerf/internal/node/publish"
	"github.com/kerf-dra/kerf/test/sim"
)

// hardware is a node as Kerf discovers it on the simulator.
type hardware struct {
	driver string
	cards  []device.Card
}

// discover returns a node without twins, whose devices are those of NVIDIA's driver.
func discover(ctx context.Context, models string) (hardware, error) {
	return discoverSharing(ctx, models, v1alpha1.Shares{Enabled: new(false)})
}

func discoverSharing(ctx context.Context, models string, shares v1alpha1.Shares) (hardware, error) {
	dir, err := os.MkdirTemp("", "kerf-bench-")
	if err != nil {
		return hardware{}, err
	}
	defer os.RemoveAll(dir)
	node, err := sim.New(dir, models, bin(""))
	if err != nil {
		return hardware{}, fmt.Errorf("%w; run `make build`", err)
	}
	host := device.Host{
		Root: "/", DriverRoot: node.Root(), PluginDir: dir,
		Proc: filepath.Join(node.Root(), "proc"), Sys: filepath.Join(node.Root(), "sys"),
	}
	vendors := backend.Vendors()
	vendor := vendors[slices.IndexFunc(vendors, func(v device.Vendor) bool { return v.Library(host) != "" })]
	pool := worker.NewPool(worker.Options{Vendor: vendor, Host: host, Command: []string{bin("kerf"), "worker"}, Timeout: time.Minute})
	defer pool.Close()
	found, err := inventory.Discover(ctx, pool, v1alpha1.Config{Rules: []v1alpha1.Rule{{Settings: v1alpha1.Settings{Shares: shares}}}})
	return hardware{vendor.Driver, found.Cards}, err
}

// byName is the baseline, which is no order of Kerf's.
const byName v1alpha1.Order = "by name"

// idlePool returns the idle node's slices. The baseline has the same devices as
// NVIDIA's driver lays them out: a slice for each card, sorted by name.
func (h hardware) idlePool(order v1alpha1.Order) []resourceslice.Slice {
	pool := publish.Idle(h.cards, order)
	if order != byName {
		return pool
	}
	pool = slices.DeleteFunc(pool, func(s resourceslice.Slice) bool { return len(s.Devices) > 0 })
	for _, card := range h.cards {
		var devices []resourceapi.Device
		for _, slice := range publish.Partitionable([]device.Card{card}, nil) {
			devices = append(devices, slice.Devices...)
		}
		slices.SortFunc(devices, func(a, b resourceapi.Device) int { return strings.Compare(a.Name, b.Name) })
		pool = append(pool, resourceslice.Slice{Devices: devices})
	}
	return pool
}

// whole stands for the profile of an uncut chip.
const whole = "whole"

func profileOf(d *resourceapi.Device) string {
	return *cmp.Or(d.Attributes["profile"].StringValue, new(whole))
}

// request asks for devices of a profile, from a class that selects all.
func (h hardware) request(name, profile string, count int64) resourceapi.DeviceRequest {
	expression := fmt.Sprintf("device.attributes[%q].?profile.orValue(%q) == %q", h.driver, whole, profile)
	return resourceapi.DeviceRequest{Name: name, Exactly: &resourceapi.ExactDeviceRequest{
		DeviceClassName: h.driver, AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: count,
		Selectors: []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{Expression: expression}}},
	}}
}
