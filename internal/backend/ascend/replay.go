package ascend

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/kerf-dra/kerf/internal/device"
)

// libdcmi lists each vNPU that it makes in the /etc/vnpu.cfg of its caller, and
// at boot the host makes those in its own file again. In a container libdcmi
// writes the container's file, so the host never learns of Kerf's vNPUs, and
// Kerf makes them again from its journal.
const (
	replayFile     = "/etc/vnpu.cfg"
	replayLockDir  = "/run/vnpu_cfg_lock"
	replayLockFile = replayLockDir + "/vnpu_cfg_lock_flag"
)

// cancelReplay takes a vNPU out of the host's file, so that the next boot does
// not bring the vNPU back with no owner. The host's file lists a vNPU of Kerf's
// if an earlier Kerf, which had that file mounted, made the vNPU.
func cancelReplay(host device.Host, physical, id int) error {
	unlock, err := excludeLibrary(host)
	if err != nil {
		return err
	}
	defer unlock()

	path := host.DriverPath(replayFile)
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	// Kerf's other workers share the library's lock with this one.
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX); err != nil {
		return fmt.Errorf("lock %s: %w", path, err)
	}
	text, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	var kept strings.Builder
	entry := fmt.Sprintf("%d:%d:", physical, id)
	for line := range strings.Lines(string(text)) {
		if !strings.HasPrefix(line, entry) {
			kept.WriteString(line)
		}
	}
	if kept.Len() == len(text) {
		return nil
	}
	return shorten(path, kept.String())
}

// excludeLibrary keeps libdcmi on the host from changing the file. A read lock
// is enough for that, and needs no writable mount of the host's /run.
func excludeLibrary(host device.Host) (unlock func(), err error) {
	file, err := os.Open(host.DriverPath(replayLockFile))
	if errors.Is(err, fs.ErrNotExist) { // nothing on the host has made a vNPU since boot
		return func() {}, nil
	} else if err != nil {
		return nil, err
	}
	unlock = func() { _ = file.Close() } // nothing was written
	if err := unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLKW, &unix.Flock_t{Type: unix.F_RDLCK}); err != nil {
		unlock()
		return nil, fmt.Errorf("lock %s: %w", file.Name(), err)
	}
	return unlock, nil
}

// shorten overwrites a file in place, which works on a full disk and keeps other
// programs' bind mounts of the file valid. A crash before the truncation leaves
// text after the file's end marker, where the boot script does not look.
func shorten(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if _, err := file.WriteString(text); err != nil {
		return errors.Join(err, file.Close())
	}
	return errors.Join(file.Truncate(int64(len(text))), file.Sync(), file.Close())
}
