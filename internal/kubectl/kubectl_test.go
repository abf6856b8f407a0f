package kubectl

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
	"github.com/kerf-dra/kerf/internal/cluster/cordon"
	"github.com/kerf-dra/kerf/internal/cluster/view"
)

type result struct {
	stdout, stderr string
	code           int
}

func runOn(t *testing.T, file []byte, args ...string) result {
	var stdout, stderr bytes.Buffer
	args = append([]string{"kubectl-kerf", "--from", "-", "--namespace", clustertest.Namespace}, args...)
	code := Run(t.Context(), args, genericiooptions.IOStreams{In: bytes.NewReader(file), Out: &stdout, ErrOut: &stderr})
	return result{stdout.String(), stderr.String(), code}
}

func save(t *testing.T, s *clustertest.Scene) []byte {
	file, err := json.Marshal(s.List())
	require.NoError(t, err)
	return file
}

func run(t *testing.T, s *clustertest.Scene, args ...string) result {
	return runOn(t, save(t, s), args...)
}

func TestWhyWithoutAnArgument(t *testing.T) {
	s := clustertest.New().AddA30("gpu-0")
	s.Run("runs", clustertest.GPU, "gpu-0")
	require.Equal(t, result{stdout: "No pod waits in namespace default.\n"}, run(t, s, "why"))
	s.WaitForResources("waits", "nvidia.com/gpu").Namespace = "team"
	require.Zero(t, run(t, s, "why").code)

	got := run(t, s, "why", "-A")
	require.Equal(t, exitNoRoom, got.code)
	require.Regexp(t, `^team/waits:\nFull: .*needs 1, 0 free. Held by default/runs.\n`, got.stdout)
	var answers view.List[view.PodAnswer]
	require.NoError(t, json.Unmarshal([]byte(run(t, s, "why", "-A", "-o", "json").stdout), &answers))
	require.Len(t, answers.Items, 1)
	require.EqualValues(t, "team waits Full",
		fmt.Sprint(answers.Items[0].Namespace, " ", answers.Items[0].Name, " ", answers.Items[0].Cause))
	require.Equal(t, exitError, run(t, s, "why", "-A", "waits").code)
}

func TestWhyWithoutAnArgumentListsRefusedWorkloads(t *testing.T) {
	s := clustertest.New().AddA30("gpu-0")
	refused := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: clustertest.Namespace, Name: "dep"}}
	refused.Status.Conditions = []appsv1.DeploymentCondition{
		{Type: appsv1.DeploymentReplicaFailure, Status: corev1.ConditionTrue, Reason: "FailedCreate", Message: "gpumem is in MiB"},
	}
	s.Deployments = append(s.Deployments, refused)
	for _, name := range []string{"job", "suspended"} {
		job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name, UID: types.UID(name)}}
		job.Spec.Suspend = new(name == "suspended")
		s.Jobs = append(s.Jobs, job)
		s.Events = append(s.Events, &corev1.Event{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name},
			InvolvedObject: corev1.ObjectReference{UID: job.UID}, Reason: "FailedCreate", Message: "denied"})
	}

	got := run(t, s, "why")
	require.Equal(t, exitNoRoom, got.code)
	require.Regexp(t, `^Deployment default/dep:\nNotDevices: .* gpumem is in MiB.\n.*\n$`, got.stdout)
	var waiting view.Waiting
	require.NoError(t, json.Unmarshal([]byte(run(t, s, "why", "-A", "-o", "json").stdout), &waiting))
	require.Empty(t, waiting.Items)
	require.Len(t, waiting.Refused, 2)
	require.Equal(t, "job", waiting.Refused[1].Name)
}

