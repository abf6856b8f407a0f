package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

// filterTimeout is how long the scheduler lets the allocator search one node.
const filterTimeout = 10 * time.Second

func searchCommand() *cobra.Command {
	return &cobra.Command{Use: "search", Short: "How long the allocator searches for claims of several devices", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return search(cmd.Context()) }}
}

func search(ctx context.Context) error {
	h, err := discover(ctx, typicalMix.models)
	if err != nil {
		return err
	}
	const small = "1g.10gb"
	claim := func(requests ...resourceapi.DeviceRequest) resourceapi.DeviceClaim {
		for i := range requests {
			requests[i].Name = fmt.Sprint("r", i)
		}
		return resourceapi.DeviceClaim{Requests: requests}
	}
	smalls, gpu := func(count int64) resourceapi.DeviceRequest { return h.request("", small, count) }, h.request("", whole, 1)
	nineRequests := slices.Repeat([]resourceapi.DeviceRequest{smalls(1)}, 9)
	sameChip := claim(smalls(8))
	sameChip.Constraints = []resourceapi.DeviceConstraint{{MatchAttribute: new(resourceapi.FullyQualifiedName(h.driver + "/parentUUID"))}}

	t := table{{"THE CLAIM ASKS FOR, AND THE NODE HAS", "NAME ORDER", "PACK"}}
	for _, c := range []struct {
		name string
		// busy is how many 1g each GPU has.
		busy  []int
		claim resourceapi.DeviceClaim
	}{
		{"32 partitions of 1g; no pods", nil, claim(smalls(32))},
		{"13 partitions of 1g; room for 12", []int{7, 7, 7, 7, 7, 7, 1, 1}, claim(smalls(13))},
		{"21 partitions of 1g; room for 20", []int{7, 7, 7, 7, 2, 2, 2, 2}, claim(smalls(21))},
		{"9 partitions of 1g, in nine requests; room for 8", slices.Repeat([]int{6}, 8), claim(nineRequests...)},
		{"9 partitions of 1g, in one request; room for 8", slices.Repeat([]int{6}, 8), claim(smalls(9))},
		{"8 partitions of 1g on the same GPU; GPUs that hold at most 7", nil, sameChip},
		{"5 partitions of 1g, and then a whole GPU; one idle GPU", []int{0, 1, 1, 1, 1, 1, 1, 1}, claim(smalls(5), gpu)},
		{"4 partitions of 1g, and then a whole GPU; no idle GPU", slices.Repeat([]int{1}, 8), claim(smalls(4), gpu)},
		{"a whole GPU, and then 4 partitions of 1g; no idle GPU", slices.Repeat([]int{1}, 8), claim(gpu, smalls(4))},
	} {
		row := []string{c.name}
		for _, order := range []v1alpha1.Order{byName, v1alpha1.Pack} {
			n := newNode(h, order)
			for gpu, count := range c.busy {
				for slot := range count {
					n.held.Insert(fmt.Sprintf("gpu-%d-mig-1g10gb-19-%d", gpu, 6-slot))
				}
			}
			n.reorder(n.held)
			limited, cancel := context.WithTimeout(ctx, filterTimeout)
			began := time.Now()
			granted, err := n.allocate(limited, n.slices, c.claim)
			took := time.Since(began)
			cancel()
			switch {
			case err != nil && took < filterTimeout:
				return err
			case err != nil:
				row = append(row, "gives up")
			case len(granted) > 0:
				row = append(row, "granted in "+round(took))
			default:
				row = append(row, "refused in "+round(took))
			}
		}
		t.add(row...)
	}
	t.print("The allocator's search of one node with 8 H100")
	return nil
}

func round(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }
