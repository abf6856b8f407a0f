package integration

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/test/rig"
)

type pluginResult struct {
	stdout, stderr string
	code           int
}

// buildPlugin puts the plugin where make does. It cannot be linked into the
// test: cli-runtime makes the linker bind symbols at once, and go-nvml's are
// there only later.
var buildPlugin = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("make", "-C", "../..", "plugin").CombinedOutput()
})

func runPlugin(t *testing.T, input string, args ...string) pluginResult {
	output, err := buildPlugin()
	require.NoError(t, err, string(output))
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "../../bin/kubectl-kerf", append([]string{"--from", "-", "--namespace", "default"}, args...)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Env = strings.NewReader(input), &stdout, &stderr, []string{"COLUMNS=80"}
	if err := cmd.Run(); err != nil {
		require.ErrorAs(t, err, new(*exec.ExitError))
	}
	return pluginResult{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func saved(t *testing.T, s *rig.Scene) string {
	data, err := json.Marshal(s.List())
	require.NoError(t, err)
	return string(data)
}

func one(profile string) resourceapi.DeviceRequest { return rig.Request("r", rig.Profile(profile), 1) }

// scattered is two H100 with a 1g each where the only 4g would go, and a pod that waits for a 4g.
func scattered(t *testing.T) *rig.Scene {
	r := rig.New(t, "h100-80:2")
	s := rig.NewScene(r.Vendor.Driver)
	s.AddNode("node", r.Slices())
	s.Run("a", "node", "gpu-0-mig-1g10gb-19-0", one("1g.10gb"))
	s.Run("b", "node", "gpu-1-mig-1g10gb-19-1", one("1g.10gb"))
	s.Wait("large", one("4g.40gb"))
	return s
}

func TestPluginMap(t *testing.T) {
	t.Parallel()
	s := scattered(t)
	s.Run("a-long-name-\x1b[2J-7f9c4", "node", "gpu-0-mig-1g20gb-15-2", one("1g.20gb"))
	for slot := range 7 {
		s.Taint("node", fmt.Sprint("gpu-1-mig-1g10gb-19-", slot), v1alpha1.TaintUnhealthy, "xid-79")
	}
	require.Equal(t, `node: NVIDIA H100 80GB HBM3
  gpu-0 [1g.10gb].........[1g.20gb         ]....................................
         a                 a-long-n…2J-7f9c4
  gpu-1 .........[1g.10gb]......................................................
                  b
         tainted kerf.dev/unhealthy=xid-79

[ ] held   ... free
`, runPlugin(t, saved(t, s), "map").stdout)
}

func TestPluginReadsFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	clean := saved(t, scattered(t))
	want := runPlugin(t, clean, "free")
	require.Regexp(t, `4g.40gb +39.\dGi +0 +0 +139Gi\n`, want.stdout)
	asYAML := runPlugin(t, clean, "snapshot", "-o", "yaml").stdout
	asList := strings.Replace(clean, "SnapshotList", "List", 1)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(asList)
	require.NoError(t, err)
	for _, file := range []string{asYAML, "\ufeff---\r\n" + strings.ReplaceAll(asYAML, "\n", "\r\n"), asList, utf16, asList + asList} {
		require.Equal(t, want, runPlugin(t, file, "free"))
	}
	for _, file := range []string{"", "NAME NODE\nslice node\n", clean[:len(clean)/2]} {
		got := runPlugin(t, file, "free")
		require.Equal(t, 1, got.code)
		require.Contains(t, got.stderr, "kubectl get resourceslices")
	}

	noClaims := runPlugin(t, strings.ReplaceAll(asList, `"ResourceClaim"`, `"Other"`), "free")
	require.Equal(t, 3, noClaims.code)
	require.Regexp(t, `4g.40gb +\S+ +<=2 `, noClaims.stdout)
	require.Contains(t, noClaims.stderr, "has no resourceclaims")
}

func TestSnapshotHoldsNoSecrets(t *testing.T) {
	t.Parallel()
	s, secret := scattered(t), []string{"hunter2"}
	container := corev1.Container{Name: "main", Command: secret, Args: secret, Env: []corev1.EnvVar{{Name: "A", Value: secret[0]}},
		LivenessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: secret}}}}
	pod := s.Pods[0]
	pod.Spec.Containers, pod.Spec.InitContainers = []corev1.Container{container}, []corev1.Container{container}
	pod.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: secret[0], v1alpha1.AnnotationDoNotMove: "true"}
	got := runPlugin(t, saved(t, s), "snapshot").stdout
	require.NotContains(t, got, secret[0])
	require.Contains(t, got, v1alpha1.AnnotationDoNotMove)
}

