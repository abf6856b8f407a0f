package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// ProcessTree returns a process's id, followed by those of its descendants.
func ProcessTree(pid int) []int {
	pids := []int{pid}
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid)) // fails only for a bad pattern
	for _, list := range lists {
		children, _ := os.ReadFile(list) // the thread may have ended
		for field := range strings.FieldsSeq(string(children)) {
			if child, err := strconv.Atoi(field); err == nil {
				pids = append(pids, ProcessTree(child)...)
			}
		}
	}
	return pids
}
