package ascend

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
)

const gib = 1024 * device.MiB

func testChip(f family, aiCores, memory int64) chip {
	return chip{name: "npu-0", family: f, aiCores: aiCores, memory: memory, attributes: device.Attributes{}}
}

// fitsTogether returns a function that says whether vNPUs, named like "vir01-0", can all be allocated.
func fitsTogether(t *testing.T, c chip, settings v1alpha1.Settings) func(names ...string) bool {
	l := newLayout(c, tableFor(c, settings.Templates))
	devices, _, err := l.vnpus(settings)
	require.NoError(t, err)
	byName := map[string]device.CounterSets{}
	for _, dev := range devices {
		byName[strings.TrimPrefix(dev.DeviceName, "npu-0-vnpu-")] = dev.ConsumesCounters
	}
	return func(names ...string) bool {
		free := device.CounterSets{}
		free.Add(l.whole().ConsumesCounters)
		for _, name := range names {
			require.Contains(t, byName, name)
			if !free.Covers(byName[name]) {
				return false
			}
			free.Sub(byName[name])
		}
		return true
	}
}

func TestFamiliesGoByTheReportedName(t *testing.T) {
	for name, want := range map[string]family{
		"310P3": family310P, "910B": family910A, "910ProA": family910A, "910B3": family910B,
		"Ascend910": family910C, "910_9392": family910C, "310B1": "", "310P3vir02": "",
	} {
		require.Equal(t, want, familyOf(name), name)
	}
}

func TestEveryBuiltInTemplateIsValidAndFits(t *testing.T) {
	for _, table := range tables() {
		require.Empty(t, validateSettings(nil, v1alpha1.Settings{Templates: table.Templates}))
		cores := map[family]int64{family310P: 8, family910A: 30}[table.Family] + table.MinCores
		c := testChip(table.Family, cores, table.Memory.Value())
		_, notes, err := newLayout(c, tableFor(c, nil)).vnpus(v1alpha1.Settings{})
		require.NoError(t, err)
		require.Empty(t, notes, table.Family)
	}
}

func TestTemplatesScaleWithTheChipAndYieldToTheOperators(t *testing.T) {
	own := v1alpha1.Template{Name: "vir02", AICores: 2, Memory: resource.MustParse("5Gi")}
	memory := map[string][]int64{}
	for _, template := range tableFor(testChip(family310P, 8, 24*gib), []v1alpha1.Template{own}).Templates {
		memory[template.Name] = append(memory[template.Name], template.Memory.Value())
	}
	require.Equal(t, []int64{3 * gib}, memory["vir01"])
	require.Equal(t, []int64{5 * gib}, memory["vir02"])
	require.EqualValues(t, 6*gib, tables()[0].Templates[0].Memory.Value(), "the built-in table is unchanged")
}

func TestA310PIsLimitedByItsFunctionGroups(t *testing.T) {
	fits := fitsTogether(t, testChip(family310P, 8, 48*gib), v1alpha1.Settings{})
	require.True(t, fits("vir01-0", "vir01-1", "vir02-1"))
	for _, vir02 := range []string{"vir02-0", "vir02-1", "vir02-2", "vir02-3"} {
		require.False(t, fits("vir01-0", "vir01-2", "vir01-4", "vir01-6", vir02), "four cores are free, but no whole group")
	}
}

func TestTemplatesMixUnlessForbidden(t *testing.T) {
	c := testChip(family910B, 20, 64*gib)
	require.True(t, fitsTogether(t, c, v1alpha1.Settings{})("vir05-1c-16g-0", "vir10-3c-32g-1"))
	fits := fitsTogether(t, c, v1alpha1.Settings{MixTemplates: new(false)})
	require.False(t, fits("vir05-1c-16g-0", "vir10-3c-32g-1"))
	require.True(t, fits("vir10-3c-32g-0", "vir10-3c-32g-1"))
	require.True(t, fits("vir05-1c-16g-0", "vir05-1c-16g-1", "vir05-1c-16g-2", "vir05-1c-16g-3"))
}

func TestAVNPUKeepsItsDuoSiblingFromBeingUsedWhole(t *testing.T) {
	c := testChip(family310P, 8, 48*gib)
	sliced := newLayout(c, tableFor(c, nil))
	c.name = "npu-1"
	sibling := newLayout(c, tableFor(c, nil))
	sliced.coupleTo("npu-1")
	sibling.coupleTo("npu-0")
	vnpus, _, err := sliced.vnpus(v1alpha1.Settings{})
	require.NoError(t, err)

	free := device.CounterSets{}
	free.Add(device.CounterSets{"npu-0": sliced.totals, "npu-1": sibling.totals})
	require.True(t, free.Covers(sibling.whole().ConsumesCounters))
	free.Sub(vnpus[0].ConsumesCounters)
	require.False(t, free.Covers(sibling.whole().ConsumesCounters))
}
