package e2e

import (
	"bytes"
	"os"
	"regexp"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/test/lab"
	"github.com/kerf-dra/kerf/test/rig"
	"github.com/kerf-dra/kerf/test/sim"
)

func TestRecoveryFromRestarts(t *testing.T) {
	t.Parallel()
	c := startCluster(t, briskLab("h100-80:2,910b3:2"))

	c.run("kill -9", func(_ *testing.T, c *cluster) {
		r := c.startResidents("gpu", "mig", "npu", "vnpu")
		c.killComponent(lab.Driver)
		r = c.restartResidents(r)
		c.startComponent(lab.Driver)
		c.startResidents("next-mig", "next-vnpu")
		c.stop("next-mig", "next-vnpu")
		c.requireResidentsUntouched(r)
		c.stop(r.pods...)
		c.requireNothingLeft()
	})

	c.run("kubelet restart", func(t *testing.T, c *cluster) {
		r := c.startResidents("mig", "vnpu")
		before, devices := c.slices(), c.devices()
		c.killComponent(lab.Kubelet)
		c.startComponent(lab.Kubelet)
		c.awaitSlicesReplaced(before)
		require.ElementsMatch(t, devices, c.devices())
		c.startResidents("next-mig", "next-vnpu")
		c.stop("next-mig", "next-vnpu")
		c.requireResidentsUntouched(r)
		c.stop(r.pods...)
		c.requireNothingLeft()
	})

	c.run("force deletion", func(t *testing.T, c *cluster) {
		old := c.startResidents("old-mig", "old-vnpu")
		// Stopped, they cannot act on SIGTERM.
		for _, id := range old.containers {
			c.signalContainer(id, syscall.SIGSTOP)
		}
		// Both chips of each vendor, so that one is the old pod's. The toleration
		// stands for a scheduler that is quicker than Kerf's taint.
		for name, class := range map[string]string{"gpus": lab.GPUClass, "npus": lab.NPUClass} {
			both := request(name, class, 2)
			both.Exactly.Tolerations = []resourceapi.DeviceToleration{{Key: v1alpha1.TaintWithheld, Value: "in-use"}}
			c.createClaim(name, both)
		}
		c.createPod("gpus", "gpus")
		c.createPod("npus", "npus")
		c.forceDeleteResidents(old.pods...)
		c.eventually(func(t *assert.CollectT) {
			log, err := c.Log(lab.Driver)
			require.NoError(t, err)
			for _, pod := range old.pods {
				require.Regexp(t, "no room for it beside .* of claim default/"+pod, log)
			}
		})
		require.Equal(t, old.partitions, c.partitions())
		c.awaitWarning("DevicesWithheld", `gpu-\d \(kerf.dev/withheld=in-use\).*-mig-\S+ of claim [0-9a-f-]{36} `)

		for _, id := range old.containers {
			_ = c.trySignal(id, syscall.SIGCONT) // this only saves time, and the kubelet may have killed the container by now
		}
		c.requireSees(c.probe("gpus"), c.device("gpu-0"), c.device("gpu-1"))
		c.requireSeesNPUs(c.probe("npus"), "npu-0", "npu-1")
		c.requireCarved(c.device("gpu-0"), c.device("gpu-1"))
		c.stop("gpus", "npus")
		c.deleteClaims(old.pods...)
		c.requireNothingLeft()
	})
}

