// Package e2e tests Kerf on a real cluster over simulated hardware. Each test
// starts a lab of its own.
package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"

	"github.com/kerf-dra/kerf/test/lab"
)

// checkout is the top of the source tree.
var checkout string

func TestMain(m *testing.M) {
	if os.Geteuid() != 0 {
		if os.Getenv("CI") == "true" {
			fmt.Println("With CI=true no test may be left out, and", lab.ErrNeedsRoot)
			os.Exit(1)
		}
		fmt.Println("Left out: the tests on a real cluster, which need root.")
		return
	}
	// A default, which -parallel overrides. Tests mostly wait, but many more labs at once would use
	// up the 128 inotify instances that Linux usually allows a user.
	parallel := strconv.Itoa(min(2*runtime.GOMAXPROCS(0), 4))
	if err := errors.Join(flag.Set("test.parallel", parallel), build()); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	m.Run()
}

// build makes sure that a plain `go test` tests the current source.
func build() (err error) {
	if checkout, err = lab.Checkout(); err != nil {
		return err
	}
	if output, err := exec.Command("make", "-C", checkout, "build").CombinedOutput(); err != nil {
		return fmt.Errorf("make build: %w\n%s", err, output)
	}
	programs, err := lab.FindPrograms()
	if err != nil {
		return err
	}
	return programs.Build(context.Background(), os.Stderr, lab.AllPrograms())
}

func bin(name string) string { return filepath.Join(checkout, "bin", name) }
