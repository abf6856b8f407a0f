package explain

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
)

func TestWhyAShareWaits(t *testing.T) {
	runCases(t, map[string]podCase{
		"memory": {func(s scene) {
			s.AddTwin("gpu-0").RunShare("a", "gpu-0", 20, 20)
			s.WaitForShare("p", 6, 20)
		}, Full, `a share of 6Gi and 20% compute \(too little memory left\). gpu-0-shared has 4Gi left. Held by default/a`, ""},
		"compute": {func(s scene) {
			s.AddTwin("gpu-0").RunShare("a", "gpu-0", 2, 90)
			s.WaitForShare("p", 6, 20)
		}, Full, `too little compute left.* has 10% compute left`, "memory"},
		"shares": {func(s scene) {
			s.AddTwin("gpu-0")
			for i := range clustertest.MaxShares {
				s.RunShare(fmt.Sprint("a", i), "gpu-0", 1, 0)
			}
			s.WaitForShare("p", 1, 0)
		}, Full, `no share left.* all of its 6 shares taken`, "memory"},
		"partitioned and held whole": {func(s scene) {
			s.AddTwin("gpu-0").AddT4("gpu-1").Run("a", small, "gpu-0-1g-0")
			s.Run("b", gpu, "gpu-1")
			s.WaitForShare("p", 1, 0)
		}, Full, `gpu-0 is partitioned, gpu-1 is held whole`, ""},
		"of a partition, behind shares of the GPU": {func(s scene) {
			s.AddTwin("gpu-0").AddTwin("gpu-0-2g-0").RunShare("a", "gpu-0", 1, 0)
			s.Wait("p", clustertest.SharedMIG, 1).Sharing(1, 0)
		}, Full, `gpu-0 is shared whole`, ""},
		"one of two devices": {func(s scene) {
			s.AddTwin("gpu-0").AddT4("gpu-1").Run("a", gpu, "gpu-1")
			s.WaitForShare("p", 1, 0).Request().Count = 2
		}, Full, `needs 2 shares of 1Gi \(held whole\)`, ""},
		"enough on two devices together": {func(s scene) {
			s.AddT4("gpu-1").AddT4("gpu-2").RunShare("a", "gpu-1", 12, 0)
			s.RunShare("b", "gpu-2", 12, 0)
			s.WaitForShare("p", 6, 0)
		}, Fragmented, `gpu-1-shared has 4Gi left, gpu-2-shared has 4Gi left. In the way on node: default/a\.`, ""},
		"partitions that would fit on one GPU": {func(s scene) {
			s.AddTwin("gpu-0").AddA30("gpu-1").AddTwin("gpu-1").Run("a", small, "gpu-0-1g-0")
			s.Run("b", small, "gpu-1-1g-0")
			s.WaitForShare("p", 1, 0)
		}, Fragmented, `gpu-0 is partitioned, gpu-1 is partitioned. In the way on node: default/a\.`, ""},
		"a partition in the place of the one that has a twin": {func(s scene) {
			s.AddTwin("gpu-0-2g-0").Run("a", small, "gpu-0-1g-0")
			s.Wait("p", clustertest.SharedMIG, 1).Sharing(1, 0)
		}, Fragmented, `In the way on node: default/a\.`, ""},
		"more memory than any device": {func(s scene) { s.AddTwin("gpu-0").AddT4("gpu-1").WaitForShare("p", 30, 0) },
			TooLarge, `larger than any device.* at most 24Gi\.`, ""},
		"more compute than any device": {func(s scene) { s.AddTwin("gpu-0").WaitForShare("p", 1, 150) },
			TooLarge, `at most 100 of compute`, ""},
		"switched off": {func(s scene) { s.AddTwin("gpu-0-2g-0").WaitForShare("p", 1, 0) },
			NoSuchDevice, `No GPU offers shares.*shares.enabled`, ""},
		"not for partitions": {func(s scene) { s.AddTwin("gpu-0").Wait("p", clustertest.SharedMIG, 1).Sharing(1, 0) },
			NoSuchDevice, `shares.profiles`, ""},
		"a taint": {func(s scene) {
			s.AddTwin("gpu-0").RunShare("a", "gpu-0", 1, 0)
			s.Taint("gpu-0", "example.com/broken", "")
			s.WaitForShare("p", 1, 0)
		}, Tainted, `example.com/broken on gpu-0`, ""},
		"a template that the controller has not made": {func(s scene) {
			pod := withoutClaim(s)
			pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: new("kerf-share-gpu-1x-3000mi-0c")}}
			addEvent(s, pod.UID, "FailedResourceClaimCreation", `resource claim template "kerf-share-gpu-1x-3000mi-0c": not found`)
		}, MissingClaim, `check that kerf-controller runs`, "Create the"},
	})
}

func TestWhyAPodWaitsBehindShares(t *testing.T) {
	behind := func(class string) func(scene) {
		return func(s scene) {
			s.AddTwin("gpu-0").RunShare("a", "gpu-0", 1, 0)
			s.Wait("p", class, 1)
		}
	}
	const says = `needs 1, 0 free. Shares are on gpu-0-shared, .* last share .* Held by default/a`
	runCases(t, map[string]podCase{
		"a whole GPU": {behind(gpu), Full, says, ""},
		"a partition": {behind(small), Full, says, ""},
		"shares that would fit on one GPU": {func(s scene) {
			s.AddTwin("gpu-0").AddA30("gpu-1").AddTwin("gpu-1").RunShare("a", "gpu-0", 6, 0)
			s.RunShare("b", "gpu-0", 6, 0)
			s.RunShare("c", "gpu-1", 6, 0)
			s.Wait("p", gpu, 1)
		}, Fragmented, `Shares are on gpu-0-shared, gpu-1-shared.* In the way on node: default/c\.`, ""},
	})
}
