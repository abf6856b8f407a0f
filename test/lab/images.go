package lab

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/kerf-dra/kerf/test/sim"
	"github.com/kerf-dra/kerf/test/sim/nvidia"
)

const (
	// ProbeImage prints what its container was given, then sleeps until
	// SIGTERM. Package probe reads its output.
	ProbeImage   = registryHost + "/probe"
	sandboxImage = registryHost + "/pause"
	// driverImage lacks the node driver, which is mounted. That spares each
	// lab a copy and lets a restart take up a new build.
	driverImage = registryHost + "/kerf"
)

// publishImages assembles the lab's images and puts them in its registry.
func (l *Lab) publishImages() error {
	probe, err := l.probeLayer()
	if err != nil {
		return err
	}
	kerf, err := l.driverLayer()
	if err != nil {
		return err
	}
	for _, image := range []struct {
		name       string
		layer      v1.Layer
		entrypoint []string
	}{
		{ProbeImage, probe, []string{"/bin/probe"}},
		{sandboxImage, probe, []string{"/bin/probe", "-quiet"}},
		{driverImage, kerf, []string{path.Join(binMount, gateBinary), gateMount, path.Join(binMount, driverBinary)}},
	} {
		assembled, err := assembleImage(image.layer, image.entrypoint)
		if err != nil {
			return err
		}
		if err := l.Push(image.name, assembled); err != nil {
			return err
		}
	}
	return nil
}

// probeLayer holds the probe, and the host's libraries that it and the simulated CUDA link against.
func (l *Lab) probeLayer() (v1.Layer, error) {
	files, err := l.linkedLibraries(probeBinary, nvidia.BuildDir+nvidia.CUDALibrary)
	if err != nil {
		return nil, err
	}
	files["bin/probe"] = filepath.Join(l.state.BinDir, probeBinary)
	return fileLayer(files)
}

// driverLayer holds the host's libraries that Kerf and the simulator link against.
// It also has the controller, whose pod mounts nothing.
func (l *Lab) driverLayer() (v1.Layer, error) {
	files, err := l.linkedLibraries(append(sim.LibraryNames(), driverBinary)...)
	if err != nil {
		return nil, err
	}
	if l.state.Controller {
		files["bin/"+controllerBinary] = filepath.Join(l.state.BinDir, controllerBinary)
	}
	return fileLayer(files)
}

var loadedLibrary = regexp.MustCompile(`(/\S+) \(0x`)

// linkedLibraries returns the host's libraries that files in BinDir need, as fileLayer takes them.
func (l *Lab) linkedLibraries(files ...string) (map[string]string, error) {
	ldd := exec.Command("ldd")
	for _, file := range files {
		ldd.Args = append(ldd.Args, "./"+file)
	}
	ldd.Dir = l.state.BinDir
	listing, err := ldd.CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("ldd: %w: %s", err, listing)
	}
	libraries := map[string]string{}
	for _, match := range loadedLibrary.FindAllStringSubmatch(string(listing), -1) {
		libraries[match[1][1:]] = match[1]
	}
	return libraries, nil
}

func assembleImage(layer v1.Layer, entrypoint []string) (v1.Image, error) {
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: runtime.GOARCH,
		RootFS:       v1.RootFS{Type: "layers"},
		Config:       v1.Config{Entrypoint: entrypoint, Env: []string{"PATH=" + systemPath + ":" + binMount}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

// fileLayer returns a layer of programs, given their sources by target.
func fileLayer(sources map[string]string) (v1.Layer, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	if err := w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "etc/", Mode: 0o755}); err != nil {
		return nil, err
	}
	for target, source := range sources {
		program, err := os.ReadFile(source)
		if err != nil {
			return nil, err
		}
		if err := w.WriteHeader(&tar.Header{Name: target, Mode: 0o755, Size: int64(len(program))}); err != nil {
			return nil, err
		}
		if _, err := w.Write(program); err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithCompressionLevel(gzip.NoCompression))
}
