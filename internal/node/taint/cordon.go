package taint

import (
	"context"
	"path"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/taintrule"
)

// cordonTimeout is well within the 10 s that Prometheus gives a scrape.
const cordonTimeout = 2 * time.Second

var cordoned = noSchedule(v1alpha1.TaintCordoned, "")

// Cordons reads the DeviceTaintRules that `kubectl kerf cordon` makes, one for each
// device of a chip. The rules cannot be selected by node, and a node watches nothing
// cluster-wide. So they are listed only on demand, from the API server's cache.
type Cordons struct {
	Client           kubernetes.Interface
	Driver, NodeName string

	mu       sync.Mutex
	rules    taintrule.Rules
	listedAt time.Time
}

// Gaps returns the devices of cordoned chips that no rule covers, because they have
// appeared since the cordon. Kerf taints those itself. If the rules cannot be listed,
// Gaps goes by the last listing, and also returns the error.
func (c *Cordons) Gaps(ctx context.Context, cards []device.Card) ([]string, error) {
	covered, err := c.covered(ctx, cards, 0)
	var gaps []string
	for _, card := range cards {
		gaps = append(gaps, gapsOn(card, covered)...)
	}
	return gaps, err
}

// Taint returns what the rules taint, by a listing that is at most maxAge old, or
// else by the last that succeeded. It leaves out the gaps, which Compute reports.
func (c *Cordons) Taint(ctx context.Context, cards []device.Card, gaps []string, maxAge time.Duration) Taint {
	covered, _ := c.covered(ctx, cards, maxAge)
	return Taint{DeviceTaint: cordoned, Devices: sets.List(covered.Delete(gaps...))}
}

// covered returns the cards' devices that a rule covers.
func (c *Cordons) covered(ctx context.Context, cards []device.Card, maxAge time.Duration) (sets.Set[string], error) {
	rules, err := c.list(ctx, maxAge)
	covered := sets.New[string]()
	for _, card := range cards {
		for _, dev := range card.Devices {
			if rules.Blocks(c.Driver, c.NodeName, dev.DeviceName) {
				covered.Insert(dev.DeviceName)
			}
		}
	}
	return covered, err
}

func (c *Cordons) list(ctx context.Context, maxAge time.Duration) (taintrule.Rules, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.listedAt) < maxAge {
		return c.rules, nil
	}
	ctx, cancel := context.WithTimeout(ctx, cordonTimeout)
	defer cancel()
	rules, err := taintrule.List(ctx, c.Client, metav1.ListOptions{
		LabelSelector:   v1alpha1.LabelPurpose + "=" + path.Base(v1alpha1.TaintCordoned),
		ResourceVersion: "0",
	})
	if err == nil {
		c.rules = rules.ForPool(c.Driver, c.NodeName)
	}
	c.listedAt = time.Now()
	return c.rules, err
}

// gapsOn returns the card's devices that are not covered, but share a chip with one that is.
func gapsOn(card device.Card, covered sets.Set[string]) (gaps []string) {
	// A device that spans chips gets a rule when any one of them is cordoned. So its
	// rule stands for all of them only if no single-chip device has a rule.
	singleChips, spannedChips := sets.New[string](), sets.New[string]()
	for _, dev := range card.Devices {
		switch {
		case !covered.Has(dev.DeviceName):
		case len(dev.Chips) == 1:
			singleChips.Insert(dev.Chips...)
		default:
			spannedChips.Insert(dev.Chips...)
		}
	}
	cordonedChips := singleChips
	if len(cordonedChips) == 0 {
		cordonedChips = spannedChips
	}
	for _, dev := range card.Devices {
		if !covered.Has(dev.DeviceName) && slices.ContainsFunc(dev.Chips, cordonedChips.Has) {
			gaps = append(gaps, dev.DeviceName)
		}
	}
	return gaps
}
