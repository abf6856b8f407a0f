// Package mps simulates the control daemon of CUDA's Multi-Process Service, in
// its second version. The daemon's server is no process of its own, and ends
// with the daemon. Package cuda has the clients, and the limits that they meet.
package mps

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"log"
	"net"
	"os"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"

	"github.com/kerf-dra/kerf/test/sim/core"
	"github.com/kerf-dra/kerf/test/sim/cuda"
	"github.com/kerf-dra/kerf/test/sim/nvidia"
)

// Options say how a daemon is run.
type Options struct {
	Machine *core.Machine
	Env     cuda.Environment
	// MultiUser lets one server take the clients of all users.
	MultiUser bool
	Log       *log.Logger
}

// Daemon is a control daemon.
type Daemon struct {
	Options
	uid      uint32
	lock     *flock.Flock
	listener *net.UnixListener

	mu sync.Mutex
	// left is signalled when a client leaves.
	left     *sync.Cond
	quitting bool
	// threadPercentage and pinnedLimits, which is by ordinal, are for the next server.
	threadPercentage float64
	pinnedLimits     map[int]uint64
	server           *server
}

type server struct {
	*cuda.Process
	uid   uint32
	offer cuda.Offer
	// clients has each client's process id in the daemon's namespace.
	clients map[nvidia.Process]int32
}

// Listen starts a daemon in the pipe directory, where a killed one may have left its files.
func Listen(opts Options) (*Daemon, error) {
	d := &Daemon{Options: opts, uid: uint32(os.Geteuid()), threadPercentage: 100, pinnedLimits: map[int]uint64{}}
	d.left = sync.NewCond(&d.mu)
	if d.MultiUser && d.uid != 0 {
		return nil, errors.New("only root can run a server for several users")
	}
	socket := cuda.ControlSocket(d.Machine, d.Env)
	if err := os.MkdirAll(filepath.Dir(socket), 0o755); err != nil {
		return nil, err
	}
	d.lock = flock.New(socket + "_lock")
	if sole, err := d.lock.TryLock(); !sole {
		return nil, errors.Join(errors.New("an instance of this daemon is already running"), err)
	}
	if err := d.listen(socket); err != nil {
		return nil, errors.Join(err, d.lock.Close())
	}
	return d, nil
}

func (d *Daemon) listen(socket string) (err error) {
	if err := os.Remove(socket); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if d.listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: socket}); err != nil {
		return err
	}
	return os.Chmod(socket, 0o666)
}

// Serve returns once the daemon has quit.
func (d *Daemon) Serve() error {
	var connections sync.WaitGroup
	for {
		conn, err := d.listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			connections.Wait()
			return nil
		} else if err != nil {
			return err
		}
		connections.Go(func() {
			if err := errors.Join(d.serve(conn), conn.Close()); err != nil {
				d.Log.Print(err)
			}
		})
	}
}

func (d *Daemon) serve(conn *net.UnixConn) error {
	peer, err := peerOf(conn)
	if err != nil {
		return err
	}
	var request cuda.Request
	if err := json.NewDecoder(conn).Decode(&request); err != nil {
		return err
	}
	if request.Command != "" {
		return json.NewEncoder(conn).Encode(d.answer(request.Command, peer))
	}
	offer := d.admit(request, peer)
	defer d.dismiss(request.Client)
	if err := json.NewEncoder(conn).Encode(offer); err != nil {
		return err
	}
	// The client keeps the connection open for as long as it lives.
	_, err = io.Copy(io.Discard, conn)
	return err
}

func peerOf(conn *net.UnixConn) (peer *unix.Ucred, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	controlErr := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	return peer, errors.Join(err, controlErr)
}

// admit gives a client a server. It waits while the server has clients of another user.
func (d *Daemon) admit(request cuda.Request, peer *unix.Ucred) cuda.Offer {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.uid != 0 && peer.Uid != d.uid {
		return cuda.Offer{Refusal: cuda.ErrNotPermitted}
	}
	if request.SharedMemory != cuda.SharedMemory() {
		d.Log.Printf("client %d has another /dev/shm than the daemon", peer.Pid)
		return cuda.Offer{Refusal: cuda.ErrMPSConnectionFailed}
	}
	if !d.MultiUser {
		d.stopServerIf(func(s *server) bool { return s.uid != peer.Uid })
	}
	if d.quitting {
		return cuda.Offer{Refusal: cuda.ErrMPSServerNotReady}
	}
	if d.server == nil {
		if err := d.startServer(peer.Uid); err != nil {
			d.Log.Print("the server did not start: ", err)
			return cuda.Offer{Refusal: cuda.ErrMPSConnectionFailed}
		}
	}
	d.server.clients[request.Client] = peer.Pid
	return d.server.offer
}

func (d *Daemon) dismiss(client nvidia.Process) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.server != nil {
		delete(d.server.clients, client)
	}
	d.left.Broadcast()
}

func (d *Daemon) startServer(uid uint32) error {
	process, err := cuda.StartServer(d.Machine, d.Env)
	if err != nil {
		return err
	}
	offer := cuda.Offer{Server: process.ID(), ThreadPercentage: d.threadPercentage, PinnedLimits: map[string]uint64{}}
	for ordinal, device := range process.Devices {
		offer.Devices = append(offer.Devices, device.UUID)
		offer.PinnedLimits[device.UUID] = d.pinnedLimits[ordinal]
	}
	d.server = &server{Process: process, uid: uid, offer: offer, clients: map[nvidia.Process]int32{}}
	d.Log.Printf("server %d has started for user %d", process.ID().PID(), uid)
	return nil
}

// stopServerIf ends an unwanted server as soon as it has no clients. The caller holds mu.
func (d *Daemon) stopServerIf(unwanted func(*server) bool) {
	for d.server != nil && unwanted(d.server) {
		if len(d.server.clients) > 0 {
			d.left.Wait()
			continue
		}
		if err := d.server.Exit(); err != nil {
			d.Log.Print(err)
		}
		d.server = nil
	}
}
