package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
)

// The entries of a lab's directory.
const (
	stateFile   = "lab.json"
	configDir   = "config"
	hardwareDir = "hardware"
	logDir      = "logs"
)

// state is what a later process needs to use a node of a lab or clear it away.
type state struct {
	Options
	// Index counts the nodes from 0. Options.Dir and Options.Hardware are this node's.
	Index int `json:"index,omitempty"`
	// OwnsDir says that Up created the directory, so Down removes it.
	OwnsDir bool `json:"ownsDir"`
	// Programs is the directory of the cluster's programs.
	Programs string   `json:"programs"`
	Init     process  `json:"init"`
	Cgroups  []cgroup `json:"cgroups"`
}

func readState(dir string) (state, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return state{}, err
	}
	path := filepath.Join(dir, stateFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return state{}, fmt.Errorf("%w in %s", ErrNotUp, dir)
	}
	if err != nil {
		return state{}, err
	}
	var s state
	if err := json.Unmarshal(data, &s); err != nil {
		return state{}, fmt.Errorf("%s is not a lab's state: %w", path, err)
	}
	if s.Programs == "" {
		return state{}, fmt.Errorf("%s is not a lab's state", path)
	}
	// Never act on a directory other than the one that was asked for.
	s.Dir = dir
	return s, nil
}

func (s *state) save() error {
	data, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	return renameio.WriteFile(s.path(stateFile), data, 0o600, renameio.WithTempDir(s.Dir))
}

func (s *state) path(elem ...string) string {
	return filepath.Join(s.Dir, filepath.Join(elem...))
}

func (s *state) program(p Program) string { return filepath.Join(s.Programs, string(p)) }

func (s *state) hasHardware() bool { return !s.ControlPlaneOnly || s.Hardware != noHardware }

// withLock runs fn while holding an exclusive lock on an existing directory.
// It calls waiting first if another process has the lock.
func withLock(ctx context.Context, dir string, waiting func(), fn func() error) error {
	lock := flock.New(dir, flock.SetFlag(os.O_RDONLY))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		waiting()
		_, err = lock.TryLockContext(ctx, 100*time.Millisecond)
	}
	if err != nil {
		return fmt.Errorf("lock %s: %w", dir, err)
	}
	return errors.Join(fn(), lock.Unlock())
}
