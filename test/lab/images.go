package lab

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

const (
	// ProbeImage prints what its container was given, then sleeps until
	// SIGTERM. Package probe reads its output.
	ProbeImage   = registryHost + "/probe"
	sandboxImage = registryHost + "/pause"
)

// publishImages assembles the lab's images and puts them in its registry.
func (l *Lab) publishImages() error {
	layer, err := programLayer(filepath.Join(l.state.BinDir, probeBinary), "bin/probe")
	if err != nil {
		return err
	}
	for name, entrypoint := range map[string][]string{
		ProbeImage:   {"/bin/probe"},
		sandboxImage: {"/bin/probe", "-quiet"},
	} {
		image, err := assembleImage(layer, entrypoint)
		if err != nil {
			return err
		}
		if err := l.Push(name, image); err != nil {
			return err
		}
	}
	return nil
}

func assembleImage(layer v1.Layer, entrypoint []string) (v1.Image, error) {
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: runtime.GOARCH,
		RootFS:       v1.RootFS{Type: "layers"},
		Config:       v1.Config{Entrypoint: entrypoint, Env: []string{"PATH=" + systemPath}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

// programLayer returns a layer that holds one static program.
func programLayer(source, target string) (v1.Layer, error) {
	program, err := os.ReadFile(source)
	if err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, dir := range []string{filepath.Dir(target), "etc"} {
		if err := w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: dir + "/", Mode: 0o755}); err != nil {
			return nil, err
		}
	}
	if err := w.WriteHeader(&tar.Header{Name: target, Mode: 0o755, Size: int64(len(program))}); err != nil {
		return nil, err
	}
	_, err = w.Write(program)
	if err := errors.Join(err, w.Close()); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithCompressionLevel(gzip.NoCompression))
}
