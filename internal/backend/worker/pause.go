package worker

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/util/durable"
)

// A vendor's kernel driver cannot be unloaded, nor a chip reset, while a worker
// is attached. Workers hold a shared lock on the plugin directory and exit
// when a marker file appears in it. The marker holds the boot id, so a reboot
// ends a pause that someone forgot.

const pausePoll = 250 * time.Millisecond

func markerPath(host device.Host) string { return filepath.Join(host.PluginDir, "paused") }

func labelMarkerPath(host device.Host) string { return markerPath(host) + "-by-label" }

// attachLock is held shared by every worker, so Pause can wait for all of them to exit.
func attachLock(host device.Host) *flock.Flock {
	return flock.New(host.PluginDir, flock.SetFlag(os.O_RDONLY))
}

// Pause makes every Kerf on the node let go of the vendor's library, and waits
// until they have.
func Pause(ctx context.Context, host device.Host) error {
	boot, err := host.BootID()
	if err != nil {
		return err
	}
	if err := durable.WriteFile(markerPath(host), []byte(boot), 0o644); err != nil {
		return err
	}
	lock := attachLock(host)
	if _, err := lock.TryLockContext(ctx, pausePoll/5); err != nil {
		return fmt.Errorf("wait for Kerf's workers to end: %w; one may be stuck in the kernel, which only a reboot cures", err)
	}
	return lock.Unlock()
}

// Resume undoes Pause.
func Resume(host device.Host) error { return durable.Remove(markerPath(host)) }

// SetPausedByLabel begins or ends a pause that the node's labels ask for, and that
// neither Resume nor a reboot ends.
func SetPausedByLabel(host device.Host, paused bool) error {
	if !paused {
		return durable.Remove(labelMarkerPath(host))
	}
	if _, err := os.Stat(labelMarkerPath(host)); err == nil {
		return nil
	}
	return durable.WriteFile(labelMarkerPath(host), nil, 0o644)
}

// checkPaused returns an Unloaded error while Kerf is paused.
func checkPaused(host device.Host) error {
	if _, err := os.Stat(labelMarkerPath(host)); err == nil {
		return device.Unloaded.Errorf("the node's labels ask Kerf to let go of the driver; this passes when its upgrade ends")
	}
	marker, err := os.ReadFile(markerPath(host))
	if err != nil {
		return nil
	}
	boot, err := host.BootID()
	if err != nil {
		return err
	}
	if boot != string(marker) {
		return nil
	}
	return device.Unloaded.Errorf("Kerf was told to let go of the driver; run `kerf resume` on the node")
}
