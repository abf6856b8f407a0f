package cluster

import (
	"fmt"
	"math"
	"strconv"
)

const mebibyte, gibibyte = 1 << 20, 1 << 30

// FormatBytes writes an amount of memory in GiB with at most one decimal, or in MiB if it is less than a GiB.
// It rounds down, so that a request for the written amount never misses what has that amount.
func FormatBytes(amount int64) string {
	if amount > 0 && amount < gibibyte {
		return fmt.Sprint(amount/mebibyte, "Mi")
	}
	return strconv.FormatFloat(math.Floor(float64(amount)*10/gibibyte)/10, 'f', -1, 64) + "Gi"
}

// FormatShare writes a share's size, as in "6Gi and 20% compute". A share of no compute has no cap, so it is "6Gi".
func FormatShare(memory, compute int64) string {
	if compute == 0 {
		return FormatBytes(memory)
	}
	return fmt.Sprintf("%s and %d%% compute", FormatBytes(memory), compute)
}
