// Package cleanup removes what Kerf has left on a node, for an uninstall.
package cleanup

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/kerf-dra/kerf/internal/backend/worker"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/driver"
	"github.com/kerf-dra/kerf/internal/node/kubelet"
)

// Claims is what cleaning up needs of a claims.Manager.
type Claims interface {
	CheckIdle(ctx context.Context) error
	CleanUp(ctx context.Context) error
}

// Vendor is one vendor whose state may be on the node.
type Vendor struct {
	device.Vendor
	Host device.Host
	// OpenClaims is called only if the vendor has state on the node.
	OpenClaims func() Claims
}

// Options say what to clean up.
type Options struct {
	Vendors    []Vendor
	KubeletDir string
	// StateDir holds what belongs to no one vendor.
	StateDir string
}

// usedVendor is a vendor that has state on the node.
type usedVendor struct {
	Vendor
	claims Claims
}

// Run restores the cards' modes and removes Kerf's files. It changes nothing while
// any vendor has a prepared claim, or is still served.
func Run(ctx context.Context, options Options) error {
	// 1. Check every vendor, and keep Kerf from starting meanwhile.
	used, err := findUsed(ctx, options)
	if err != nil {
		return err
	}
	var refusals error
	for _, vendor := range used {
		refusals = errors.Join(refusals, vendor.claims.CheckIdle(ctx))
		unlock, err := excludeDriver(vendor.Vendor)
		if err != nil {
			refusals = errors.Join(refusals, err)
			continue
		}
		defer unlock()
	}
	if refusals != nil {
		return refusals
	}

	// 2. Restore the hardware, which a pause would put out of reach.
	for _, vendor := range used {
		if err := errors.Join(worker.Resume(vendor.Host), worker.SetPausedByLabel(vendor.Host, false)); err != nil {
			return err
		}
		if err := vendor.claims.CleanUp(ctx); err != nil {
			return err
		}
	}

	// 3. Remove the files, now that nothing can fail that would need them again.
	for _, vendor := range used {
		if vendor.Service != nil {
			if err := vendor.Service.CleanUp(vendor.Host.PluginDir); err != nil {
				return err
			}
		}
		if err := driver.RemoveState(vendor.Host, options.KubeletDir); err != nil {
			return err
		}
	}
	for _, vendor := range options.Vendors {
		removePlaceholders(vendor)
	}
	return os.RemoveAll(options.StateDir)
}

func findUsed(ctx context.Context, options Options) (used []usedVendor, err error) {
	for _, vendor := range options.Vendors {
		hasState, err := driver.HasState(vendor.Host)
		if err != nil {
			return nil, fmt.Errorf("%w; run as root", err)
		}
		if !hasState {
			continue
		}
		// Another DRA driver of this name would share the plugin directory and the CDI files.
		if err := kubelet.CheckNoRival(ctx, options.KubeletDir, vendor.Driver); err != nil {
			return nil, err
		}
		used = append(used, usedVendor{vendor, vendor.OpenClaims()})
	}
	return used, nil
}

// excludeDriver keeps any Kerf from serving the vendor until unlock is called.
func excludeDriver(vendor Vendor) (unlock func(), err error) {
	unlock, stopped, err := driver.Exclude(vendor.Host)
	if err == nil && !stopped {
		err = fmt.Errorf("a Kerf still serves %s here; stop it first", vendor.Driver)
	}
	return unlock, err
}

// removePlaceholders removes the empty files and directories that the kubelet
// made in order to mount them. Those that the vendor's library has used stay.
func removePlaceholders(vendor Vendor) {
	for _, path := range vendor.WritablePaths {
		path = vendor.Host.DriverPath(path)
		if info, err := os.Lstat(path); err == nil && (info.IsDir() || info.Size() == 0) {
			_ = os.Remove(path) // fails for a directory that is not empty
		}
	}
}
