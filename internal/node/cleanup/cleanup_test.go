package cleanup

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/driver"
)

type fakeClaims struct {
	busy, failure error
	cleanedUp     bool
}

func (c *fakeClaims) CheckIdle(context.Context) error { return c.busy }

func (c *fakeClaims) CleanUp(context.Context) error {
	c.cleanedUp = c.failure == nil
	return c.failure
}

// newNode returns a node on which Kerf has served two vendors.
func newNode(t *testing.T) (options Options, first, second *fakeClaims) {
	options = Options{KubeletDir: t.TempDir(), StateDir: t.TempDir()}
	first, second = &fakeClaims{}, &fakeClaims{}
	for i, claims := range []*fakeClaims{first, second} {
		name := []string{"first.example.com", "second.example.com"}[i]
		host := device.Host{Root: t.TempDir(), PluginDir: filepath.Join(options.KubeletDir, "plugins", name)}
		require.NoError(t, os.MkdirAll(host.PluginDir, 0o750))
		unlock, _, err := driver.Exclude(host) // leaves the lock file that a running Kerf does
		require.NoError(t, err)
		unlock()
		options.Vendors = append(options.Vendors, Vendor{
			Vendor: device.Vendor{Driver: name, WritablePaths: []string{"/empty", "/used"}},
			Host:   host, OpenClaims: func() Claims { return claims },
		})
	}
	return options, first, second
}

func TestOneBusyVendorStopsAllCleaning(t *testing.T) {
	options, first, second := newNode(t)
	second.busy = errors.New("a claim is prepared")
	require.ErrorIs(t, Run(t.Context(), options), second.busy)

	second.busy = nil
	unlock, _, err := driver.Exclude(options.Vendors[1].Host)
	require.NoError(t, err)
	defer unlock()
	require.ErrorContains(t, Run(t.Context(), options), "a Kerf still serves second.example.com")
	require.False(t, first.cleanedUp)
}

func TestServiceCleansUpBeforeItsDirectoryIsRemoved(t *testing.T) {
	options, _, _ := newNode(t)
	stillMounted := errors.New("a directory is still mounted")
	options.Vendors[0].Service = &device.Service{CleanUp: func(string) error { return stillMounted }}
	require.ErrorIs(t, Run(t.Context(), options), stillMounted)
	require.DirExists(t, options.Vendors[0].Host.PluginDir)
}

func TestFilesStayUntilAllHardwareIsRestored(t *testing.T) {
	options, _, second := newNode(t)
	host := options.Vendors[0].Host
	require.NoError(t, os.WriteFile(host.DriverPath("/empty"), nil, 0o644))
	require.NoError(t, os.WriteFile(host.DriverPath("/used"), []byte("in use"), 0o644))
	second.failure = errors.New("the mode cannot be restored")
	require.ErrorIs(t, Run(t.Context(), options), second.failure)
	require.DirExists(t, host.PluginDir)

	second.failure = nil
	require.NoError(t, Run(t.Context(), options))
	require.NoDirExists(t, host.PluginDir)
	require.NoDirExists(t, options.StateDir)
	require.NoFileExists(t, host.DriverPath("/empty"))
	require.FileExists(t, host.DriverPath("/used"))
}
