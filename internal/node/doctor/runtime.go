package doctor

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

var (
	enableCDI = regexp.MustCompile(`(?m)^\s*enable_cdi\s*=\s*(true|false)`)
	specDirs  = regexp.MustCompile(`(?m)^\s*cdi_spec_dirs\s*=\s*\[([^\]]*)\]`)
)

// runtimeFiles are where runtimes keep their settings, the later winning.
var runtimeFiles = map[string][]string{
	"containerd": {"etc/containerd/config.toml", "etc/containerd/conf.d/*.toml"},
	"cri-o":      {"etc/crio/crio.conf", "etc/crio/crio.conf.d/*"},
}

// checkRuntime checks that the runtime, named like containerd://2.1.0, reads CDI files.
func (d *diagnosis) checkRuntime(runtime string) {
	const check = "CDI in the runtime"
	name, version, _ := strings.Cut(runtime, "://")
	patterns, known := runtimeFiles[name]
	if !known {
		d.report(Warn, check, "not checked for runtime %q; make sure that it has CDI on and reads %s", runtime, d.CDIDir)
		return
	}
	isContainerd1 := name == "containerd" && strings.HasPrefix(strings.TrimPrefix(version, "v"), "1.")
	settings := cdiSettings{enabled: !isContainerd1, specDirs: `"/etc/cdi", "/var/run/cdi"`}
	for _, pattern := range patterns {
		settings.readFiles(filepath.Join(d.HostRoot, pattern))
	}
	switch {
	case !settings.enabled:
		d.report(Fail, check, "%s has it off; set enable_cdi = true in its configuration and restart it", runtime)
	case !settings.readsDir(d.CDIDir):
		d.report(Fail, check, "%s does not read %s; add it to cdi_spec_dirs or set --cdi-dir", runtime, d.CDIDir)
	default:
		d.report(OK, check, "%s reads %s", runtime, d.CDIDir)
	}
}

// cdiSettings are a runtime's settings for CDI.
type cdiSettings struct {
	enabled bool
	// specDirs is the text between the brackets of a TOML array.
	specDirs string
}

// readFiles applies the files that match a pattern, in order. Only the pattern's last
// element may have wildcards. A file that cannot be read changes nothing.
func (s *cdiSettings) readFiles(pattern string) {
	dir, base := filepath.Split(pattern)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if matched, _ := filepath.Match(base, entry.Name()); !matched {
			continue
		}
		text, _ := os.ReadFile(filepath.Join(dir, entry.Name()))
		if match := enableCDI.FindSubmatch(text); match != nil {
			s.enabled = string(match[1]) == "true"
		}
		if match := specDirs.FindSubmatch(text); match != nil {
			s.specDirs = string(match[1])
		}
	}
}

func (s *cdiSettings) readsDir(dir string) bool {
	normal := func(path string) string { return strings.TrimPrefix(filepath.Clean(path), "/var") } // /var/run is /run
	for item := range strings.SplitSeq(s.specDirs, ",") {
		if normal(strings.Trim(item, " \t\r\n\"'")) == normal(dir) {
			return true
		}
	}
	return false
}
