package hami

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

// convertQuota carries over the keys of a ResourceQuota that kerf-controller enforces, and names those that will limit nothing.
func (r *rewriter) convertQuota(quota object, hard *yaml.Node) {
	enforcedAs := map[string]string{r.models.hami.memory: "limits." + gpuMemory, r.models.hami.cores: "limits." + gpuCores}
	for _, key := range keysExcept(hard) {
		scope, name, _ := strings.Cut(key, ".")
		enforced, counted := enforcedAs[name], name == gpuCount || r.models.countsNPUs(name)
		budget := v1alpha1.QuotaGPUMemory
		if strings.HasPrefix(name, npuDomain) {
			budget = v1alpha1.QuotaNPUMemory
		}
		switch {
		case name == r.models.hami.memory && r.models.hami.factor > 1:
			r.obstacle("unchanged: %s has %.253s in units of %d MiB; write %s in its place", quota.title, key, r.models.hami.factor, budget)
		case key == enforced:
			r.note("left as it is: %s of %s, which kerf-controller enforces, also on whole GPUs and partitions", key, quota.title)
		case enforced != "" && slices.Contains([]string{"requests", "limits"}, scope) && get(hard, enforced) == nil:
			hard.Content[indexOf(hard, key)].Value = enforced
			r.changed = true
			r.note("corrected: %s has %s, which kerf-controller enforces, in place of %.253s", quota.title, enforced, key)
		case sharingResource.MatchString(key) || counted && scope == "limits":
			r.obstacle("unchanged: %s still has %.253s, which will limit nothing; %s caps the memory", quota.title, key, budget)
		case counted:
			r.note("take care: %s has %s, which counts whole chips, and no partition or share; %s counts the memory of all",
				quota.title, key, budget)
		}
	}
}
