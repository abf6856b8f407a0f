package nvidia

import (
	"path/filepath"
	"slices"

	"github.com/kerf-dra/kerf/internal/device"
)

// Where distributions put the driver's files, relative to the driver's root.
var (
	// usualLibraryDirs are those that nvcdi searches by itself.
	usualLibraryDirs = []string{
		"usr/lib64", "usr/lib/x86_64-linux-gnu", "usr/lib/aarch64-linux-gnu",
		"lib64", "lib/x86_64-linux-gnu", "lib/aarch64-linux-gnu",
		"usr/lib/x86_64-linux-gnu/nvidia/current", "usr/lib/aarch64-linux-gnu/nvidia/current", // Debian
	}
	libraryDirs = slices.Concat(usualLibraryDirs, []string{
		"usr/lib", "lib",
		"usr/local/lib",                            // Talos
		"usr/local/glibc/usr/lib", "glibc/usr/lib", // Talos with a separate glibc, from / and from /usr/local
		"usr/lib/nvidia/tesla", // Bottlerocket
		".",
	})
	programDirs = []string{
		"usr/local/bin", "usr/sbin", "usr/bin", "bin",
		"usr/lib/nvidia/current",       // Debian
		"usr/libexec/nvidia/tesla/bin", // Bottlerocket
	}
)

// programs are those of the driver that containers get, where the host has them.
var programs = []string{
	"nvidia-smi", "nvidia-debugdump", "nvidia-persistenced",
	"nvidia-cuda-mps-control", "nvidia-cuda-mps-server", "nvidia-imex", "nvidia-imex-ctl",
}

// library returns where Kerf sees NVML, or "".
func library(host device.Host) string { return findIn(host, libraryDirs, "libnvidia-ml.so.1") }

// findSMI returns where Kerf sees nvidia-smi, or "".
func findSMI(host device.Host) string {
	return findIn(host, slices.Concat([]string{"usr/bin", "usr/sbin", "opt/bin", "bin"}, programDirs), "nvidia-smi")
}

// findIn returns where Kerf sees the file in the first directory that has it, or "".
func findIn(host device.Host, dirs []string, name string) string {
	paths := make([]string, len(dirs))
	for i, dir := range dirs {
		paths[i] = filepath.Join(dir, name)
	}
	return host.Find(paths...)
}

// unusualLibraryDirs returns the directory of the driver's libraries if nvcdi
// has to be told of it. Otherwise it returns nil, since nvcdi searches nowhere
// else once it has been told.
func unusualLibraryDirs(host device.Host) []string {
	path := library(host)
	if path == "" {
		return nil
	}
	dir := filepath.Dir(path)
	if slices.ContainsFunc(usualLibraryDirs, func(usual string) bool { return host.Find(usual) == dir }) {
		return nil
	}
	return []string{dir}
}
