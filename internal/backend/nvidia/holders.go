package nvidia

import (
	"fmt"
	"regexp"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-dra/kerf/internal/backend/holders"
	"github.com/kerf-dra/kerf/internal/device"
)

// The kernel cuts a process's name to 15 characters.
var (
	monitors = regexp.MustCompile(`^(dcgm|nv-hostengine|nvidia-smi|nvtop|nvitop|gpud$|gpu-feature-dis|nvidia_gpu_expo)`)
	daemons  = regexp.MustCompile(`^(nvidia-persiste|nv-fabricmanage|nvidia-imex|nvidia-powerd|nvidia-gridd)`)
)

// holderSearchInterval spaces out the searches, each of which reads every open
// file of the node. A blocked call is repeated much more often.
const holderSearchInterval = 30 * time.Second

type holderSearch struct {
	found []holders.Process
	at    time.Time
}

// changeFailure explains a failed change of a GPU. If the GPU is in use, the
// error names the processes that may be the cause.
func (b *backend) changeFailure(g *gpu, action string, ret nvml.Return) error {
	if ret != nvml.ERROR_IN_USE {
		return failure(action, ret)
	}
	processes := b.holdersOf(g)
	agents := holders.Named(processes, monitors)
	remedy := "stop the workload or the monitoring agent, such as DCGM, that has the GPU open (fuser -v /dev/nvidia*)"
	switch {
	case len(agents) > 0:
		remedy = fmt.Sprintf("the monitoring agent %s has the GPU open; restart or stop it on this node", holders.List(agents))
	case len(processes) > 0:
		// A tenant reads this in its pod's events, and the processes may be another tenant's.
		remedy = fmt.Sprintf("the GPU is open in %s; stop the process that uses or monitors it", holders.ListPIDs(processes))
	}
	return device.Transient.Errorf("%s: NVML says %q; %s", action, ret.Error(), remedy)
}

func (b *backend) holdersOf(g *gpu) []holders.Process {
	if time.Since(g.lastHolders.at) < holderSearchInterval {
		return g.lastHolders.found
	}
	minor, ret := g.GetMinorNumber()
	if ret != nvml.SUCCESS {
		return nil
	}
	node := regexp.MustCompile(fmt.Sprintf(`/dev/nvidia%d$`, minor))
	g.lastHolders = holderSearch{found: holders.Find(b.host, node, daemons), at: time.Now()}
	return g.lastHolders.found
}
