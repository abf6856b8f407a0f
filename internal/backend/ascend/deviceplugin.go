package ascend

import "regexp"

var (
	pluginResources = regexp.MustCompile(`^huawei\.com/(Ascend|npu)`)
	// Huawei's plugin ends its ids, of chips and of vNPUs, in the physical id.
	pluginID = regexp.MustCompile(`^(?:Ascend|npu).*-(\d+)$`)
)

// pluginChip returns the chip behind an id of Huawei's device plugin, or "".
func pluginChip(id string) string {
	if match := pluginID.FindStringSubmatch(id); match != nil {
		return chipPrefix + match[1]
	}
	return ""
}
