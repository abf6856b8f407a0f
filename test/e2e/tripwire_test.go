package e2e

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A tripwire stops a process at the nth step of its durable writes, with no
// help from the process: a seccomp filter makes it ask before each.
type tripwire struct {
	listener int
	// left counts down the steps. The one that reaches 0 is never let through.
	left    atomic.Int64
	tripped atomic.Bool
}

// The journal is written in place and synced. Other files are synced, renamed
// and unlinked.
var writeSteps = []uint32{unix.SYS_PWRITE64, unix.SYS_FTRUNCATE, unix.SYS_FDATASYNC, unix.SYS_FSYNC, unix.SYS_RENAMEAT, unix.SYS_UNLINKAT}

// The kernel's seccomp_notif and seccomp_notif_resp.
type (
	notification struct {
		id          uint64
		thread, _   uint32
		syscallData [64]byte
	}
	verdict struct {
		id, _    uint64
		_, flags uint32
	}
)

// layTripwire covers what the calling thread starts from now on. The thread
// must not be used for anything else.
func layTripwire() (*tripwire, error) {
	filter := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}} // the call's number
	for i, call := range writeSteps {
		filter = append(filter, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: call, Jt: uint8(len(writeSteps) - i)})
	}
	filter = append(filter,
		unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
		unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF})
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER,
		uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return nil, fmt.Errorf("install a seccomp filter: %w", errno)
	}
	return &tripwire{listener: int(fd)}, nil
}

// watch answers until the process and its children have gone. Their steps do
// not count, since they are the simulator's.
func (w *tripwire) watch(pid int) {
	defer unix.Close(w.listener)
	for {
		ready := []unix.PollFd{{Fd: int32(w.listener), Events: unix.POLLIN}}
		if _, err := unix.Poll(ready, -1); errors.Is(err, unix.EINTR) {
			continue
		} else if ready[0].Revents&unix.POLLIN == 0 {
			return
		}
		var asked notification
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(w.listener), unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&asked)))
		if errno != 0 {
			continue // a signal has withdrawn the question
		}
		if _, err := os.Stat(fmt.Sprintf("/proc/%d/task/%d", pid, asked.thread)); err == nil && (w.tripped.Load() || w.left.Add(-1) == 0) {
			w.tripped.Store(true)
			continue
		}
		answer := verdict{id: asked.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
		_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(w.listener), unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&answer))) // likewise
	}
}
