package sim

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/gofrs/flock"

	"github.com/kerf-dra/kerf/test/sim/nvidia"
)

// An artifact is a file that is built from the simulator's sources.
type artifact struct {
	// file is its path below the directory of the libraries, and source its directory below test/sim.
	file, source string
	build        func(output, sourceDir string) error
}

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
	sources := filepath.Join(filepath.Dir(goMod), "test", "sim")
	if err := showSourcesToTestCache(goMod, sources); err != nil {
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
		builds.Go(func() { errs[i] = v.build(dir, sources) })
	}
	builds.Wait()
	return dir, errors.Join(errors.Join(errs...), lock.Unlock())
})

// showSourcesToTestCache looks at all that the libraries are built from, since the
// test cache cannot see what a subprocess reads. For a directory that a test has
// opened, the cache records the name, size and modification time of every entry.
func showSourcesToTestCache(goMod, sources string) error {
	err := filepath.WalkDir(sources, func(_ string, _ fs.DirEntry, err error) error { return err })
	if err != nil {
		return err
	}
	_, err = os.Stat(goMod) // it pins the sources in other modules
	return err
}

func (v vendor) build(dir, sources string) error {
	for _, a := range v.artifacts {
		if err := a.build(filepath.Join(dir, a.file), filepath.Join(sources, a.source)); err != nil {
			return err
		}
	}
	return nil
}

func buildLibrary(output, sourceDir string) error {
	// In a container, ldconfig links the library under its soname.
	soname := "-ldflags=-w -extldflags=-Wl,-soname," + filepath.Base(output)
	_, err := runGo([]string{"CGO_ENABLED=1"}, "build", "-buildmode=c-shared", "-buildvcs=false", soname, "-o", output, sourceDir)
	return err
}

func buildProgram(output, sourceDir string) error {
	_, err := runGo([]string{"CGO_ENABLED=0"}, "build", "-buildvcs=false", "-ldflags=-s -w", "-o", output, sourceDir)
	return err
}

// buildCUDAPreload builds a library in C that needs the libcuda beside it. Other
// processes may be reading the last build, so the new one replaces that at once.
func buildCUDAPreload(output, sourceDir string) error {
	cuda := filepath.Join(filepath.Dir(output), nvidia.CUDALibrary)
	cmd := exec.Command("gcc", "-shared", "-fPIC", "-o", output+".new", filepath.Join(sourceDir, "vgpu.c"), cuda, "-ldl", "-lpthread")
	if messages, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, messages)
	}
	return os.Rename(output+".new", output)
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