// awaitSlicesReplaced waits until as many slices exist as before, all of them new.
func (c *cluster) awaitSlicesReplaced(before []resourceapi.ResourceSlice) {
	c.t.Helper()
	c.eventually(func(t *assert.CollectT) {
		list, err := c.Client().ResourceV1().ResourceSlices().List(c.t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		require.Equal(t, len(before), len(list.Items))
		for _, slice := range list.Items {
			require.False(t, slices.ContainsFunc(before, func(old resourceapi.ResourceSlice) bool { return old.UID == slice.UID }), slice.Name)
		}
	})
}

func TestRecoveryFromReboots(t *testing.T) {
	t.Parallel()
	c := startCluster(t, briskLab("h100-80:2,910b3:2"))
	// Each case has new pods: the kubelet delays a container's second restart.
	release := func(c *cluster, r residents) {
		c.stop(r.pods...)
		require.Empty(c.t, c.partitions())
		// A vNPU's record waits out the grace period for a replay.
		c.eventually(func(t *assert.CollectT) {
			journal, _ := c.driverFiles()
			require.Empty(t, journal)
		})
		c.requireNothingLeft()
		c.awaitChipsWithTaints()
	}

	c.run("the host replays before Kerf starts", func(t *testing.T, c *cluster) {
		r := c.startResidents("gpu", "mig", "npu", "vnpu")
		c.recordVNPUsOnHost()
		require.NoError(t, c.Reboot(t.Context(), lab.RebootOptions{NoDriver: true}))
		replayed := c.partitions()
		require.Len(t, replayed, 1)
		c.startComponent(lab.Driver)
		r = c.reviveResidents(r)
		require.Len(t, r.partitions, 2)
		require.Subset(t, r.partitions, replayed)
		require.Empty(t, c.warningsOfReason(t, "PartitionLost"))
		release(c, r)
	})

	c.run("the host replays late", func(t *testing.T, c *cluster) {
		r := c.startResidents("mig", "vnpu")
		c.recordVNPUsOnHost()
		require.NoError(t, c.Reboot(t.Context(), lab.RebootOptions{NoReplay: true}))
		r = c.reviveResidents(r)
		require.Len(t, r.partitions, 2)
		require.NoError(t, c.Node().Replay())
		c.requireResidentsUntouched(r)
		release(c, r)
	})

	c.run("others have the old ids", func(t *testing.T, c *cluster) {
		r := c.startResidents("mig", "vnpu")
		require.NoError(t, c.Reboot(t.Context(), lab.RebootOptions{NoReplay: true, NoDriver: true}))
		gi, vnpu := r.partitions[0], r.partitions[1]
		// A GPU instance's id goes with its place, so this one is also in the way.
		otherGI, otherVNPU := c.usurpID(gi, "1g.10gb+me", gi.Start), c.usurpID(vnpu, "vir10_3c_32g", -1)
		c.startComponent(lab.Driver)
		c.awaitChipsWithTaints(gi.Chip+" occupied", vnpu.Chip+" occupied")
		require.Subset(t, c.partitions(), []sim.Partition{otherGI, otherVNPU})
		require.NotContains(t, c.cdiFiles(t), otherGI.DeviceNodes[len(otherGI.DeviceNodes)-1])

		require.NoError(t, c.Node().Destroy(otherGI.Chip, otherGI.ID))
		r = c.reviveResidents(r)
		require.Len(t, r.partitions, 3)
		require.NotContains(t, c.probe("vnpu").DevicePaths(), otherVNPU.DeviceNodes[0])
		c.deletePods(r.pods...)
		require.Equal(t, []sim.Partition{otherVNPU}, c.partitions())
		require.NoError(t, c.Node().Destroy(otherVNPU.Chip, otherVNPU.ID))
		c.deleteClaims(r.pods...)
		release(c, residents{})
	})
}

// usurpID makes by hand a different partition with the id of one that has gone.
func (c *cluster) usurpID(gone sim.Partition, profile string, start int) sim.Partition {
	c.t.Helper()
	p, err := c.Node().Carve(gone.Chip, profile, start)
	require.NoError(c.t, err)
	require.Equal(c.t, gone.ID, p.ID)
	return p
}

// reviveResidents waits for pods to run again after a reboot. The kubelet tried
// them before Kerf was there, and an update spares them its minute's wait.
func (c *cluster) reviveResidents(r residents) residents {
	c.t.Helper()
	for _, pod := range r.pods {
		_, err := c.Client().CoreV1().Pods(namespace).Patch(c.t.Context(), pod, types.MergePatchType,
			[]byte(`{"metadata": {"annotations": {"retry": "now"}}}`), metav1.PatchOptions{})
		require.NoError(c.t, err)
	}
	c.awaitNewContainers(r)
	return c.awaitResidents(r.pods...)
}

func TestRecoveryOfTheJournal(t *testing.T) {
	t.Parallel()
	c := startCluster(t, briskLab("h100-80:2,910b3:2"))

	for _, test := range []struct {
		name string
		// rewrite returns a record's new content. Without it the journal is deleted.
		rewrite func(record []byte) []byte
		loseCDI bool
	}{
		{name: "lost with the CDI files", loseCDI: true},
		{name: "damaged", rewrite: func(record []byte) []byte { return record[:len(record)/2] }},
	} {
		c.run(test.name, func(t *testing.T, c *cluster) {
			r := c.startResidents("gpu", "mig", "npu", "vnpu")
			c.killComponent(lab.Driver)
			journal, cdi := c.driverFiles()
			require.Len(t, journal, len(r.pods))
			var unreadable []string
			for _, file := range c.journals() {
				if test.rewrite == nil {
					require.NoError(t, os.Remove(file))
					continue
				}
				text, err := os.ReadFile(file)
				require.NoError(t, err)
				for _, record := range rig.Records(t, file) {
					rewritten := test.rewrite([]byte(record))
					text = bytes.Replace(text, []byte(record), rewritten, 1)
					unreadable = append(unreadable, string(rewritten))
				}
				require.NoError(t, os.WriteFile(file, text, 0o600))
			}
			if test.loseCDI {
				for _, file := range cdi {
					require.NoError(t, os.Remove(file))
				}
			}

			c.startComponent(lab.Driver)
			c.eventually(func(t *assert.CollectT) {
				journalNow, cdiNow := c.driverFiles()
				require.ElementsMatch(t, subjects(journal), subjects(journalNow))
				require.False(t, slices.ContainsFunc(journalNow, func(record string) bool { return slices.Contains(unreadable, record) }))
				require.Equal(t, cdi, cdiNow)
			})
			c.requireResidentsUntouched(r)
			c.restartResidents(r)
			c.stop(r.pods...)
			c.requireNothingLeft()
			require.Subset(t, c.recordsSetAside(), unreadable)
			require.Empty(t, c.warningsOfReason(t, "DevicesWithheld"), "a pod's partition passed for someone else's")
		})
	}
}

var subjectFields = regexp.MustCompile(`"uid":"[^"]*"|"device":"[^"]*"|"card":{[^}]*}`)

// subjects returns the claim, the device and the card of each record.
func subjects(records []string) (found [][]string) {
	for _, record := range records {
		found = append(found, subjectFields.FindAllString(record, -1))
	}
	return found
}

// recordsSetAside returns the lines of the journals that Kerf could not read.
func (c *cluster) recordsSetAside() (records []string) {
	c.t.Helper()
	for _, file := range c.glob(lab.KubeletDir + "/plugins/*/journal-unreadable/*") {
		records = append(records, rig.Records(c.t, file)...)
	}
	return records
}
