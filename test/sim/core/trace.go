package core

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Trace starts a new call log, or stops adding to the current one.
func (m *Machine) Trace(on bool) error {
	return m.control.Update(func(c *control) error {
		c.Tracing = on
		if !on {
			return nil
		}
		return os.WriteFile(m.tracePath(), nil, 0o644)
	})
}

// Calls returns the logged calls in the order in which they began.
func (m *Machine) Calls() ([]Call, error) {
	log, err := os.ReadFile(m.tracePath())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	calls := []Call{}
	for line := range strings.Lines(string(log)) {
		// A line without its end is still being written.
		if line, whole := strings.CutSuffix(line, "\n"); whole {
			name, chip, _ := strings.Cut(line, " ")
			calls = append(calls, Call{Chip: chip, Name: name})
		}
	}
	return calls, nil
}

func (m *Machine) record(call Call) error {
	log, err := os.OpenFile(m.tracePath(), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = log.WriteString(call.Name + " " + call.Chip + "\n")
	return errors.Join(err, log.Close())
}

func (m *Machine) tracePath() string {
	return filepath.Join(m.root, StateDir, "calls.log")
}
