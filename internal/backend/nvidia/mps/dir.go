// Package mps runs the control daemons of NVIDIA's Multi-Process Service.
//
// The daemons must outlive the node driver, so a [Supervisor] runs them in a pod of its own. The
// driver writes down in a [Dir] which daemons each card needs, and the supervisor makes that so.
// The driver asks over a socket when it must know the outcome.
//
// An upgrade leaves the supervisor running, so the files and the socket's messages must stay
// readable for the supervisors of earlier releases.
package mps

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/kerf-dra/kerf/internal/util/durable"
)

// Where a daemon and its clients see the directories that they share.
const (
	PipeMount = "/tmp/nvidia-mps"
	ShmMount  = "/dev/shm"
)

// Dir is the directory that the driver and the supervisor share. Its path is the same on the host.
type Dir string

// DirIn returns the Dir in the driver's plugin directory. The name mps belongs to NVIDIA's
// DRA driver, whose daemons go on when Kerf takes over a node.
func DirIn(pluginDir string) Dir { return Dir(filepath.Join(pluginDir, "kerf-mps")) }

func (d Dir) socket() string              { return filepath.Join(string(d), "socket") }
func (d Dir) cards() string               { return filepath.Join(string(d), "cards") }
func (d Dir) cardFile(card string) string { return filepath.Join(d.cards(), card+".json") }
func (d Dir) daemons() string             { return filepath.Join(string(d), "daemons") }
func (d Dir) home(id string) home         { return home(filepath.Join(d.daemons(), id)) }

// PipeDir returns the directory that a daemon's clients need at PipeMount.
func (d Dir) PipeDir(id string) string { return d.home(id).paths().pipe }

// ShmDir returns the directory that a daemon's clients need at ShmMount.
func (d Dir) ShmDir(id string) string { return d.home(id).paths().shm }

// Request is one card's part of a daemon. A daemon runs while each of its devices is in a request.
type Request struct {
	Daemon Daemon `json:"daemon"`
	// UUIDs has those of the daemon's devices that are on the card, by name.
	UUIDs map[string]string `json:"uuids"`
	// ExclusiveProcess says that the driver keeps the card in that compute mode for the daemon.
	ExclusiveProcess bool `json:"exclusiveProcess,omitempty"`
}

// Requests are the requests of one card, by the id of their daemon.
type Requests map[string]Request

// Read returns a card's requests.
func (d Dir) Read(card string) (Requests, error) {
	data, err := os.ReadFile(d.cardFile(card))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var requests Requests
	if err := json.Unmarshal(data, &requests); err != nil {
		return nil, fmt.Errorf("read %s: %w", d.cardFile(card), err)
	}
	return requests, nil
}

// Write replaces a card's requests.
func (d Dir) Write(card string, requests Requests) error {
	if len(requests) == 0 {
		return durable.Remove(d.cardFile(card))
	}
	data, err := json.Marshal(requests)
	if err != nil {
		return err
	}
	return durable.WriteFile(d.cardFile(card), data, 0o644)
}

// readAll returns the requests of all cards, by the id of their daemon. With an error, it
// returns those that it could read.
func (d Dir) readAll() (map[string][]Request, error) {
	all := map[string][]Request{}
	names, errs := durable.Names(d.cards())
	for _, name := range names {
		card, isCardFile := strings.CutSuffix(name, ".json")
		if !isCardFile {
			continue
		}
		requests, err := d.Read(card)
		errs = errors.Join(errs, err)
		for id, request := range requests {
			all[id] = append(all[id], request)
		}
	}
	return all, errs
}
