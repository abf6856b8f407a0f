package nvidia

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"

	"github.com/kerf-dra/kerf/internal/device"
)

// ApplyConfig implements device.Configurer. It sets the time slice with nvidia-smi,
// since NVML has no call for that.
func (b *backend) ApplyConfig(ctx context.Context, p device.Partition) error {
	smi := findSMI(b.host)
	if smi == "" {
		return device.Refused.Errorf("the time slicing interval is set by nvidia-smi, which is not under %s; "+
			"install it, or write the interval Default", b.host.DriverRoot)
	}
	interval := max(slices.Index(intervals, string(p.Config)), 0)
	cmd := exec.CommandContext(ctx, smi, "compute-policy", "-i", p.Card.ID, "--set-timeslice", strconv.Itoa(interval))
	cmd.Env = append(os.Environ(), "LD_PRELOAD="+library(b.host))
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("set the time slice: nvidia-smi: %w: %s; check `nvidia-smi compute-policy -l` on the node",
			err, bytes.TrimSpace(output))
	}
	return nil
}
