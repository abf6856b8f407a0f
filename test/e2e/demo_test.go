package e2e

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// tour prepares the demo, and a check that it has cleaned up.
func tour(t *testing.T) (cmd *exec.Cmd, requireClean func()) {
	t.Helper()
	temp := t.TempDir()
	cmd = command(t, filepath.Join(checkout, "demo", "tour.sh"))
	cmd.Env = append(os.Environ(), "TMPDIR="+temp)
	return cmd, func() {
		t.Helper()
		left, err := os.ReadDir(temp)
		require.NoError(t, err)
		require.Empty(t, left)
	}
}

func TestDemo(t *testing.T) {
	t.Parallel()
	cmd, requireClean := tour(t)
	output := run(t, cmd).requireSuccess(t)

	manifests, err := filepath.Glob(filepath.Join(checkout, "demo", "*.yaml"))
	require.NoError(t, err)
	require.NotEmpty(t, manifests)
	for _, manifest := range manifests {
		require.Contains(t, output, "$ kubectl apply -f demo/"+filepath.Base(manifest))
	}
	require.Regexp(t, `(?m)^gpu-0 +3g\.40gb `, output)
	require.Regexp(t, `(?m)^gpu-0 +1g\.20gb `, output)
	require.Regexp(t, `(?m)^whole-gpu\S+ +whole-gpu +gpu-1 +\S+Gi +Ready +- +-$`, output)
	require.Regexp(t, `(?m)^share-b\S+ +share-b +gpu-2-shared +6Gi +Ready +20% `, output)
	require.Regexp(t, `(?m)^device +/dev/nvidia-caps/`, output)
	require.Regexp(t, `(?m)^npu-0 +vir05_1c_16g `, output)
	require.Regexp(t, `(?m)^device +/dev/davinci1\d\d `, output)
	require.True(t, strings.HasSuffix(output, "No partitions.\n\nThe lab is down.\n"), output)
	requireClean()
}

func TestDemoCleansUpAfterCtrlC(t *testing.T) {
	t.Parallel()
	for name, cue := range map[string]string{"while starting": "Starting kubelet", "with a pod": "# Another asks"} {
		t.Run(name, func(t *testing.T) {
			cmd, requireClean := tour(t)
			cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			output, err := cmd.StdoutPipe()
			require.NoError(t, err)
			cmd.Stderr = cmd.Stdout
			require.NoError(t, cmd.Start())

			var transcript []string
			for lines := bufio.NewScanner(output); lines.Scan(); {
				transcript = append(transcript, lines.Text())
				if strings.HasPrefix(lines.Text(), cue) {
					// A terminal signals the whole process group.
					require.NoError(t, syscall.Kill(-cmd.Process.Pid, syscall.SIGINT))
				}
			}
			require.EqualError(t, cmd.Wait(), "exit status 130", strings.Join(transcript, "\n"))
			requireClean()
		})
	}
}
