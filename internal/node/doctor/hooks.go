package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/kerf-dra/kerf/internal/node/inventory"
)

const hookTimeout = 10 * time.Second

// checkHooks runs the programs that the container runtime runs for each container.
func (d *diagnosis) checkHooks(ctx context.Context, v Vendor) {
	check := v.Name + " CDI hook"
	for _, hook := range v.Hooks {
		shipped, installed := filepath.Join(d.HookDir, hook), filepath.Join(v.Host.PluginDir, hook)
		if _, err := os.Stat(shipped); errors.Is(err, fs.ErrNotExist) && hook == v.LimitsHook {
			d.report(Warn, check, "%s is missing, and containers with limits need it; put the one that `make build` makes there", shipped)
			continue
		}
		if err := runHook(ctx, "/", shipped); err != nil {
			d.report(Fail, check, "%s does not run: %v; put the one that `make build` makes beside kerf, or set --hook-dir", shipped, err)
			continue
		}
		_, err := os.Stat(installed)
		switch {
		case !errors.Is(err, fs.ErrNotExist):
			d.reportErr(check, d.runOnHost(ctx, installed), installed+" runs on the host")
		case len(inventory.OpenCatalog(v.Host.PluginDir).Snapshot().Cards) > 0:
			d.report(Fail, check, "%s is gone, so no container with a device can start; restart Kerf, which installs it", installed)
		case filepath.Clean(d.HostRoot) == "/":
			d.report(OK, check, "%s runs on the host", shipped)
		default:
			d.report(Warn, check, "not checked on the host, since Kerf has not installed %s yet; start Kerf and check again", installed)
		}
	}
}

// runOnHost runs an installed hook with the host's libraries and mount options,
// and explains a failure.
func (d *diagnosis) runOnHost(ctx context.Context, path string) error {
	err := runHook(ctx, d.HostRoot, path)
	if err == nil {
		return nil
	}
	remedy := "install the statically linked hook that `make build` makes, by restarting Kerf from an image that has it"
	switch {
	case errors.Is(err, syscall.EPERM):
		remedy = "run doctor as root"
	case errors.Is(err, syscall.EACCES):
		remedy = "make the file executable, and mount the kubelet's directory without noexec"
	case errors.Is(err, syscall.ENOENT):
		remedy = "check that --kubelet-dir is the same path on the host; if it is, the host lacks the program's loader, so " + remedy
	}
	return fmt.Errorf("%s does not run on the host, so no container with a device can start: %w; %s", path, err, remedy)
}

// runHook asks a hook for its version, with root as its root directory and, as
// under a container runtime, none of Kerf's environment.
func runHook(ctx context.Context, root, path string) error {
	ctx, cancel := context.WithTimeout(ctx, hookTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, path, "--version")
	cmd.Env, cmd.WaitDelay = []string{}, time.Second
	if filepath.Clean(root) != "/" {
		cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Chroot: root}
	}
	output, err := cmd.CombinedOutput()
	if message := strings.TrimSpace(string(output)); err != nil && message != "" {
		return fmt.Errorf("%w: %q", err, message)
	}
	return err
}
