package driver

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/kubelet"
	"github.com/kerf-dra/kerf/internal/util/durable"
	"github.com/kerf-dra/kerf/internal/util/lock"
)

const (
	leaderLockFile = "leader.lock"
	leaderLockName = "leader"
)

func leaderLocks(host device.Host) *lock.Shared {
	return lock.NewShared(filepath.Join(host.PluginDir, leaderLockFile))
}

// Exclude takes the leader lock, so that no Kerf leads the node until unlock is called.
// It reports false if a Kerf leads already.
func Exclude(host device.Host) (unlock func(), ok bool, err error) {
	return leaderLocks(host).TryLock(leaderLockName)
}

// HasState reports whether Kerf has used the plugin directory. That it exists says
// nothing, since another driver of the same name may have made it.
func HasState(host device.Host) (bool, error) {
	names, err := durable.Names(host.PluginDir)
	return slices.Contains(names, leaderLockFile) || slices.Contains(names, "claims.lock"), err
}

// RemoveState removes the plugin directory and the sockets of killed processes.
func RemoveState(host device.Host, kubeletDir string) error {
	kubelet.RemoveStaleSockets(kubelet.RegistryDir(kubeletDir))
	return os.RemoveAll(host.PluginDir)
}
