package mps

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/kerf-dra/kerf/internal/util/durable"
)

// inert are the flags of a mount that clients can write to.
const inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC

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
	if err := unix.Mount("tmpfs", string(h), "tmpfs", inert, "mode=0755"); err != nil {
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

// RemoveHomes removes the directories of all daemons, for an uninstall. They are still
// mounted if the supervisor was gone when their last clients ended.
func (d Dir) RemoveHomes() error {
	ids, err := durable.Names(d.daemons())
	for _, id := range ids {
		err = errors.Join(err, tmpfsMounter{}.unmount(d.home(id)))
	}
	return err
}

// enter calls f in a new mount namespace. There the daemon has the same /dev/shm as its clients, and
// a server that runs as a client's user need not pass through the kubelet's directory.
func (tmpfsMounter) enter(h home, f func(paths) error) error {
	inside := paths{pipe: PipeMount, shm: ShmMount, log: "/var/log/nvidia-mps", libraries: "/run/nvidia-mps/lib"}
	return inNewMountNamespace(func() error {
		if err := bind(h.paths(), inside); err != nil {
			return err
		}
		return f(inside)
	})
}

// bind mounts the parts of a home at other paths.
func bind(from, to paths) error {
	for source, target := range map[string]string{from.pipe: to.pipe, from.shm: to.shm, from.log: to.log, from.libraries: to.libraries} {
		if err := os.MkdirAll(target, 0o755); err != nil {
			return err
		}
		if err := unix.Mount(source, target, "", unix.MS_BIND, ""); err != nil {
			return fmt.Errorf("mount %s at %s: %w", source, target, err)
		}
	}
	// NVIDIA's programs open files here as root, while a client can replace any of them with a link, as to the host's disk.
	for _, target := range []string{to.pipe, to.shm} {
		if err := unix.Mount("", target, "", unix.MS_BIND|unix.MS_REMOUNT|inert|unix.MS_NOSYMFOLLOW, ""); err != nil {
			return fmt.Errorf("keep the links in %s from being followed: %w", target, err)
		}
	}
	return nil
}

// inNewMountNamespace calls f where its mounts are seen only by f and the programs that f starts.
func inNewMountNamespace(f func() error) error {
	return onDisposableThread(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
			return fmt.Errorf("create a mount namespace: %w", err)
		}
		if err := unix.Mount("", "/", "", unix.MS_SLAVE|unix.MS_REC, ""); err != nil {
			return fmt.Errorf("keep mounts from propagating: %w", err)
		}
		return f()
	})
}

// onDisposableThread calls f on a thread that ends afterwards.
func onDisposableThread(f func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // a thread that stays locked ends with its goroutine
		if unix.Gettid() != os.Getpid() {
			result <- f()
			return
		}
		// The main thread never ends, so it would keep a tmpfs in memory. While it is locked, the next goroutine gets another.
		defer runtime.UnlockOSThread()
		result <- onDisposableThread(f)
	}()
	return <-result
}
