// Package rig runs the driver's own packages against simulated hardware, with
// the upstream allocator in place of a cluster.
package rig

import (
	"fmt"
	"os"
	"testing"

	"github.com/kerf-dra/kerf/internal/backend"
	"github.com/kerf-dra/kerf/internal/backend/worker"
)

const workerArgument = "worker"

var vendors = backend.Vendors()

// Main is the TestMain of a package that uses rigs. It lets the test binary serve
// as the driver's worker process.
func Main(m *testing.M) {
	if len(os.Args) != 3 || os.Args[1] != workerArgument {
		m.Run() // the testing package exits with its result
		return
	}
	if err := worker.Serve(vendors, os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
