package cuda

import (
	"cmp"
	"encoding/json"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/kerf-dra/kerf/test/sim/core"
	"github.com/kerf-dra/kerf/test/sim/nvidia"
)

// Request is the one message that is sent to an MPS control daemon on a connection.
type Request struct {
	// Command is a line for the daemon. If it is empty, the sender asks to become a client.
	Command string
	Client  nvidia.Process
	// SharedMemory identifies the client's /dev/shm.
	SharedMemory FileID
}

// Offer is the daemon's answer to a new client.
type Offer struct {
	// Refusal is 0 if the client is accepted.
	Refusal Error
	Server  nvidia.Process
	// Devices has the UUIDs of the server's devices, by the server's ordinals.
	Devices []string
	// ThreadPercentage is the part of the multiprocessors that each client gets.
	ThreadPercentage float64
	// PinnedLimits has the bytes that each client gets, by UUID.
	PinnedLimits map[string]uint64
}

// FileID is the same for a file in every mount namespace.
type FileID struct{ Device, Inode uint64 }

// SharedMemory identifies this process's /dev/shm. It is zero if there is none.
func SharedMemory() FileID {
	var stat unix.Stat_t
	if unix.Stat("/dev/shm", &stat) != nil {
		return FileID{}
	}
	return FileID{stat.Dev, stat.Ino}
}

// ControlSocket returns where a process looks for the MPS control daemon.
func ControlSocket(machine *core.Machine, env Environment) string {
	return filepath.Join(cmp.Or(env.Get("CUDA_MPS_PIPE_DIRECTORY"), filepath.Join(machine.Root(), "tmp/nvidia-mps")), "control")
}

// StartServer starts an MPS server, which has a context on every device that it sees.
func StartServer(machine *core.Machine, env Environment) (*Process, error) {
	return start(machine, func(p *Process) error {
		p.server = p.ID()
		p.selectDevices(env)
		for _, d := range p.Devices {
			if _, err := d.NewContext(); err != nil {
				return err
			}
		}
		return nil
	})
}

func isServer(c nvidia.Context) bool { return c.Server == c.Process }

// joinMPS makes the process a client, which sees only the server's devices. Without a daemon it does nothing.
func (p *Process) joinMPS(env Environment) (offer Offer, err error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: ControlSocket(p.machine, env)})
	if err != nil {
		return Offer{}, nil
	}
	p.daemon = conn
	request := Request{Client: p.ID(), SharedMemory: SharedMemory()}
	if json.NewEncoder(conn).Encode(request) != nil || json.NewDecoder(conn).Decode(&offer) != nil {
		return offer, ErrMPSConnectionFailed
	}
	if offer.Refusal != 0 {
		return offer, offer.Refusal
	}
	var served []*Device
	for _, uuid := range offer.Devices {
		if d := p.device(uuid); d != nil {
			served = append(served, d)
		}
	}
	p.server, p.Devices = offer.Server, served
	return offer, nil
}

// applyMPSLimits applies the server's limits, and the client's variables, which can only lower them.
func (p *Process) applyMPSLimits(offer Offer, env Environment) {
	percentage := offer.ThreadPercentage
	if own, ok := ParsePercentage(env.Get("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE")); ok {
		percentage = min(percentage, own)
	}
	ownLimits, valid := p.parsePinnedLimits(env.Get("CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"))
	for _, d := range p.Devices {
		if percentage < 100 {
			// Multiprocessors are handed out in pairs.
			d.Multiprocessors = 2 * max(1, int(float64(d.Multiprocessors)*percentage/200))
		}
		// One bad entry costs the client all its limits, even the server's.
		if valid {
			d.pinnedLimit = min(cmp.Or(offer.PinnedLimits[d.UUID], nvidia.NoLimit), cmp.Or(ownLimits[d], nvidia.NoLimit))
		}
	}
}

// parsePinnedLimits reads a list like "0=1G,GPU-...=512M".
func (p *Process) parsePinnedLimits(list string) (limits map[*Device]uint64, valid bool) {
	limits = map[*Device]uint64{}
	for entry := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		name, size, _ := strings.Cut(entry, "=")
		d := p.device(name)
		if limits[d], valid = ParseSize(size); d == nil || !valid {
			return nil, false
		}
	}
	return limits, true
}

var sizePattern = regexp.MustCompile(`^(\d{1,9})([MG])B?$`)

// ParseSize reads an amount of memory as MPS does, like "512M" or "2G". The units are binary.
func ParseSize(text string) (bytes uint64, ok bool) {
	match := sizePattern.FindStringSubmatch(text)
	if match == nil {
		return 0, false
	}
	bytes, _ = strconv.ParseUint(match[1], 10, 64) // The pattern has checked the digits.
	if match[2] == "G" {
		bytes *= 1024
	}
	return bytes * nvidia.MiB, true
}

// ParsePercentage reads a number above 0 and up to 100.
func ParsePercentage(text string) (percentage float64, ok bool) {
	percentage, err := strconv.ParseFloat(text, 64)
	return percentage, err == nil && percentage > 0 && percentage <= 100
}

// maxClients returns how many contexts a server takes. A MIG device takes its share of them.
func maxClients(d nvidia.Device, driver nvidia.Driver) int {
	perGPU := 48
	if driver.CUDA > 13000 {
		perGPU = 60
	}
	return perGPU * d.Multiprocessors / d.GPU.Whole().Multiprocessors
}

// admitClient says why the server takes no further context on the device.
func (d *Device) admitClient(u *nvidia.Usage) error {
	clients := slices.DeleteFunc(slices.Clone(u.Contexts), func(c nvidia.Context) bool { return c.Server != d.process.server || isServer(c) })
	switch {
	case slices.ContainsFunc(clients, func(c nvidia.Context) bool { return Error(c.Failure) == ErrIllegalAddress }):
		return ErrMPSServerNotReady
	case len(clients) >= d.maxClients:
		return ErrMPSMaxClients
	}
	return nil
}
