package driver

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"

	"github.com/kerf-dra/kerf/internal/durable"
)

// installHooks puts the programs that CDI files name where the container
// runtime finds them. They are replaced atomically and never deleted, since a
// container may restart at any moment, with or without Kerf.
func installHooks(options Options) error {
	for _, name := range options.Vendor.Hooks {
		program, err := os.ReadFile(filepath.Join(options.HookDir, name))
		if err != nil {
			return fmt.Errorf("%w; put %s beside kerf, as `make build` does, or set --hook-dir", err, name)
		}
		path := filepath.Join(options.Host.PluginDir, name)
		if installed, err := os.ReadFile(path); err == nil && bytes.Equal(installed, program) {
			continue
		}
		if err := durable.WriteFile(path, program, 0o755); err != nil {
			return fmt.Errorf("install %s: %w", name, err)
		}
	}
	return nil
}
