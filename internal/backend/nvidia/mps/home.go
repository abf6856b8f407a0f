package mps

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/kerf-dra/kerf/internal/util/durable"
)

// home is the directory of one daemon. It lasts as long as any card asks for the daemon, and not only
// while the daemon runs, because the clients' containers have parts of it mounted.
type home string

// paths are the parts of a home.
type paths struct{ pipe, shm, log, libraries string }

func (h home) paths() paths {
	in := func(name string) string { return filepath.Join(string(h), name) }
	return paths{pipe: in("pipe"), shm: in("shm"), log: in("log"), libraries: in("lib")}
}

// prepare makes the home ready for a daemon to start in.
func (h home) prepare(libraryDir string) error {
	p := h.paths()
	for _, dir := range []string{p.pipe, p.shm, p.log, p.libraries} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	// The pipe directory has the last daemon's sockets, and whatever clients have left there.
	if err := errors.Join(os.Chmod(p.shm, 0o777|fs.ModeSticky), emptyDir(p.pipe), emptyDir(p.libraries)); err != nil {
		return err
	}
	return linkDriverLibraries(libraryDir, p.libraries)
}

func emptyDir(dir string) error {
	names, err := durable.Names(dir)
	for _, name := range names {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, name)))
	}
	return err
}

// linkDriverLibraries links to NVIDIA's libraries alone. Their directory may also
// have the host's C library, which does not work with the loader of Kerf's image.
func linkDriverLibraries(from, to string) error {
	names, err := durable.Names(from)
	for _, name := range names {
		if strings.HasPrefix(name, "libcuda") || strings.HasPrefix(name, "libnvidia-") {
			err = errors.Join(err, os.Symlink(filepath.Join(from, name), filepath.Join(to, name)))
		}
	}
	return err
}
