package driver

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/util/durable"
)

// installHooks puts the programs that CDI files name where the container
// runtime finds them. They are replaced atomically and never deleted, since a
// container may restart at any moment, with or without Kerf.
func (d *Driver) installHooks(ctx context.Context) error {
	for _, name := range d.options.Vendor.Hooks {
		source, target := filepath.Join(d.options.HookDir, name), filepath.Join(d.options.Host.PluginDir, name)
		wanted, err := digest(source)
		if errors.Is(err, fs.ErrNotExist) && name == d.options.Vendor.LimitsHook {
			klog.FromContext(ctx).Error(err, "Containers with limits need this hook; put it into the --hook-dir, and restart Kerf")
			continue
		}
		if err != nil {
			return fmt.Errorf("%w; put %s beside kerf, as `make build` does, or set --hook-dir", err, name)
		}
		if installed, err := digest(target); err == nil && bytes.Equal(installed, wanted) {
			continue
		}
		if err := install(source, target); err != nil {
			return fmt.Errorf("install %s: %w", name, err)
		}
	}
	return nil
}

// digest hashes a file without reading it whole: a hook is larger than the rest of Kerf's heap.
func digest(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return hash.Sum(nil), err
}

func install(source, target string) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	return durable.Copy(target, file, 0o755)
}
