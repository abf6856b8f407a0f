package mps

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/kerf-dra/kerf/test/sim/cuda"
	"github.com/kerf-dra/kerf/test/sim/nvidia"
)

// ErrNoDaemon says that nothing listens in the pipe directory.
var ErrNoDaemon = errors.New("cannot find the MPS control daemon")

type reply struct{ Output, Error string }

// Send gives the daemon at a socket one command, and returns the daemon's output.
func Send(socket, command string) (output string, err error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrNoDaemon, err)
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	if err := json.NewEncoder(conn).Encode(cuda.Request{Command: command}); err != nil {
		return "", err
	}
	var r reply
	if err := json.NewDecoder(conn).Decode(&r); err != nil {
		return "", err
	}
	if r.Error != "" {
		return "", errors.New(r.Error)
	}
	return r.Output, nil
}

// commands run while the daemon's mu is held.
var commands = map[string]struct {
	arguments int
	run       func(d *Daemon, args []string) (string, error)
}{
	"get_default_active_thread_percentage": {0, (*Daemon).getThreadPercentage},
	"set_default_active_thread_percentage": {1, (*Daemon).setThreadPercentage},
	"get_default_device_pinned_mem_limit":  {1, (*Daemon).getPinnedLimit},
	"set_default_device_pinned_mem_limit":  {2, (*Daemon).setPinnedLimit},
	"get_server_list":                      {0, (*Daemon).listServers},
	"get_client_list":                      {1, (*Daemon).listClients},
	"terminate_client":                     {2, (*Daemon).terminateClient},
	"shutdown_server":                      {1, (*Daemon).shutDownServer},
	"quit":                                 {0, (*Daemon).quit},
}

func (d *Daemon) answer(line string, peer *unix.Ucred) reply {
	name, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
	args := strings.Fields(rest)
	command, known := commands[name]
	switch {
	case peer.Uid != 0 && peer.Uid != d.uid:
		return reply{Error: "only root and the daemon's own user can give it commands"}
	case !known:
		return reply{Error: fmt.Sprintf("%q is not simulated: choose from %v", name, slices.Sorted(maps.Keys(commands)))}
	case len(args) != command.arguments:
		return reply{Error: fmt.Sprintf("%s takes %d arguments", name, command.arguments)}
	}
	d.Log.Print(line)
	d.mu.Lock()
	defer d.mu.Unlock()
	output, err := command.run(d, args)
	if err != nil {
		return reply{Error: err.Error()}
	}
	return reply{Output: output}
}

func (d *Daemon) getThreadPercentage([]string) (string, error) {
	return fmt.Sprintf("%.1f\n", d.threadPercentage), nil
}

func (d *Daemon) setThreadPercentage(args []string) (string, error) {
	percentage, ok := cuda.ParsePercentage(args[0])
	if !ok {
		return "", fmt.Errorf("%q is not a percentage", args[0])
	}
	d.threadPercentage = percentage
	return d.getThreadPercentage(nil)
}

func (d *Daemon) getPinnedLimit(args []string) (string, error) {
	ordinal, err := strconv.Atoi(args[0])
	return fmt.Sprintf("%dM\n", d.pinnedLimits[ordinal]/nvidia.MiB), err
}

// setPinnedLimit accepts any device. The limit has no effect unless that is an ordinal of the next server.
func (d *Daemon) setPinnedLimit(args []string) (string, error) {
	bytes, ok := cuda.ParseSize(args[1])
	if !ok {
		return "", fmt.Errorf("%q is not an amount like 512M or 2G", args[1])
	}
	if ordinal, err := strconv.Atoi(args[0]); err == nil {
		d.pinnedLimits[ordinal] = bytes
	}
	return "", nil
}

func (d *Daemon) listServers([]string) (string, error) {
	if d.server == nil {
		return "", nil
	}
	return fmt.Sprintln(d.server.ID().PID()), nil
}

func (d *Daemon) findServer(pid string) (*server, error) {
	if d.server == nil || pid != strconv.Itoa(d.server.ID().PID()) {
		return nil, fmt.Errorf("no server has the process id %s", pid)
	}
	return d.server, nil
}

func (d *Daemon) listClients(args []string) (list string, err error) {
	s, err := d.findServer(args[0])
	if err != nil {
		return "", err
	}
	for _, pid := range slices.Sorted(maps.Values(s.clients)) {
		list += fmt.Sprintln(pid)
	}
	return list, nil
}

func (d *Daemon) terminateClient(args []string) (string, error) {
	s, err := d.findServer(args[0])
	if err != nil {
		return "", err
	}
	for client, pid := range s.clients {
		if args[1] == strconv.Itoa(int(pid)) {
			return "0\n", s.TerminateClient(client)
		}
	}
	return "", fmt.Errorf("no client has the process id %s", args[1])
}

func (d *Daemon) shutDownServer(args []string) (string, error) {
	chosen, err := d.findServer(args[0])
	d.stopServerIf(func(s *server) bool { return s == chosen })
	return "", err
}

// quit refuses new clients, and waits for the present ones to end.
func (d *Daemon) quit([]string) (string, error) {
	d.quitting = true
	d.stopServerIf(func(*server) bool { return true })
	return "", errors.Join(d.listener.Close(), d.lock.Close())
}
