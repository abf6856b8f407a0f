package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-dra/kerf/test/rig"
)

func profiles(layout string) (selectors []string) {
	for _, profile := range strings.Fields(layout) {
		selectors = append(selectors, rig.Profile(profile))
	}
	return selectors
}

// fits reports whether claims for the templates, one after the other, are all granted.
func fits(s *rig.Scheduler, layout string) bool {
	return len(s.GrantAll(profiles(layout)...)) == len(strings.Fields(layout))
}

// census spells what a node publishes as count x profile = memory.
func census(r *rig.Rig) string {
	var kinds []string
	counts := map[string]int{}
	for _, device := range r.Devices() {
		memory := device.Capacity["memory"].Value
		kind := fmt.Sprintf("%s=%s", attributeOf(device, "profile"), &memory)
		if strings.HasPrefix(kind, "=") {
			kind = attributeOf(device, "type") + kind
		}
		if counts[kind]++; counts[kind] == 1 {
			kinds = append(kinds, kind)
		}
	}
	for i, kind := range kinds {
		kinds[i] = fmt.Sprintf("%dx%s", counts[kind], kind)
	}
	return strings.Join(kinds, " ")
}

func TestWhatEachAscendChipPublishes(t *testing.T) {
	t.Parallel()
	const b3 = "4xvir05_1c_16g=15Gi 2xvir10_3c_32g=30Gi 1xnpu=64Gi"
	for _, c := range []struct{ hardware, product, want, note string }{
		{"310p3", "Ascend310P3", "8xvir01=2690Mi 4xvir02=5381Mi 4xvir02_1c=5381Mi 6xvir04=10763Mi " +
			"6xvir04_3c=10763Mi 6xvir04_3c_ndvpp=10763Mi 6xvir04_4c_dvpp=10763Mi 1xnpu=21527Mi", ""},
		{"910a", "Ascend910A", "15xvir02=2Gi 7xvir04=4Gi 3xvir08=8Gi 1xvir16=16Gi 1xnpu=32Gi", ""},
		{"910a-32", "", "16xvir02=2Gi 8xvir04=4Gi 4xvir08=8Gi 2xvir16=16Gi 1xnpu=32Gi", ""},
		{"910a:mode=smp", "", "1xnpu=32Gi", "SMP"},
		{"910b2", "Ascend910B2", "4xvir06_1c_16g=15Gi 2xvir12_3c_32g=30Gi 1xnpu=64Gi", ""},
		{"910b3", "Ascend910B3", b3, ""},
		{"910b3:driver=old", "Ascend910B3", b3, ""},
		{"910b3:mode=vm", "", "1xnpu=64Gi", "virtual machines"},
		{"910b4", "Ascend910B4", "4xvir05_1c_8g=7Gi 2xvir10_3c_16g=14Gi 2xvir10_3c_16g_nm=14Gi 1xvir10_4c_16g_m=14Gi 1xnpu=32Gi", ""},
		{"910b4-1:names=32g", "Ascend910B4-1", b3, ""},
		{"910c", "Ascend910C", "2xnpu=64Gi 1xnpu-pair=128Gi", "multi-die-policy"},
		{"910c:driver=old", "", "2xnpu=64Gi 1xnpu-pair=128Gi", "multi-die-policy"},
		{"910c:policy=independent", "", "8xvir05_1c_16g=15Gi 4xvir10_3c_32g=30Gi 2xnpu=64Gi 1xnpu-pair=128Gi", ""},
	} {
		t.Run(c.hardware, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, c.hardware)
			require.Equal(t, c.want, census(r))
			require.Contains(t, attributeOf(r.Devices()[0], "productName"), c.product)
			notes := strings.Join(r.Inventory.Cards[0].Notes, " ")
			require.Contains(t, notes, c.note)
			require.Equal(t, c.note == "", notes == "")
		})
	}
}

func TestChipWithoutTableIsServedWhole(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "310")
	require.Equal(t, r.Chips(), names(r.Devices()))
	require.Contains(t, r.Nodes(r.Prepare(r.Claim("a", "npu-0"))...), "/dev/davinci0")
}

func Test310PLayouts(t *testing.T) {
	t.Parallel()
	scheduler := rig.New(t, "310p3").Scheduler()
	for _, layout := range []string{
		"vir04 vir04_3c", "vir04 vir04_3c_ndvpp", "vir04 vir02 vir02_1c", "vir04 vir02_1c vir01 vir01",
		"vir04_4c_dvpp vir04_3c_ndvpp",
		"vir04_3c vir02 vir02", "vir04_3c vir02 vir01 vir01", "vir04_3c vir01 vir01 vir01 vir01",
		"vir04_3c_ndvpp vir02 vir02", "vir04_3c_ndvpp vir02 vir01 vir01", "vir04_3c_ndvpp vir01 vir01 vir01 vir01",
		"vir02 vir02 vir02 vir02_1c", "vir02 vir02 vir02_1c vir01 vir01", "vir02 vir02_1c vir01 vir01 vir01 vir01",
		"vir02_1c vir01 vir01 vir01 vir01 vir01 vir01",
	} {
		require.True(t, fits(scheduler, layout), layout)
		reversed := strings.Fields(layout)
		slices.Reverse(reversed)
		require.True(t, fits(scheduler, strings.Join(reversed, " ")), reversed)
	}
	for template, tooMany := range map[string]int{"vir04 ": 2, "vir02 ": 4, "vir01 ": 8} {
		require.Len(t, scheduler.GrantAll(profiles(strings.Repeat(template, tooMany))...), tooMany-1)
	}
}

