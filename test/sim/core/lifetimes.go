package core

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// Lifetime is when one partition existed.
type Lifetime struct {
	Chip    string    `json:"chip"`
	Profile string    `json:"profile"`
	Serial  uint64    `json:"serial"`
	Created time.Time `json:"created"`
	// Destroyed is when the partition was removed, by a call or by a reset.
	Destroyed time.Time `json:"destroyed"`
}

// RecordLifetime adds a partition that has just been destroyed to the node's record.
func (m *Machine) RecordLifetime(lifetime Lifetime) error {
	log, err := os.OpenFile(m.lifetimesPath(), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(log).Encode(lifetime), log.Close())
}

// Lifetimes returns the partitions that have been destroyed, in that order.
func (m *Machine) Lifetimes() (lifetimes []Lifetime, err error) {
	log, err := os.ReadFile(m.lifetimesPath())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for line := range strings.Lines(string(log)) {
		if !strings.HasSuffix(line, "\n") {
			break // still being written
		}
		var lifetime Lifetime
		if err := json.Unmarshal([]byte(line), &lifetime); err != nil {
			return nil, err
		}
		lifetimes = append(lifetimes, lifetime)
	}
	return lifetimes, nil
}

func (m *Machine) lifetimesPath() string { return filepath.Join(m.root, StateDir, "lifetimes.log") }
