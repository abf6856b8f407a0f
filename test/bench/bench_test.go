package main

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func h100s(t testing.TB) hardware {
	r := rig.New(t, typicalMix.models, "{shares: {enabled: false}}")
	return hardware{r.Vendor.Driver, r.Inventory.Cards}
}

func TestPackRejectsLess(t *testing.T) {
	t.Parallel()
	h, jobs := h100s(t), typicalMix.jobs(1, 5000, offeredLoad*float64(typicalMix.units))
	theirs, err := replay(t.Context(), h, 1, baseline, jobs)
	require.NoError(t, err)
	ours, err := replay(t.Context(), h, 1, packed, jobs)
	require.NoError(t, err)
	require.InDelta(t, 0.10, theirs.rejectedShare(), 0.02)
	require.LessOrEqual(t, ours.rejectedShare(), typicalMix.target*theirs.rejectedShare())
	late, err := replay(t.Context(), h, 1, lagging, jobs)
	require.NoError(t, err)
	require.Less(t, late.refused, theirs.refused)
}

func TestFollowersLetTheOrderFallBehind(t *testing.T) {
	t.Parallel()
	h, small := h100s(t), h100Sizes[0]
	// The first job leaves the second alone on the second GPU, which puts several slices out of order.
	jobs := []job{{h100Sizes[5], 1, 0, 0.5}, {small, 1, 0.01, 9}}
	writes := func(p policy, lastArrival float64) int {
		o, err := replay(t.Context(), h, 1, p, append(jobs, job{small, 1, lastArrival, 9}))
		require.NoError(t, err)
		return o.writes
	}
	require.Greater(t, writes(packed, 0.85), 2)
	require.Zero(t, writes(inBurst, 0.85), "all three are one burst")
	require.Zero(t, writes(lagging, 0.85), "the node is still taken for idle")
	require.Zero(t, writes(shortLived, 0.15), "after 1.5 s, the node knows of no job")
	require.Equal(t, 2, writes(shortLived, 0.85)-writes(shortLived, 0.65), "one slice a second")
}

func TestGrantIsWhatTheWholePoolGives(t *testing.T) {
	t.Parallel()
	h := h100s(t)
	for _, order := range []v1alpha1.Order{byName, v1alpha1.Pack} {
		n, live := newNode(h, order), []string{}
		for _, j := range typicalMix.jobs(1, 300, 1) {
			claim := resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{h.request("r", j.profile, 1)}}
			want, err := n.allocate(t.Context(), n.slices, claim)
			require.NoError(t, err)
			got, err := n.grant(t.Context(), j.profile)
			require.NoError(t, err)
			require.Equal(t, append(want, "")[0], got)
			if live = append(live, got); len(live) > 25 {
				n.held.Delete(live[0])
				live = live[1:]
			}
			n.reorder(n.held)
		}
	}
}

func TestJobGetsAllItsDevicesOrNone(t *testing.T) {
	t.Parallel()
	gpu := size{"7g.80gb", 7}
	o, err := replay(t.Context(), h100s(t), 1, packed, []job{{h100Sizes[0], 1, 0, 9}, {gpu, 8, 1, 9}, {gpu, 7, 2, 9}})
	require.NoError(t, err)
	require.Equal(t, 2, o.admitted)
	require.Equal(t, 56, o.refused)
}

func TestReadTrace(t *testing.T) {
	read := func(text string) ([]tracePod, error) {
		path := filepath.Join(t.TempDir(), "trace.csv")
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		return readTrace(path)
	}
	const heading = "num_gpu,gpu_milli,creation_time,deletion_time\r\n"
	jobs, err := read("\ufeff" + heading + "2,1000,5,9\r\n0,0,0,1\r\n,,,\r\n1, 460,1,3\r\n")
	require.NoError(t, err)
	require.Equal(t, []tracePod{{job{size{"4g.40gb", 4}, 1, 1, 2}, 460}, {job{size{"7g.80gb", 7}, 2, 5, 4}, 1000}}, jobs)
	_, err = read(heading + "1,half,1,3\n")
	require.ErrorContains(t, err, `trace.csv:2: gpu_milli is "half"`)
	for _, text := range []string{"", "name;num_gpu\n"} {
		_, err = read(text)
		require.ErrorContains(t, err, "separated by commas")
		require.NotErrorIs(t, err, io.EOF)
	}
}
