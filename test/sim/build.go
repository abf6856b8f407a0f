package sim

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/gofrs/flock"
)

// toolDir keeps the simulated programs off a PATH that has the libraries' directory.
const toolDir = "sim"

// Libraries returns a directory with the simulated libraries, which it brings up to
// date once in each process. It needs Go, a C compiler, and a working directory
// inside this module.
//
// Call it from a test and not from TestMain. Go's test cache notices only the files
// that are opened while tests run, and Libraries relies on that to keep a result
// from being reused after the simulator has changed.
func Libraries() (dir string, err error) { return buildOnce() }

var buildOnce = sync.OnceValues(func() (dir string, err error) {
	goMod, err := runGo(nil, "env", "GOMOD")
	if err != nil {
		return "", err
	}
	if err := showSourcesToTestCache(goMod); err != nil {
		return "", err
	}
	// The test packages of a checkout share one directory. The go command does not
	// link a file again that is up to date.
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir = filepath.Join(cache, "kerf-sim", fmt.Sprintf("%.8x", sha256.Sum256([]byte(goMod))))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, "build.lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	errs := make([]error, len(vendors))
	var builds sync.WaitGroup
	for i, v := range vendors {
		builds.Go(func() { errs[i] = v.build(dir) })
	}
	builds.Wait()
	return dir, errors.Join(errors.Join(errs...), lock.Unlock())
})

// showSourcesToTestCache looks at all that the libraries are built from, since the
// test cache cannot see what a subprocess reads. For a directory that a test has
// opened, the cache records the name, size and modification time of every entry.
func showSourcesToTestCache(goMod string) error {
	args := []string{"list", "-deps", "-f", "{{if and .Module .Module.Main}}{{.Dir}}{{end}}"}
	for _, v := range vendors {
		args = append(args, v.source)
		if v.tool != "" {
			args = append(args, v.toolSource)
		}
	}
	dirs, err := runGo([]string{"CGO_ENABLED=1"}, args...)
	if err != nil {
		return err
	}
	for dir := range strings.SplitSeq(dirs, "\n") {
		if _, err := os.ReadDir(dir); err != nil {
			return err
		}
	}
	_, err = os.Stat(goMod) // it pins the sources in other modules
	return err
}

func (v vendor) build(dir string) error {
	// In a container, ldconfig links the library under its soname.
	soname := "-ldflags=-extldflags=-Wl,-soname," + v.library
	library := filepath.Join(dir, v.library)
	_, err := runGo([]string{"CGO_ENABLED=1"}, "build", "-buildmode=c-shared", "-buildvcs=false", soname, "-o", library, v.source)
	if err != nil || v.tool == "" {
		return err
	}
	tool := filepath.Join(dir, toolDir, v.tool)
	_, err = runGo([]string{"CGO_ENABLED=0"}, "build", "-buildvcs=false", "-ldflags=-s -w", "-o", tool, v.toolSource)
	return err
}

// runGo runs the go command with more environment variables, and returns its output.
func runGo(env []string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.Command("go", args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), &stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(output)), nil
}
