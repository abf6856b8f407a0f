package lab

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// MPSName is the name of the DaemonSet that runs the MPS daemons. Its pods do not stop at Kerf's gate.
const MPSName = Release + "-mps"

// mpsRunning fails until the node's MPS pod runs, if the chart has one. It looks
// for the process, since after a reboot the pod's status is still that of the last boot.
func (l *Lab) mpsRunning(ctx context.Context) error {
	_, err := l.client.AppsV1().DaemonSets(Namespace).Get(ctx, MPSName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	commandLines, err := filepath.Glob(l.Path("/proc/[0-9]*/cmdline"))
	if err != nil {
		return err
	}
	for _, file := range commandLines {
		args, _ := os.ReadFile(file) // fails only if the process has just ended
		if strings.HasPrefix(string(args), path.Join(binMount, driverBinary)+"\x00mps\x00") {
			return nil
		}
	}
	return fmt.Errorf("the pod of %s is not running", MPSName)
}
