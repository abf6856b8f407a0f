package device

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
)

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
	// HasService says that the vendor's Service is meant to run on the node.
	HasService bool `json:"hasService,omitempty"`
	// ReadOnly is set for a command that only examines the node. A backend then
	// stores nothing in PluginDir.
	ReadOnly bool `json:"readOnly,omitempty"`
}

// DriverPath returns where Kerf sees a path of the vendor's installation.
func (h Host) DriverPath(path string) string {
	return filepath.Join(h.Root, h.DriverRoot, path)
}

// OnHost returns the host's path for one that Kerf sees. A path outside Root, such as /sys, is the same on the host.
func (h Host) OnHost(path string) string {
	if relative, err := filepath.Rel(filepath.Join(h.Root, "/"), path); err == nil && filepath.IsLocal(relative) {
		return filepath.Join("/", relative)
	}
	return path
}

// ResolvedDriverRoot returns where Kerf sees DriverRoot, with the links on the
// way to it followed as the host would follow them.
func (h Host) ResolvedDriverRoot() (string, error) {
	return securejoin.SecureJoin(filepath.Join(h.Root, "/"), h.DriverRoot)
}

// Find returns where Kerf sees the first of these paths that the vendor's
// installation has, or "". It resolves absolute links, which Debian's packages
// use, within the driver's root rather than within Kerf's container.
func (h Host) Find(paths ...string) string {
	root, err := h.ResolvedDriverRoot()
	if err != nil {
		return ""
	}
	for _, path := range paths {
		if resolved, err := securejoin.SecureJoin(root, path); err == nil {
			if _, err := os.Stat(resolved); err == nil {
				return resolved
			}
		}
	}
	return ""
}

// BootID returns the kernel's id for the present boot of the node.
func (h Host) BootID() (string, error) {
	id, err := os.ReadFile(filepath.Join(h.Proc, "sys/kernel/random/boot_id"))
	if err != nil {
		return "", fmt.Errorf("%w; check --proc-root", err)
	}
	return strings.TrimSpace(string(id)), nil
}
