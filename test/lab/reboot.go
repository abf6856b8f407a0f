package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// bootIDPath is where the kubelet, and Kerf on the simulated host, read the boot id.
const bootIDPath = "/proc/sys/kernel/random/boot_id"

// RebootOptions say how far a node comes up by itself.
type RebootOptions struct {
	// NoReplay leaves it to the caller, with Node().Replay, whether and when
	// the host makes its vNPUs again. Otherwise that precedes the kubelet.
	NoReplay bool
	// NoDriver leaves Kerf stopped until Start(ctx, Driver).
	NoDriver bool
}

// Reboot cuts the node's power and starts it again. The control plane goes on,
// as it would on another machine.
func (l *Lab) Reboot(ctx context.Context, opts RebootOptions) error {
	if l.state.ControlPlaneOnly {
		return errors.New("a lab with only a control plane has no node to reboot")
	}
	if err := l.call(ctx, "PowerOff", controlPlane, &struct{}{}); err != nil {
		return err
	}
	if err := l.gate().Close(killed); err != nil {
		return err
	}
	if err := l.node.Reboot(); err != nil {
		return err
	}
	if err := l.shareBootID(); err != nil {
		return err
	}
	if !opts.NoReplay {
		if err := l.node.Replay(); err != nil {
			return err
		}
	}
	for _, c := range []Component{Containerd, Kubelet} {
		if err := l.Start(ctx, c); err != nil {
			return err
		}
	}
	// Or the last boot's slices would pass for those of the new Kerf.
	if err := poll(ctx, l.slicesWiped); err != nil || opts.NoDriver {
		return err
	}
	return l.Start(ctx, Driver)
}

func (l *Lab) slicesWiped(ctx context.Context) error {
	list, err := l.nodeSlices(ctx)
	if err == nil && len(list.Items) > 0 {
		return fmt.Errorf("the kubelet has not deleted the ResourceSlice %s", list.Items[0].Name)
	}
	return err
}

// bootID returns that of the simulated host.
func (l *Lab) bootID() (string, error) {
	id, err := os.ReadFile(filepath.Join(l.node.Root(), bootIDPath))
	return strings.TrimSpace(string(id)), err
}

// shareBootID gives the lab's processes the simulated host's boot id.
func (l *Lab) shareBootID() error {
	id, err := l.bootID()
	if err != nil {
		return err
	}
	return os.WriteFile(l.Path(maskOf(bootIDPath)), []byte(id+"\n"), 0o644)
}
