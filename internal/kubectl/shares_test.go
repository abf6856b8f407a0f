package kubectl

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
)

// withShares has a GPU with a partition and a shared partition, and an idle GPU of another model.
func withShares() *clustertest.Scene {
	s := clustertest.New().AddA30("gpu-0").AddTwin("gpu-0").AddTwin("gpu-0-2g-2").AddT4("gpu-1")
	s.Run("hard", clustertest.Small, "gpu-0-1g-0")
	s.Run("a", clustertest.SharedMIG, "gpu-0-2g-2-shared").Sharing(6, 20)
	s.Run("b", clustertest.SharedMIG, "gpu-0-2g-2-shared").Sharing(2, 0)
	return s
}

func TestMapShowsShares(t *testing.T) {
	t.Setenv("COLUMNS", "80")
	require.Equal(t, `node: NVIDIA A30
  gpu-0 [1g.6gb          ]..................[shared 2g.12gb                    ]
         hard                                2 shares
         gpu-0-2g-2-shared has left: 4Gi, 80% compute, 4 shares
           default/a has 6Gi and 20% compute
           default/b has 2Gi
           memory is limited by cgroup, and compute is limited by mps
node: Tesla T4
  gpu-1 ........................................................................

[ ] held   ... free
`, run(t, withShares(), "map").stdout)

	var chips struct {
		Items []struct{ Segments []json.RawMessage }
	}
	require.NoError(t, json.Unmarshal([]byte(run(t, withShares(), "map", "-o", "json").stdout), &chips))
	require.JSONEq(t, `{"start": 2, "size": 2, "state": "held", "device": "gpu-0-2g-2-shared", "profile": "2g.12gb",
		"namespace": "default", "claim": "a", "pods": ["a"],
		"sharing": {"enforcement": "cgroup", "computeEnforcement": "mps", "sharesLeft": 4,
			"left": {"memoryBytes": 4294967296, "computePercent": 80},
			"shares": [
				{"namespace": "default", "claim": "a", "pods": ["a"], "memoryBytes": 6442450944, "computePercent": 20},
				{"namespace": "default", "claim": "b", "pods": ["b"], "memoryBytes": 2147483648, "computePercent": 0}]}}`,
		string(chips.Items[0].Segments[2]))
}

func TestFreeShowsShares(t *testing.T) {
	require.Equal(t, `MODEL        PROFILE   MEMORY   FIT   PER POD   STRANDED
NVIDIA A30   1g.6gb    6Gi      1     1         0Gi
NVIDIA A30   2g.12gb   12Gi     0     0         6Gi
NVIDIA A30   whole     24Gi     0     0         6Gi
Tesla T4     whole     16Gi     1     1         0Gi

MODEL        SHARES OF   FREE   LARGEST SHARE           ENFORCEMENT (MEMORY/COMPUTE)
NVIDIA A30   2g.12gb     4Gi    4Gi and 80% compute     cgroup/mps
NVIDIA A30   whole       0Gi    0Gi                     cgroup/mps
Tesla T4     whole       16Gi   16Gi and 100% compute   cgroup/mps
`, run(t, withShares(), "free").stdout)

	var free struct{ Items, Shares []json.RawMessage }
	require.NoError(t, json.Unmarshal([]byte(run(t, withShares(), "free", "-o", "json").stdout), &free))
	require.Len(t, free.Items, 4)
	require.JSONEq(t, `{"driver": "gpu.nvidia.com", "model": "NVIDIA A30", "profile": "2g.12gb",
		"enforcement": "cgroup", "computeEnforcement": "mps", "freeMemoryBytes": 4294967296,
		"largestMemoryBytes": 4294967296, "largestComputePercent": 80, "inUse": 1, "held": 2}`, string(free.Shares[0]))
}

func TestClaimsShowsShares(t *testing.T) {
	require.Equal(t, `NAME   POD    DEVICE              SIZE   PHASE   COMPUTE    ENFORCEMENT (MEMORY/COMPUTE)
a      a      gpu-0-2g-2-shared   6Gi    Ready   20%        cgroup/mps
b      b      gpu-0-2g-2-shared   2Gi    Ready   uncapped   cgroup/mps
hard   hard   gpu-0-1g-0          6Gi    Ready   -          -
`, run(t, withShares(), "claims").stdout)
}

