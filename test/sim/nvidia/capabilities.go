package nvidia

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// The kernel driver reserves a capability minor for every instance there could be.
const (
	maxInstances       = 15
	maxComputes        = 8
	firstInstanceMinor = 3 // 1 and 2 are the config and monitor capabilities.
)

const capabilitiesDir = "proc/driver/nvidia/capabilities"

// capability is the right to use one GPU instance or compute instance.
type capability struct {
	// dir is like "gi1" or "gi1/ci0".
	dir   string
	minor int
}

func (b *Board) capabilities(instances []Instance) []capability {
	var all []capability
	for _, gi := range instances {
		dir := fmt.Sprintf("gi%d", gi.ID)
		minor := firstInstanceMinor + (b.Minor*maxInstances+gi.ID)*(1+maxComputes)
		all = append(all, capability{dir, minor})
		for _, ci := range gi.Computes {
			all = append(all, capability{fmt.Sprintf("%s/ci%d", dir, ci.ID), minor + 1 + ci.ID})
		}
	}
	return all
}

func (b *Board) migDir() string {
	return fmt.Sprintf("%s/gpu%d/mig", capabilitiesDir, b.Minor)
}

func capabilityFile(minor int, mode os.FileMode) string {
	return fmt.Sprintf("DeviceFileMinor: %d\nDeviceFileMode: %d\nDeviceFileModify: 1\n", minor, uint32(mode))
}

// migMinors is the content of proc/driver/nvidia-caps/mig-minors.
func migMinors(boards []Board) string {
	everything := make([]Instance, maxInstances)
	for gi := range everything {
		everything[gi].ID = gi
		for ci := range maxComputes {
			everything[gi].Computes = append(everything[gi].Computes, ComputeInstance{ID: ci})
		}
	}
	lines := []string{"config 1", "monitor 2"}
	for _, b := range boards {
		for _, c := range b.capabilities(everything) {
			lines = append(lines, fmt.Sprintf("gpu%d/%s/access %d", b.Minor, c.dir, c.minor))
		}
	}
	return strings.Join(lines, "\n") + "\n"
}

func (g *GPU) addCapabilities(before, after []capability) error {
	tree := g.machine.Tree()
	for _, c := range after {
		if !slices.Contains(before, c) {
			tree.File(path.Join(g.migDir(), c.dir, "access"), capabilityFile(c.minor, 0o444))
		}
	}
	return tree.Err()
}

// pruneCapabilities goes by what is on disk, and so also removes what a killed
// process left behind.
func (g *GPU) pruneCapabilities(live []capability) error {
	top := filepath.Join(g.machine.Root(), g.migDir())
	for queue := []string{"."}; len(queue) > 0; queue = queue[1:] {
		entries, err := os.ReadDir(filepath.Join(top, queue[0]))
		// There is no directory while the driver is unloaded.
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for _, entry := range entries {
			dir := path.Join(queue[0], entry.Name())
			switch {
			case !entry.IsDir():
			case !slices.ContainsFunc(live, func(c capability) bool { return c.dir == dir }):
				if err := os.RemoveAll(filepath.Join(top, dir)); err != nil {
					return err
				}
			case queue[0] == ".":
				queue = append(queue, dir)
			}
		}
	}
	return nil
}
