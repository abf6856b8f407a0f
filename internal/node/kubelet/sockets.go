package kubelet

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/kerf-dra/kerf/internal/util/durable"
)

const (
	// instancePrefix is in the name of every socket of Kerf's. By it, one Kerf tells
	// another from a rival.
	instancePrefix = "kerf-"
	// maxAnswer is above gRPC's default, which a node with many devices exceeds.
	maxAnswer = 64 << 20
)

// NewInstanceID returns an ID for the names of one process's sockets.
func NewInstanceID() string { return instancePrefix + strings.ToLower(rand.Text()[:6]) }

func isKerfs(socket string) bool { return strings.Contains(filepath.Base(socket), instancePrefix) }

// Sockets returns the paths of the sockets in dir whose names contain part. A
// directory that cannot be read has none.
func Sockets(dir, part string) (paths []string) {
	names, _ := durable.Names(dir)
	for _, name := range names {
		if strings.Contains(name, part) && filepath.Ext(name) == ".sock" {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths
}

// RemoveStaleSockets removes the sockets that killed Kerf processes have left in dir.
// It ignores errors: a socket that stays only adds to the kubelet's log.
func RemoveStaleSockets(dir string) {
	for _, socket := range Sockets(dir, instancePrefix) {
		if listening(socket) {
			continue
		}
		// A process that is starting also refuses connections, between bind and listen.
		time.Sleep(10 * time.Millisecond)
		if !listening(socket) {
			_ = os.Remove(socket)
		}
	}
}

// listening reports false only if the socket is missing or refuses connections.
func listening(socket string) bool {
	conn, err := net.DialTimeout("unix", socket, time.Second)
	if err == nil {
		_ = conn.Close()
	}
	return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ECONNREFUSED)
}

// Dial returns a client for a local socket, which connects at its first call.
func Dial(socket string) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///localhost",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxAnswer)),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		}))
}
