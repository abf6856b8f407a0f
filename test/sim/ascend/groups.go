package ascend

// A 310P has four function groups. A group holds the cores of one vNPU, or two
// cores on which up to two one-core vNPUs take turns.
const (
	groupCount    = 4
	minGroupCores = 2
)

// chooseGroup returns the group for a new vNPU of so many cores: the wanted
// one or, given Any, a half-empty one before the lowest unused one.
func chooseGroup(vnpus []VNPU, chipCores, cores int, wanted uint32) (uint32, error) {
	var used [groupCount]int
	for _, v := range vnpus {
		used[v.Group] += v.AICores
	}
	ungrouped := chipCores
	for _, n := range used {
		if n > 0 {
			ungrouped -= max(n, minGroupCores)
		}
	}
	find := func(withCores int) (uint32, bool) {
		for group := range uint32(groupCount) {
			if used[group] == withCores && (wanted == Any || wanted == group) {
				return group, true
			}
		}
		return 0, false
	}
	if group, ok := find(1); ok && cores == 1 {
		return group, nil
	}
	if group, ok := find(0); ok && ungrouped >= max(cores, minGroupCores) {
		return group, nil
	}
	return 0, refuse(ErrBadParameter, "the function group is taken, or too few cores are outside groups")
}
