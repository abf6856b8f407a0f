package lab

import (
	"bytes"
	"embed"
	"encoding/json"
	"path/filepath"
	"text/template"
)

// Files in configDir, each made from the template of the same name.
const (
	containerdConfig = "containerd.toml"
	kubeletConfig    = "kubelet.yaml"
	cniConfig        = "pods.conflist"
)

// volumePluginDir replaces a default under /usr, which would be created on the host.
const volumePluginDir = "/var/lib/volume-plugins"

//go:embed templates
var templateFiles embed.FS

// writeNodeConfig writes the configuration of containerd, its network and the kubelet.
func (s *state) writeNodeConfig() error {
	templates, err := template.New("").Funcs(template.FuncMap{"quote": quote}).ParseFS(templateFiles, "templates/*")
	if err != nil {
		return err
	}
	values := struct {
		CDIDir, ConfigDir, ContainerdSocket, PodCIDR, Programs, RuncWrapper, SandboxImage, VolumePluginDir string
	}{
		CDIDir:           CDIDir,
		ConfigDir:        s.path(configDir),
		ContainerdSocket: containerdSocket,
		PodCIDR:          s.podCIDR(),
		Programs:         s.Programs,
		RuncWrapper:      filepath.Join(s.BinDir, runcWrapperBinary),
		SandboxImage:     sandboxImage + ":latest",
		VolumePluginDir:  volumePluginDir,
	}
	for _, file := range []string{containerdConfig, kubeletConfig, cniConfig} {
		var text bytes.Buffer
		if err := templates.ExecuteTemplate(&text, file, values); err != nil {
			return err
		}
		if err := s.writeConfig(file, text.Bytes()); err != nil {
			return err
		}
	}
	return s.writeRegistryConfig()
}

// quote makes a string literal that JSON, YAML and TOML all read alike.
func quote(s string) (string, error) {
	quoted, err := json.Marshal(s)
	return string(quoted), err
}
