package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/test/lab"
)

// fault runs `kerf-lab fault` on this lab.
func (c *cluster) fault(args ...string) result {
	c.t.Helper()
	return labCLI{c.t, filepath.Dir(c.LogDir())}.run(append([]string{"fault"}, args...)...)
}

// configWithRules returns the path of a new configuration file.
func configWithRules(t *testing.T, rules string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(path, []byte("apiVersion: kerf.dev/v1alpha1\nkind: Config\nrules:\n"+rules), 0o644))
	return path
}

// awaitDriverLog waits until Kerf has logged something that matches.
func (c *cluster) awaitDriverLog(pattern string) {
	c.t.Helper()
	c.eventually(func(t *assert.CollectT) { require.Regexp(t, pattern, c.driverLog(t)) })
}

func (c *cluster) driverLog(t require.TestingT) string {
	log, err := c.Log(lab.Driver)
	require.NoError(t, err)
	return log
}
