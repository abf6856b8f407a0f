package lab

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const killTimeout = time.Minute

// A process is identified so that neither a reused id nor a reboot can make
// it mean another one.
type process struct {
	PID       int    `json:"pid"`
	StartTime string `json:"startTime"`
	BootID    string `json:"bootID"`
}

// findProcess identifies the live process with the given id.
func findProcess(pid int) (process, error) {
	p := process{PID: pid}
	fields, err := p.stat()
	if err != nil {
		return process{}, err
	}
	if fields[stateField] == "Z" {
		return process{}, fmt.Errorf("process %d: %w", pid, os.ErrProcessDone)
	}
	bootID, err := os.ReadFile(bootIDPath)
	if err != nil {
		return process{}, err
	}
	p.StartTime, p.BootID = fields[startTimeField], strings.TrimSpace(string(bootID))
	return p, nil
}

// Fields of a process's stat, counted from the end of its name, which may hold spaces.
const stateField, parentField, startTimeField = 0, 1, 19

func (p process) stat() ([]string, error) {
	stat, err := os.ReadFile(p.procPath("stat"))
	if err != nil {
		return nil, err
	}
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= startTimeField {
		return nil, fmt.Errorf("process %d: %w", p.PID, os.ErrProcessDone)
	}
	return fields, nil
}

// parentOf returns 0 for a process whose parent is outside the PID namespace.
func parentOf(pid int) (int, error) {
	fields, err := process{PID: pid}.stat()
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(fields[parentField])
}

func (p process) procPath(elem string) string {
	return filepath.Join("/proc", strconv.Itoa(p.PID), elem)
}

func (p process) alive() bool {
	now, err := findProcess(p.PID)
	return err == nil && now == p
}

// kill ends the process and waits for it. The first process of a PID
// namespace is gone only when all the others are.
func (p process) kill() error {
	if p.PID == 0 {
		return nil
	}
	fd, err := unix.PidfdOpen(p.PID, 0)
	// Checked after opening, so the descriptor cannot refer to a successor.
	if !p.alive() {
		if err == nil {
			return unix.Close(fd)
		}
		return nil
	}
	if err != nil {
		return fmt.Errorf("open process %d: %w", p.PID, err)
	}
	return errors.Join(killAndWait(fd), unix.Close(fd))
}

func killAndWait(pidfd int) error {
	if err := unix.PidfdSendSignal(pidfd, unix.SIGKILL, nil, 0); err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("kill the lab: %w", err)
	}
	for {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, int(killTimeout.Milliseconds()))
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return fmt.Errorf("wait for the lab to end: %w", err)
		case ready == 0:
			return fmt.Errorf("the lab still runs %v after SIGKILL", killTimeout)
		default:
			return nil
		}
	}
}