func TestDeadChipAndTaintsInEachView(t *testing.T) {
	s := clustertest.New().AddA30("gpu-0").AddA30("gpu-1")
	s.Run("dead", clustertest.GPU, "gpu-0")
	s.Taint("gpu-0", v1alpha1.TaintUnhealthy, "xid-79")
	s.Run("stuck", clustertest.Small, "gpu-1-1g-0").Status.Phase = corev1.PodPending
	s.Taint("gpu-1", v1alpha1.TaintWithheld, "carve-failed")

	claims := run(t, s, "claims")
	require.Regexp(t, `dead .* Failed \(Unhealthy: gpu-0 has the taint kerf.dev/unhealthy=xid-79\)`, claims.stdout)
	require.Regexp(t, `default/stuck has the taint kerf.dev/withheld=carve-failed: .*delete a pod`, claims.stderr)
	require.Equal(t, exitNoRoom, run(t, s, "why", "dead").code)
	require.Equal(t, exitNoRoom, run(t, s, "why", "claim/dead").code)
	require.Contains(t, run(t, s, "map").stdout, "\nkerf.dev/withheld=carve-failed: creating partitions keeps failing")
}

func TestDefragSaysWhatItLeaves(t *testing.T) {
	s := clustertest.New().AddA30("gpu-0").AddA30("gpu-1").AddL4("gpu-2")
	s.Run("train", clustertest.Small, "gpu-0-1g-0").OwnedBy("Job", "train")
	s.Run("web", clustertest.Small, "gpu-1-1g-0").Spec.Priority = new(int32(7))
	args := []string{"defrag", "--profile", "whole", "--model", "A30"}
	require.Contains(t, run(t, s, args...).stdout, "pod default/web has priority 7")
	args = append(args, "--priority", "7")
	require.Regexp(t, `(?s)default/web .*It leaves in place:\n  pod default/train belongs to a Job`, run(t, s, args...).stdout)
	require.Contains(t, run(t, s, "defrag", "--profile", "1g.6gb", "--model", "L4").stderr, `no chip of the model "L4"`)

	for _, d := range s.Cluster().Nodes[0].Devices {
		s.TaintRules = append(s.TaintRules, cordon.Rule(v1alpha1.TaintDefrag, d))
	}
	got := run(t, s, args...)
	require.Equal(t, exitNoRoom, got.code)
	require.Regexp(t, "15 DeviceTaintRules of another defrag .*kubectl delete devicetaintrules", got.stdout)
}

func TestLabelsTellHoldersApart(t *testing.T) {
	for _, holders := range [][]holder{
		{{"team-a", "a2"}, {"team-b", "b1"}},
		{{"a-team-of-research", "web-0"}, {"b-team-of-research", "web-0"}},
		{{"ml", "model-alpha-server-0"}, {"ml", "model-gamma-server-0"}, {"ml", "model-alpha-server-1"}},
	} {
		for _, wide := range []bool{false, true} {
			labels := map[string]bool{}
			for _, h := range holders {
				label := h.label(holders, wide, 16)
				require.LessOrEqual(t, len([]rune(label)), 16)
				labels[label] = true
			}
			require.Len(t, labels, len(holders))
		}
	}
	teams := []holder{{"team-a", "a2"}, {"team-b", "b1"}}
	require.Equal(t, "te…-a/a2", teams[0].label(teams, true, 8))
}

func TestSelectorWithoutCELIsAnError(t *testing.T) {
	s := clustertest.New().AddA30("gpu-0")
	s.Wait("waits", clustertest.GPU, 1)
	s.Classes[0].Spec.Selectors[0].CEL = nil
	got := run(t, s, "why", "waits")
	require.Equal(t, exitError, got.code)
	require.Contains(t, got.stderr, "in DeviceClass gpu.nvidia.com, a selector has no cel")
}

func TestWhyTakesWorkloadsFromAFile(t *testing.T) {
	s := clustertest.New().AddA30("gpu-0")
	s.Deployments = []*appsv1.Deployment{{ObjectMeta: metav1.ObjectMeta{Namespace: clustertest.Namespace, Name: "web"}}}
	s.Run("old", clustertest.GPU, "gpu-0").OfDeployment("web", "1")
	s.Wait("new", clustertest.GPU, 1).OfDeployment("web", "2")
	got := run(t, s, "why", "deploy/web")
	require.Equal(t, exitNoRoom, got.code)
	require.Regexp(t, `(?s)^Full: Deployment web is held up in 1 of its 2 pods.\n\ndefault/new:\n.*maxUnavailable`, got.stdout)
	require.Contains(t, run(t, s, "why", "job/web").stderr, "was saved with its jobs")
}

