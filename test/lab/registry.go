package lab

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// The lab serves its images from a registry, and does not just import them,
// because a pod whose image has no tag always pulls. Pulling takes no more
// than files laid out as the distribution API names them.
const (
	registryHost    = "kerf.local"
	registryAddress = "127.0.0.1:5000"
	registryDir     = "/var/lib/registry"
)

// startRegistry serves registryDir, from inside the lab.
func startRegistry() error {
	listener, err := net.Listen("tcp", registryAddress)
	if err != nil {
		return err
	}
	files := http.FileServer(http.Dir(registryDir))
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if path.Base(path.Dir(r.URL.Path)) == "manifests" {
			w.Header().Set("Content-Type", string(types.DockerManifestSchema2))
		}
		files.ServeHTTP(w, r)
	})
	go func() { log.Fatal(http.Serve(listener, handler)) }()
	return nil
}

// writeRegistryConfig tells containerd where registryHost is.
func (s *state) writeRegistryConfig() error {
	if err := os.Mkdir(s.path(configDir, registryHost), 0o700); err != nil {
		return err
	}
	return s.writeConfig(filepath.Join(registryHost, "hosts.toml"), fmt.Appendf(nil, "server = %q\n", "http://"+registryAddress))
}

// Push makes an image in Docker's format available to pods under a name such
// as "kerf.local/probe", with the tag "latest".
func (l *Lab) Push(name string, image v1.Image) error {
	repository, ok := strings.CutPrefix(name, registryHost+"/")
	if !ok {
		return fmt.Errorf("image %s is not under %s", name, registryHost)
	}
	// Each node has a registry of its own.
	for i := range l.NodeNames() {
		node, err := readState(l.state.nodeDir(i))
		if err != nil {
			return err
		}
		if err := writeImage(node.inside(path.Join(registryDir, "v2", repository)), image); err != nil {
			return err
		}
	}
	return nil
}

func writeImage(dir string, image v1.Image) error {
	manifests, blobs := filepath.Join(dir, "manifests"), filepath.Join(dir, "blobs")
	if err := errors.Join(os.MkdirAll(manifests, 0o755), os.MkdirAll(blobs, 0o755)); err != nil {
		return err
	}
	layers, err := image.Layers()
	if err != nil {
		return err
	}
	for _, layer := range layers {
		if err := writeBlob(blobs, layer.Digest, func() ([]byte, error) { return readLayer(layer) }); err != nil {
			return err
		}
	}
	if err := writeBlob(blobs, image.ConfigName, image.RawConfigFile); err != nil {
		return err
	}
	if err := writeBlob(manifests, image.Digest, image.RawManifest); err != nil {
		return err
	}
	manifest, err := image.RawManifest()
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(manifests, "latest"), manifest, 0o644)
}

func writeBlob(dir string, digest func() (v1.Hash, error), content func() ([]byte, error)) error {
	hash, err := digest()
	if err != nil {
		return err
	}
	data, err := content()
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, hash.String()), data, 0o644)
}

func readLayer(layer v1.Layer) ([]byte, error) {
	r, err := layer.Compressed()
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(r)
	return data, errors.Join(err, r.Close())
}
