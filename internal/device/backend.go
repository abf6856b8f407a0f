package device

import (
	"context"
	"path/filepath"

	cdispec "tags.cncf.io/container-device-interface/specs-go"
)

// Backend is one vendor's hardware. It keeps no record of claims, and its
// callers believe what Observe shows rather than what Create or Destroy
// returns. Calls for one card come one at a time.
type Backend interface {
	// List finds the cards.
	List(ctx context.Context) (Listing, error)
	// Describe returns what a card offers when it is idle.
	Describe(ctx context.Context, card Address) (Card, error)
	// Observe returns what exists on a card now.
	Observe(ctx context.Context, card Address) (Observation, error)
	// Create makes the partition, or whatever part of it is missing. For
	// whole chips it makes them usable whole.
	Create(ctx context.Context, p Partition) error
	// Destroy removes whatever is left of the partition.
	Destroy(ctx context.Context, p Partition) error
	// Edits returns what a container needs to use the partition.
	Edits(ctx context.Context, p Partition) (Edits, error)
}

// Listing is the cards of one vendor.
type Listing struct {
	Cards []Address `json:"cards"`
	// Broken describes each card that is there but cannot be identified.
	Broken []string `json:"broken,omitempty"`
}

// Edits are the changes to a container that hand it a partition.
type Edits struct {
	// Common is the same for all devices of the vendor, and applied once.
	Common cdispec.ContainerEdits `json:"common"`
	Device cdispec.ContainerEdits `json:"device"`
}

// Vendor is all that the rest of Kerf knows of a kind of hardware.
type Vendor struct {
	// Name is the word in flags and logs, such as nvidia.
	Name string
	// Driver is the DRA driver name.
	Driver string
	// Hooks are the programs, shipped beside kerf, that the vendor's edits
	// run from Host.PluginDir.
	Hooks []string
	// ThreadSafe lets calls for different cards share a process.
	ThreadSafe bool
	// Library returns the path of the vendor's library, or "" on a node
	// without it. It does not load it.
	Library func(Host) string
	// Open loads the library into the calling process, for good.
	Open func(Host) (Backend, error)
	// CheckParameters refuses a claim's opaque parameters unless they are
	// honoured. It is nil for a driver that takes none.
	CheckParameters func(raw []byte) error
}

// Host is how a backend reaches the node.
type Host struct {
	// Root is where Kerf sees the host's root directory.
	Root string `json:"root"`
	// DriverRoot is the path on the host under which the vendor's driver is
	// installed.
	DriverRoot string `json:"driverRoot"`
	// Proc and Sys are where Kerf sees procfs and sysfs.
	Proc string `json:"proc"`
	Sys  string `json:"sys"`
	// PluginDir is the driver's own directory, the same on the host and here.
	PluginDir string `json:"pluginDir"`
}

// Driver returns where Kerf sees a path of the vendor's installation.
func (h Host) Driver(path string) string {
	return filepath.Join(h.Root, h.DriverRoot, path)
}