func TestMap(t *testing.T) {
	t.Setenv("COLUMNS", "80")
	s := clustertest.New().AddA30("gpu-0").AddA30("gpu-1")
	s.Run("a", clustertest.Small, "gpu-0-1g-0")
	s.Run("a-long-name-\x1b[2J-7f9c4", clustertest.Small, "gpu-0-1g-2")
	s.Run("b", clustertest.MIG, "gpu-1-2g-0")
	s.Taint("gpu-1", v1alpha1.TaintUnhealthy, "xid-79")
	require.Equal(t, `node: NVIDIA A30
  gpu-0 [1g.6gb          ]..................[1g.6gb          ]..................
         a                                   a-long-n…2J-7f9c4
  gpu-1 [2g.12gb                           ]!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!
         b
         tainted kerf.dev/unhealthy=xid-79

[ ] held   ... free   !!! unhealthy
`, run(t, s, "map").stdout)
}

func TestOutputTellsTwoVendorsChipsApart(t *testing.T) {
	s := clustertest.New().AddL4("gpu-0").AddL4("gpu-1").AddOther("gpu-0")
	s.Run("p", clustertest.Other, "gpu-0")
	require.Regexp(t, `(?s)Example X1\n  gpu.example.com/gpu-0 \[whole.*NVIDIA L4\n  gpu.nvidia.com/gpu-0  \.+\n  gpu-1 +\.+\n`,
		run(t, s, "map").stdout)
	require.Regexp(t, `p +gpu.example.com/gpu-0 +16Gi`, run(t, s, "claims").stdout)
	require.Equal(t, []string{"node/gpu.example.com/gpu-0", "node/gpu.nvidia.com/gpu-0", "node/gpu-1"}, chipNames(s.Cluster()))
	_, err := new(plugin).cordonChip(t.Context(), nil, &s.Snapshot, cluster.ChipRef{Node: "node", Name: "gpu-0"}, "")
	require.ErrorContains(t, err, "write node/gpu.example.com/gpu-0 or node/gpu.nvidia.com/gpu-0")
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	s, _ := fragmented()
	clean := string(save(t, s))
	free := func(file string) result { return runOn(t, []byte(file), "free") }
	want := free(clean)
	require.Regexp(t, `whole +24Gi +0 +0 +36Gi\n`, want.stdout)

	asYAML := run(t, s, "snapshot", "-o", "yaml").stdout
	asList := strings.Replace(clean, "SnapshotList", "List", 1)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(asList)
	require.NoError(t, err)
	for _, file := range []string{asYAML, "\ufeff---\r\n" + strings.ReplaceAll(asYAML, "\n", "\r\n"), asList, utf16, asList + asList} {
		require.Equal(t, want, free(file))
	}
	for _, file := range []string{"", "NAME NODE\nslice node\n", clean[:len(clean)/2]} {
		got := free(file)
		require.Equal(t, exitError, got.code)
		require.Contains(t, got.stderr, "kubectl get resourceslices")
	}

	noClaims := free(strings.ReplaceAll(asList, `"ResourceClaim"`, `"Other"`))
	require.Equal(t, exitPartial, noClaims.code)
	require.Regexp(t, `whole +\S+ +<=2 `, noClaims.stdout)
	require.Contains(t, noClaims.stderr, "has no resourceclaims")
}