func Test310PGroupsAfterChurn(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "310p3")
	scheduler := r.Scheduler()
	var kept []string
	groups := map[int]bool{}
	var leaving []*resourceapi.ResourceClaim
	for _, device := range scheduler.GrantAll(profiles(strings.Repeat("vir01 ", 7))...) {
		claim := r.Claim(device, device)
		r.Prepare(claim)
		if _, dev, _ := r.Inventory.Find(device); groups[dev.Placement] {
			leaving = append(leaving, claim)
		} else {
			groups[dev.Placement], kept = true, append(kept, device)
		}
	}
	require.Len(t, leaving, 3)
	for _, claim := range leaving {
		r.Unprepare(claim)
	}
	require.Empty(t, scheduler.Grant(kept, rig.Profile("vir02")))
	_, err := r.Carve("npu-0", "vir02", -1)
	require.Error(t, err, "the hardware agrees")
	require.NotEmpty(t, scheduler.Grant(kept, rig.Profile("vir01")))
}

func TestMixingTemplates(t *testing.T) {
	t.Parallel()
	mixed, apart := rig.New(t, "910b4").Scheduler(), rig.New(t, "910b4", "{mixTemplates: false}").Scheduler()
	for layout, alike := range map[string]bool{
		strings.Repeat("vir05_1c_8g ", 4): true,
		"vir10_3c_16g vir10_3c_16g":       true,
		"vir10_3c_16g_nm vir10_3c_16g_nm": true,
		"vir10_3c_16g vir05_1c_8g":        false,
		"vir05_1c_8g vir10_3c_16g":        false,
		"vir10_3c_16g vir10_3c_16g_nm":    false,
		"vir10_4c_16g_m vir10_3c_16g_nm":  false,
	} {
		require.True(t, fits(mixed, layout), layout)
		require.Equal(t, alike, fits(apart, layout), layout)
	}
	require.Equal(t, "npu-0", apart.Grant(nil, rig.Named("npu-0")))
}

func TestTemplatesCanBeOverridden(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "910b2", `{match: {models: [Ascend910B2]}, templates: [
		{name: vir03_1c_8g, aiCores: 3, aiCPUs: 1, memory: 7680Mi},
		{name: vir06_1c_16g, aiCores: 6, aiCPUs: 1, memory: 14Gi},
		{name: vir99, aiCores: 99, memory: 1Gi}]}`, `{match: {chips: [npu-1]}, templates: []}`)
	require.Equal(t, "6xvir03_1c_8g=7680Mi 4xvir06_1c_16g=14Gi 2xvir12_3c_32g=30Gi 1xnpu=64Gi", census(r))
	require.Contains(t, r.Inventory.Cards[0].Notes[0], "vir99 does not fit")
}

func TestCountersDoNotFollowLiveValues(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "910b3")
	r.Prepare(r.Claim("a", quarter))
	require.Equal(t, r.Slices(), r.Twin().Slices())
}

func TestDuoCardIsNeverHalfSliced(t *testing.T) {
	t.Parallel()
	s := rig.New(t, "310p3-duo").Scheduler()
	require.Empty(t, s.Grant([]string{"npu-0"}, rig.Profile("vir01")))
	require.Empty(t, s.Grant([]string{"npu-0-vnpu-vir01-0"}, rig.Named("npu-1")))
	require.Equal(t, "npu-1", s.Grant([]string{"npu-0"}, "true"))
	require.True(t, fits(s, strings.Repeat("vir01 ", 14)))
}

func TestPairExcludesItsDies(t *testing.T) {
	t.Parallel()
	s := rig.New(t, "910c:4:policy=independent").Scheduler()
	require.Equal(t, "npu-2-pair", s.Grant([]string{"npu-1-vnpu-vir05-1c-16g-3"}, rig.Memory("100Gi")))
	require.Empty(t, s.Grant([]string{"npu-0-pair", "npu-2-pair"}, "true"))
}

func TestTopologyConstraints(t *testing.T) {
	t.Parallel()
	together := func(hardware string, held []string, count int64, attribute resourceapi.FullyQualifiedName) []string {
		return rig.New(t, hardware).Scheduler().Allocate(held, resourceapi.DeviceClaim{
			Requests:    []resourceapi.DeviceRequest{rig.Request("r", wholeChip, count)},
			Constraints: []resourceapi.DeviceConstraint{{MatchAttribute: new("npu.huawei.com/" + attribute)}},
		})
	}
	require.ElementsMatch(t, []string{"npu-4", "npu-5", "npu-6", "npu-7"}, together("910a:8", []string{"npu-1"}, 4, "hccsGroup"))
	require.Empty(t, together("910a:8", []string{"npu-1", "npu-6"}, 4, "hccsGroup"))
	require.ElementsMatch(t, []string{"npu-2", "npu-3"}, together("310p3-duo:4", []string{"npu-0"}, 2, "card"))
	require.Len(t, together("910b3:2", nil, 2, "hccsGroup"), 2)
	require.Empty(t, together("910b3:2:hccs=off", nil, 2, "hccsGroup"))
	require.Len(t, together("910c:4", nil, 2, "superPodID"), 2)
}
