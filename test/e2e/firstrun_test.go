package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/kerf-dra/kerf/internal/node/selftest"
	"github.com/kerf-dra/kerf/test/lab"
	"github.com/kerf-dra/kerf/test/sim"
	"github.com/kerf-dra/kerf/test/sim/core"
)

func TestFirstRunOnANode(t *testing.T) {
	t.Parallel()
	c := startCluster(t, briskLab("h100-80,910b3"))

	c.run("doctor", func(t *testing.T, c *cluster) {
		before := c.nodeState()
		report := c.kerf("doctor").requireSuccess(t)
		require.NotRegexp(t, `(?m)^(warn|FAIL)`, report)
		for _, check := range []string{
			"nvidia device nodes", "nvidia CDI hook", "ascend files", "nvidia mode switch", "cluster features", "CDI in the runtime",
		} {
			require.Regexp(t, `(?m)^ok +`+check, report)
		}
		require.Equal(t, before, c.nodeState())

		failed := c.kerf("doctor", "--vendors=nvidia", "--nvidia-driver-root=/nowhere", "--cdi-dir=/elsewhere")
		failed.requireFailure(t, "2 of the checks failed")
		require.Regexp(t, `(?s)FAIL +nvidia driver .*--nvidia-driver-root.*FAIL +CDI in the runtime .*cdi_spec_dirs`, failed.stdout)

		plugin := c.startOneChipPlugin("huawei.com/Ascend910", "Ascend910-0")
		c.awaitChipsWithTaints("npu-0 device-plugin")
		require.Regexp(t, `FAIL +ascend device plugins .*npu-0 as huawei.com/Ascend910; remove it`, c.kerf("doctor").stdout)
		plugin.Stop()
		require.NoError(t, c.Node().SetHealth("npu-0", 3))
		c.awaitChipsWithTaints("npu-0 critical")
		require.Regexp(t, `FAIL +taints +7 devices have kerf.dev/unhealthy=critical, on npu-0;`, c.kerf("doctor").stdout)
		require.NoError(t, c.Node().SetHealth("npu-0", 0))
		c.awaitChipsWithTaints()

		config := filepath.Join(c.Node().Root(), "typo.yaml")
		const content = `{apiVersion: kerf.dev/v1alpha1, kind: Config, rules: [{match: {models: ["H100*"]}}]}`
		require.NoError(t, os.WriteFile(config, []byte(content), 0o600))
		require.Regexp(t, `warn +configuration .*H100\*.* matches no chip`, c.kerf("doctor", "--config", "/host"+config).requireSuccess(t))
	})

	c.run("doctor finds what was left behind", func(t *testing.T, c *cluster) {
		c.plugin("cordon", lab.NodeName+"/npu-0").requireSuccess(t)
		require.Regexp(t, `warn +taints +7 devices of npu-0 are cordoned`, c.kerf("doctor").requireSuccess(t))
		c.plugin("uncordon", lab.NodeName+"/npu-0").requireSuccess(t)

		hook := c.Path(lab.KubeletDir + "/plugins/" + gpuDriver + "/nvidia-cdi-hook")
		require.NoError(t, os.Chmod(hook, 0o644))
		require.Regexp(t, `FAIL +nvidia CDI hook .*does not run on the host`, c.kerf("doctor").stdout)
		require.NoError(t, os.Chmod(hook, 0o755))

		libcuda, err := filepath.EvalSymlinks(filepath.Join(c.Node().Root(), core.LibraryDir(), "libcuda.so.1"))
		require.NoError(t, err)
		require.NoError(t, os.Rename(libcuda, libcuda+".away"))
		require.Regexp(t, `FAIL +nvidia device nodes .*lacks libcuda.so`, c.kerf("doctor").stdout)
		require.NoError(t, os.Rename(libcuda+".away", libcuda))

		// This is the class of Huawei's DRA driver. The remedy is followed to the letter.
		c.kubectl("delete", "deviceclass", lab.NPUClass)
		c.apply(`{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: npu.huawei.com},
  spec: {selectors: [{cel: {expression: "device.driver == 'npu.huawei.com'"}}]}}`)
		require.Regexp(t, `FAIL +DeviceClasses +npu.huawei.com is too wide`, c.kerf("doctor").stdout)
		c.kubectl("delete", "deviceclass", lab.NPUClass)
		c.upgrade()
		c.kubectl("get", "deviceclass", lab.NPUClass)
		require.NotRegexp(t, `(?m)^(warn|FAIL)`, c.kerf("doctor").requireSuccess(t))
	})

	c.run("selftest", func(t *testing.T, c *cluster) {
		// Kerf's pod can write in the simulator's tree.
		dir := filepath.Join(c.Node().Root(), "reports")
		test := func(chip string) result { return c.kerf("selftest", "--chip", chip, "--report-dir", "/host"+dir) }
		test("gpu-9").requireFailure(t, `no chip "gpu-9"`)
		test("gpu-0").requireFailure(t, "kubectl kerf cordon "+lab.NodeName+"/gpu-0")
		c.startResidents("vnpu")
		c.kubectl("cordon", lab.NodeName)
		test("npu-0").requireFailure(t, "claim default/vnpu")
		c.stop("vnpu")

		for _, chip := range []string{"gpu-0", "npu-0"} {
			test(chip).requireSuccess(t)
			var report selftest.Report
			data, err := os.ReadFile(filepath.Join(dir, chip+"-report.yaml"))
			require.NoError(t, err)
			require.NoError(t, yaml.UnmarshalStrict(data, &report))
			var tested []string
			for _, result := range report.Results {
				require.Positive(t, result.Create.Duration)
				tested = append(tested, result.Profile)
			}
			exclusive := slices.DeleteFunc(c.devices(), func(d device) bool { return d.chip() != chip || d.isTwin() })
			require.Equal(t, slices.Compact(profilesOf(exclusive)), tested)
		}
		require.NotContains(t, c.nodeState(), "gpu-0 has MIG on")

		require.NoError(t, c.Node().Inject(sim.Fault{Call: "nvmlGpuInstanceCreateComputeInstance", Effect: sim.Ignore}))
		failed := c.kerf("selftest", "--chip=gpu-0", "--prepare-timeout=500ms", "--report-dir", "/host"+dir)
		failed.requireFailure(t, "attach both files")
		require.Regexp(t, `1g\.10gb .*FAILED`, failed.stdout)
		require.NoError(t, c.Node().ClearFaults())
		c.requireNothingLeft()
	})
}
