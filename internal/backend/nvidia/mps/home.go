package mps

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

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
	// Clients can write to the pipe directory, and the daemon must not follow a link that one has left there.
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

// mounter is the part of the supervisor's work that needs root.
type mounter interface {
	// mount creates a home, unless it exists.
	mount(h home) error
	// unmount removes a home, if it exists.
	unmount(h home) error
	// enter calls f. The programs that f starts see the home at the paths that f is given.
	enter(h home, f func(paths) error) error
}

// tmpfsMounter makes each home a tmpfs, so that what a client writes there counts as
// that client's memory, and cannot fill the node's disk.
type tmpfsMounter struct{}

func (tmpfsMounter) mount(h home) error {
	if err := os.MkdirAll(string(h), 0o755); err != nil {
		return err
	}
	if mounted, err := mountinfo.Mounted(string(h)); err != nil || mounted {
		return err
	}
	if err := unix.Mount("tmpfs", string(h), "tmpfs", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "mode=0755"); err != nil {
		return fmt.Errorf("mount a tmpfs at %s: %w; run `kerf mps` as root in a privileged container", h, err)
	}
	return nil
}

func (tmpfsMounter) unmount(h home) error {
	err := unix.Unmount(string(h), unix.MNT_DETACH)
	if err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOENT) { // EINVAL: nothing is mounted there
		return fmt.Errorf("unmount %s: %w", h, err)
	}
	return os.RemoveAll(string(h))
}

// enter calls f in a new mount namespace. There the daemon has the same /dev/shm as its clients, and
// a server that runs as a client's user need not pass through the kubelet's directory.
func (tmpfsMounter) enter(h home, f func(paths) error) error {
	inside := paths{pipe: PipeMount, shm: ShmMount, log: "/var/log/nvidia-mps", libraries: "/run/nvidia-mps/lib"}
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // and never unlocked, so that the thread ends with this goroutine
		err := bindInNewNamespace(h.paths(), inside)
		if err == nil {
			err = f(inside)
		}
		result <- err
	}()
	return <-result
}

func bindInNewNamespace(from, to paths) error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("create a mount namespace: %w", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_SLAVE|unix.MS_REC, ""); err != nil {
		return fmt.Errorf("keep mounts from propagating: %w", err)
	}
	for source, target := range map[string]string{from.pipe: to.pipe, from.shm: to.shm, from.log: to.log, from.libraries: to.libraries} {
		if err := os.MkdirAll(target, 0o755); err != nil {
			return err
		}
		if err := unix.Mount(source, target, "", unix.MS_BIND, ""); err != nil {
			return fmt.Errorf("mount %s at %s: %w", source, target, err)
		}
	}
	return nil
}
