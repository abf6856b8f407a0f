package kubelet

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
)

// listen makes a socket that accepts connections and never answers.
func listen(t *testing.T, path string) *net.UnixListener {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	require.NoError(t, err)
	listener.SetUnlinkOnClose(false)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func TestSilentRivalCounts(t *testing.T) {
	t.Chdir(t.TempDir()) // a socket's path must be short
	rival := listen(t, filepath.Join(RegistryDir("."), "gpu.nvidia.com-reg.sock"))
	require.ErrorContains(t, CheckNoRival(t.Context(), ".", "gpu.nvidia.com"), "does not answer")
	require.NoError(t, rival.Close())
	require.NoError(t, CheckNoRival(t.Context(), ".", "gpu.nvidia.com"), "its process has ended")
}

func TestSilentKubeletIsRunning(t *testing.T) {
	t.Chdir(t.TempDir())
	require.False(t, Running("."))
	kubelet := listen(t, usageSocket("."))
	require.True(t, Running("."))
	require.NoError(t, kubelet.Close())
	require.False(t, Running("."))
}

func serve(t *testing.T, path string, register func(*grpc.Server)) {
	server, listener := grpc.NewServer(), listen(t, path)
	register(server)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
}

// registrar is the registration service of a DRA driver.
type registrar struct {
	registration.UnimplementedRegistrationServer
	driver, endpoint string
}

func (r registrar) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return &registration.PluginInfo{Type: registration.DRAPlugin, Name: r.driver, Endpoint: r.endpoint}, nil
}

func TestRivalIsFound(t *testing.T) {
	t.Chdir(t.TempDir())
	register := func(socket, driver, endpoint string) {
		serve(t, filepath.Join(RegistryDir("."), socket), func(server *grpc.Server) {
			registration.RegisterRegistrationServer(server, registrar{driver: driver, endpoint: endpoint})
		})
	}
	register("a.sock", "other.example.com", "dra.sock")
	register("b.sock", "gpu.nvidia.com", "dra-"+NewInstanceID()+".sock")
	require.NoError(t, CheckNoRival(t.Context(), ".", "gpu.nvidia.com"))
	register("c.sock", "gpu.nvidia.com", "dra.sock")
	require.ErrorContains(t, CheckNoRival(t.Context(), ".", "gpu.nvidia.com"), "already serves")
}

func TestOnlyKerfsDeadSocketsAreRemoved(t *testing.T) {
	t.Chdir(t.TempDir())
	listen(t, "kerf-live.sock")
	require.NoError(t, listen(t, "kerf-dead.sock").Close())
	require.NoError(t, listen(t, "other-dead.sock").Close())
	RemoveStaleSockets(".")
	require.ElementsMatch(t, []string{"kerf-live.sock", "other-dead.sock"}, Sockets(".", ""))
}
