// Command kerf is a DRA kubelet driver that carves accelerator partitions on
// demand.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/kerf-dra/kerf/internal/ascend"
	"github.com/kerf-dra/kerf/internal/cli"
	"github.com/kerf-dra/kerf/internal/nvidia"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := cli.New(nvidia.Vendor, ascend.Vendor).ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "kerf:", err)
		os.Exit(1)
	}
}
