package driver

import (
	"context"
	"path"
	"slices"
	"sync"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/inventory"
)

// `kubectl kerf cordon` makes a DeviceTaintRule for each device of a chip. The
// rules cannot be selected by node, and a node watches nothing cluster-wide. So
// Kerf reads them, from the API server's cache, only for a scrape of its metrics
// and when its devices have changed.

// cordonTimeout is well within the 10 s that Prometheus gives a scrape.
const cordonTimeout = 2 * time.Second

var cordonTaint = resourceapi.DeviceTaint{Key: v1alpha1.TaintCordoned, Effect: resourceapi.DeviceTaintEffectNoSchedule}

// cordonedDevices returns the node's devices that a cordon's rule names.
func (d *Driver) cordonedDevices(ctx context.Context) (sets.Set[string], error) {
	ctx, cancel := context.WithTimeout(ctx, cordonTimeout)
	defer cancel()
	rules, err := d.Client.ResourceV1().DeviceTaintRules().List(ctx, metav1.ListOptions{
		LabelSelector:   v1alpha1.LabelPurpose + "=" + path.Base(v1alpha1.TaintCordoned),
		ResourceVersion: "0",
	})
	if apierrors.IsNotFound(err) { // before Kubernetes 1.37 there are no such rules
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	named := sets.New[string]()
	for _, rule := range rules.Items {
		s := rule.Spec.DeviceSelector
		if s != nil && ptr.Deref(s.Driver, "") == d.Vendor.Driver && ptr.Deref(s.Pool, "") == d.NodeName {
			named.Insert(ptr.Deref(s.Device, ""))
		}
	}
	return named, nil
}

// cordonRules returns the published devices that cordons' rules taint, as a ban
// for the metrics. It may be one interval old.
func (d *Driver) cordonRules(catalog *inventory.Snapshot, f findings) ban {
	cordoned, _ := d.cordonsNoOlderThan(context.Background(), d.Interval) // a scrape makes do with the last answer
	b := ban{taint: cordonTaint}
	for _, name := range sets.List(cordoned) {
		if _, _, published := catalog.Find(name); published && !slices.Contains(f.cordonGaps, name) {
			b.devices = append(b.devices, name)
		}
	}
	return b
}

// cordonGaps returns the devices of cordoned chips that no rule names, because
// they have appeared since the cordon.
func cordonGaps(card device.Card, cordoned sets.Set[string]) (gaps []string) {
	// The rule of a device that spans chips may be there for only one of them.
	// It stands for all only if none of them has rules of its own.
	single, spanned := sets.New[string](), sets.New[string]()
	for _, dev := range card.Devices {
		if cordoned.Has(dev.DeviceName) && len(dev.Chips) == 1 {
			single.Insert(dev.Chips...)
		} else if cordoned.Has(dev.DeviceName) {
			spanned.Insert(dev.Chips...)
		}
	}
	chips := single
	if len(single) == 0 {
		chips = spanned
	}
	for _, dev := range card.Devices {
		if chips.HasAny(dev.Chips...) && !cordoned.Has(dev.DeviceName) {
			gaps = append(gaps, dev.DeviceName)
		}
	}
	return gaps
}

// cordonCache has the node's devices that a cordon's rule names.
type cordonCache struct {
	mu    sync.Mutex
	named sets.Set[string]
	read  time.Time
}

// cordonsNoOlderThan returns the cordoned devices. If the rules cannot be read,
// it returns what was last known, with the error.
func (d *Driver) cordonsNoOlderThan(ctx context.Context, age time.Duration) (sets.Set[string], error) {
	d.cordons.mu.Lock()
	defer d.cordons.mu.Unlock()
	if time.Since(d.cordons.read) < age {
		return d.cordons.named, nil
	}
	named, err := d.cordonedDevices(ctx)
	if err == nil {
		d.cordons.named = named
	}
	d.cordons.read = time.Now()
	return d.cordons.named, err
}

// findCordonGaps reads the rules before other devices are published. While there
// are gaps, or the rules cannot be read, it reads them again from time to time.
func (p *publisher) findCordonGaps(ctx context.Context, catalog *inventory.Snapshot, f findings) []string {
	changed := catalog != p.shown.catalog
	if !changed && (len(f.cordonGaps) == 0 && !p.cordonsUnread || time.Now().Before(p.cordonsDue)) {
		return f.cordonGaps
	}
	cordoned, err := p.cordonsNoOlderThan(ctx, 0)
	p.log.report(ctx, "Cannot list the cordons", err)
	p.cordonsUnread, p.cordonsDue = err != nil, time.Now().Add(relistRounds*p.Interval)
	var gaps []string
	for _, card := range catalog.Cards {
		gaps = append(gaps, cordonGaps(card, cordoned)...)
	}
	p.board.update(func() { p.board.findings.cordonGaps = gaps })
	return gaps
}