func TestDefragRespectsPods(t *testing.T) {
	t.Parallel()
	s := scattered(t)
	plan := func() pluginResult { return runPlugin(t, saved(t, s), "defrag", "--for", "large") }
	require.Regexp(t, `node/gpu-0-mig-4g40gb-5-0:\n.*\ndefault/a +node/gpu-0-mig-1g10gb-19-0 +node/gpu-0-mig-1g10gb-19-6\n$`, plan().stdout)
	s.Pods[0].Annotations = map[string]string{v1alpha1.AnnotationDoNotMove: ""}
	require.Contains(t, plan().stdout, "default/b ")

	s.Budgets = []*policyv1.PodDisruptionBudget{{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "all"},
		Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}}}}
	require.Equal(t, 2, plan().code)
	require.Regexp(t, `(?s)budget default/all allows 0.*pod default/a has the annotation`, plan().stdout)
	s.Pods[1].OwnerReferences = nil
	require.Contains(t, plan().stdout, "pod default/b has no controller")
}

func TestDefragEvictsNothingInVain(t *testing.T) {
	t.Parallel()
	for want, change := range map[string]func(*rig.Scene){
		"No eviction is needed: node/gpu-1-mig-4g":        func(s *rig.Scene) { s.Pods[1].DeletionTimestamp = new(metav1.Now()) },
		"would not help. The pod has the scheduling gate": func(s *rig.Scene) { s.Pods[2].Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "queue"}} },
		"would not help. There is no claim":               func(s *rig.Scene) { s.Claims = s.Claims[:2] },
		"default/a loses what is in its emptyDir": func(s *rig.Scene) {
			s.Pods[0].Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
		},
		"claim default/b tolerates": func(s *rig.Scene) {
			for _, claim := range s.Claims[:2] {
				claim.Spec.Devices.Requests[0].Exactly.Tolerations = []resourceapi.DeviceToleration{{Operator: resourceapi.DeviceTolerationOpExists}}
			}
		},
	} {
		s := scattered(t)
		change(s)
		got := runPlugin(t, saved(t, s), "defrag", "--for", "large")
		require.Contains(t, got.stdout+got.stderr, want)
	}
}

func TestPluginClaimRefusesWhatCannotStart(t *testing.T) {
	t.Parallel()
	file := saved(t, scattered(t))
	for message, args := range map[string][]string{
		"the largest is 7g.80gb":           {"--memory", "1Ti"},
		"give a size with its unit":        {"--memory", "20"},
		`no chip has the profile "1g.5gb"`: {"--profile", "1g.5gb"},
		"is empty":                         {"--memory", ""},
		"a node holds at most 2":           {"--profile", "7g.80gb", "--count", "3"},
		"a claim has 1 to 32":              {"--profile", "1g.10gb", "--count", "33"},
		"holds at most 2 of 3g.40gb":       {"--profile", "3g.40gb", "--count", "3", "--same-chip"},
	} {
		got := runPlugin(t, file, append([]string{"claim"}, args...)...)
		require.Equal(t, 1, got.code)
		require.Contains(t, got.stderr, message)
	}
}