func TestSnapshotHoldsNoSecrets(t *testing.T) {
	const secret = "hunter2"
	s, pod := fragmented()
	command := []string{secret}
	container := corev1.Container{Name: "main", Command: command, Args: command, Env: []corev1.EnvVar{{Name: "A", Value: secret}},
		LivenessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: command}}}}
	pod.Spec.Containers = []corev1.Container{container}
	pod.Spec.InitContainers = []corev1.Container{container}
	pod.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: secret, v1alpha1.AnnotationDoNotMove: "true"}
	got := run(t, s, "snapshot").stdout
	require.NotContains(t, got, secret)
	require.Contains(t, got, v1alpha1.AnnotationDoNotMove)
}

func TestDefragRespectsPods(t *testing.T) {
	s, _ := fragmented()
	plan := func() result { return run(t, s, "defrag", "--for", "p") }
	require.Regexp(t, `node/gpu-0:\n.*\ndefault/a +node/gpu-0-1g-0 +node/gpu-1-1g-1\n$`, plan().stdout)
	s.Pods[0].Annotations = map[string]string{v1alpha1.AnnotationDoNotMove: ""}
	require.Contains(t, plan().stdout, "default/b ")

	s.Budgets = []*policyv1.PodDisruptionBudget{{ObjectMeta: metav1.ObjectMeta{Namespace: clustertest.Namespace, Name: "all"},
		Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}}}}
	require.Equal(t, exitNoRoom, plan().code)
	require.Regexp(t, `(?s)budget default/all allows 0.*pod default/a has the annotation`, plan().stdout)
	s.Pods[1].OwnerReferences = nil
	require.Contains(t, plan().stdout, "pod default/b has no controller")
}

func TestDefragEvictsNothingInVain(t *testing.T) {
	for want, change := range map[string]func(*clustertest.Scene){
		"No eviction is needed: node/gpu-1": func(s *clustertest.Scene) { s.Pods[1].DeletionTimestamp = new(metav1.Now()) },
		"would not help. There is no claim": func(s *clustertest.Scene) { s.Claims = s.Claims[:2] },
		"p waits for no device":             func(s *clustertest.Scene) { s.Pods[2].Spec.ResourceClaims = nil },
		"would not help. The pod has the scheduling gate": func(s *clustertest.Scene) {
			s.Pods[2].Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "queue"}}
		},
		"default/a loses what is in its emptyDir": func(s *clustertest.Scene) {
			s.Pods[0].Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
		},
		"claim default/b tolerates": func(s *clustertest.Scene) {
			everything := []resourceapi.DeviceToleration{{Operator: resourceapi.DeviceTolerationOpExists}}
			for _, claim := range s.Claims[:2] {
				claim.Spec.Devices.Requests[0].Exactly.Tolerations = everything
			}
		},
	} {
		s, _ := fragmented()
		change(s)
		got := run(t, s, "defrag", "--for", "p")
		require.Contains(t, got.stdout+got.stderr, want)
	}
}

func TestClaim(t *testing.T) {
	s := clustertest.New().AddA30("gpu-0").Add910As()
	got := run(t, s, "claim", "--memory", "10Gi", "--vendor", "ascend", "--count", "2", "--name", "train")
	require.Regexp(t, `(?s)^# This gets whole \(32Gi\) on Ascend910A.\n# The chips share an HCCS group.*TemplateName: "train"`, got.stdout)

	got = run(t, s, "claim", "--profile", "whole", "-o", "json")
	var template resourceapi.ResourceClaimTemplate
	require.NoError(t, json.Unmarshal([]byte(got.stdout), &template))
	require.Equal(t, metav1.ObjectMeta{Namespace: clustertest.Namespace, Name: "whole"}, template.ObjectMeta)
	require.Contains(t, got.stderr, "several vendors")

	for want, args := range map[string][]string{
		"is empty":               {"--memory", ""},
		"a claim has 1 to 32":    {"--profile", "1g.6gb", "--count", "33"},
		"use lower-case letters": {"--profile", "1g.6gb", "--name", "Train"},
		"the largest is":         {"--memory", "1Ti"},
	} {
		got := run(t, s, append([]string{"claim"}, args...)...)
		require.Equal(t, exitError, got.code)
		require.Contains(t, got.stderr, want)
	}
}