func TestClaimForAShare(t *testing.T) {
	s := withShares()
	got := run(t, s, "claim", "--share", "--memory", "20Gi", "--compute", "20")
	require.Regexp(t, `^# This gets a share of 20Gi and 20% compute of whole \(24Gi\) on NVIDIA A30.\napiVersion`, got.stdout)
	require.Empty(t, got.stderr)

	for name, test := range map[string]struct {
		args   []string
		device string
	}{
		"share-6gi-20c":       {[]string{"--memory", "6Gi", "--compute", "20%"}, "gpu-1-shared"},
		"share-954mi":         {[]string{"--memory", "1G", "--model", "t4"}, "gpu-1-shared"},
		"share-2g-12gb-3gi":   {[]string{"--memory", "3Gi", "--profile", "2g.12gb"}, "gpu-0-2g-2-shared"},
		"share-1536mi-1c":     {[]string{"--memory", "1.5Gi", "--compute", "1", "--profile", "whole"}, "gpu-1-shared"},
		"share-2g-12gb-512mi": {[]string{"--memory", "512Mi", "--profile", "2g.12gb", "--vendor", "nvidia"}, "gpu-0-2g-2-shared"},
	} {
		var template resourceapi.ResourceClaimTemplate
		got := run(t, s, append([]string{"claim", "--share", "-o", "json"}, test.args...)...)
		require.NoError(t, json.Unmarshal([]byte(got.stdout), &template))
		require.Equal(t, name, template.Name)
		template.Spec.Spec.Devices.Requests[0].Exactly.AllocationMode = resourceapi.DeviceAllocationModeExactCount
		c, claims := s.Cluster(), []*resourceapi.ResourceClaim{{Spec: template.Spec.Spec}}
		allocations, err := c.Allocate(t.Context(), c.Nodes[0], claims, cluster.SimulateOptions{})
		require.NoError(t, err)
		require.Equal(t, test.device, allocations[0].Devices.Results[0].Device, name)
	}

	for want, args := range map[string][]string{
		"--share needs --memory":                       {"--share", "--compute", "20"},
		"add --share, or choose":                       {"--memory", "6Gi", "--compute", "20"},
		"a percentage from 1 to 100":                   {"--share", "--memory", "6Gi", "--compute", "101"},
		"give a size with its unit":                    {"--share", "--memory", "6000"},
		"such as 19Gi or 9000Mi":                       {"--share", "--memory", "1e999999999"},
		"the largest is whole (24Gi)":                  {"--share", "--memory", "25Gi"},
		"1g.6gb offers shares":                         {"--share", "--memory", "1Gi", "--profile", "1g.6gb"},
		"a node holds at most 2":                       {"--share", "--memory", "1Gi", "--count", "3"},
		"such as 6Gi or 6G;":                           {"--share", "--memory", "6GB"},
		"such as 20 or 20%":                            {"--share", "--memory", "6Gi", "--compute", "0.2"},
		`"A100"; the cluster has NVIDIA A30, Tesla T4`: {"--share", "--memory", "6Gi", "--model", "A100"},
		"drop --same-chip":                             {"--share", "--memory", "1Gi", "--count", "2", "--same-chip"},
		"give one of them":                             {"--memory", "1Gi", "--profile", "1g.6gb"},
	} {
		got := run(t, s, append([]string{"claim"}, args...)...)
		require.Equal(t, exitError, got.code, want)
		require.Contains(t, got.stderr, want)
	}
}

func TestClaimWarnsOfAShareThatNothingLimits(t *testing.T) {
	s := clustertest.New().AddT4("gpu-0")
	s.Slices[1].Spec.Devices[1].Attributes[v1alpha1.AttributeComputeEnforcement] = resourceapi.DeviceAttribute{StringValue: new("none")}
	require.Empty(t, run(t, s, "claim", "--share", "--memory", "6Gi").stderr)
	require.Contains(t, run(t, s, "claim", "--share", "--memory", "6Gi", "--compute", "20").stderr, "compute is counted but not limited")
}

func TestClaimWithoutShareNeverChoosesATwin(t *testing.T) {
	s := clustertest.New().AddT4("gpu-0")
	slices.Reverse(s.Slices[1].Spec.Devices)
	require.Contains(t, run(t, s, "claim", "--memory", "6Gi").stdout, "deviceClassName: gpu.nvidia.com")
	require.Contains(t, run(t, s, "claim", "--profile", "whole", "--count", "2").stderr, "a node holds at most 1")
}

func setMemory(d resourceapi.Device, memory string) {
	capacity := d.Capacity[v1alpha1.CapacityMemory]
	capacity.Value = resource.MustParse(memory)
	d.Capacity[v1alpha1.CapacityMemory] = capacity
}

func TestTablesRoundTheSizesOfDevices(t *testing.T) {
	s := clustertest.New().AddT4("gpu-0")
	setMemory(s.Slices[1].Spec.Devices[0], "9984Mi")
	s.Run("a", clustertest.GPU, "gpu-0")
	require.Contains(t, run(t, s, "free").stdout, " 9.8Gi ")
	require.Contains(t, run(t, s, "claims").stdout, " 9.8Gi ")
	require.Contains(t, run(t, s, "claim", "--memory", "1Gi").stdout, "# This gets whole (9984Mi) on Tesla T4.\n")
}

func TestTheSizesOfSharesAreExact(t *testing.T) {
	s := clustertest.New().AddT4("gpu-0")
	s.RunShare("a", "gpu-0", 0, 0).Request().Capacity.Requests[v1alpha1.CapacityMemory] = resource.MustParse("13394Mi")
	s.WaitForShare("p", 0, 0).Request().Capacity.Requests[v1alpha1.CapacityMemory] = resource.MustParse("3000Mi")
	require.Regexp(t, `a share of 3000Mi .* has 2990Mi left`, run(t, s, "why", "p").stdout)
	require.Regexp(t, `has left: 2990Mi.*\n.*a has 13394Mi`, run(t, s, "map").stdout)
	require.Contains(t, run(t, s, "claims").stdout, " 13394Mi ")
	require.Contains(t, run(t, s, "free").stdout, " 2990Mi and 100% compute ")
}

func TestClaimFindsTheLargerTwinOfOneModel(t *testing.T) {
	s := clustertest.New().AddT4("gpu-0").AddT4("gpu-1")
	setMemory(s.Slices[1].Spec.Devices[3], "32Gi")
	require.Contains(t, run(t, s, "claim", "--share", "--memory", "20Gi").stdout, "a share of 20Gi of whole (32Gi)")
}

func TestClaimWarnsOfAShareTooSmallForCUDA(t *testing.T) {
	require.Contains(t, run(t, withShares(), "claim", "--share", "--memory", "100Mi").stderr, "a CUDA context alone")
}

func TestFreeSaysThatTheNumberOfSharesHasRunOut(t *testing.T) {
	s := clustertest.New().AddT4("gpu-0")
	for i := range clustertest.MaxShares {
		s.RunShare(fmt.Sprint("a", i), "gpu-0", 2, 0)
	}
	require.Contains(t, run(t, s, "free").stdout, "Tesla T4 whole: another 4Gi is unused, on devices whose number of shares has run out.")
}
