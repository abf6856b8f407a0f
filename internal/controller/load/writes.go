package load

import (
	"cmp"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster/load"
)

const (
	// maxDevices bounds the size of an object, to about 300 kB. The CRD has the same limit.
	maxDevices = 1000
	// writeCost is the time that one write uses of a round's budget, which is the interval. So the job makes at most two
	// writes a second, however many namespaces and pods there are. deviceCost bounds the bytes in the same way.
	writeCost, deviceCost = 500 * time.Millisecond, 5 * time.Millisecond
	// renewAfter is the age at which an object is written even if its figures are the same, to show that they still hold.
	renewAfter = 5 * time.Minute
	// materialPercent is the least change that is worth a write, in points of utilization or in percent of a device's memory.
	materialPercent = 5
)

// summarize returns the object that each namespace should have, by namespace.
func summarize(holdings []load.Holding, now time.Time, interval time.Duration) map[string]*v1alpha1.NamespaceLoad {
	objects := map[string]*v1alpha1.NamespaceLoad{}
	for _, h := range holdings {
		object := objects[h.Namespace]
		if object == nil {
			object = &v1alpha1.NamespaceLoad{
				ObjectMeta: metav1.ObjectMeta{Namespace: h.Namespace, Name: v1alpha1.NamespaceLoadName}, Time: metav1.NewTime(now),
			}
			objects[h.Namespace] = object
		}
		if len(object.Devices) < maxDevices {
			object.Devices = append(object.Devices, h.HeldLoad)
		} else {
			object.Omitted++
		}
	}
	// Once an object is due, all the others may have their turn first. Twice that wait allows for slow rounds.
	longestWait := interval
	for _, object := range objects {
		longestWait += write{wanted: object}.cost()
	}
	for _, object := range objects {
		object.ValidUntil = metav1.NewTime(now.Add(renewAfter + 2*longestWait + time.Minute))
	}
	return objects
}

// write replaces a stored object with a wanted one. One of the two is nil for a creation or a deletion.
type write struct {
	stored, wanted *v1alpha1.NamespaceLoad
}

func (w write) namespace() string { return cmp.Or(w.wanted, w.stored).Namespace }

func (w write) cost() time.Duration {
	if w.wanted == nil {
		return writeCost
	}
	return writeCost + time.Duration(len(w.wanted.Devices))*deviceCost
}

// dueWrites returns a write for each object that is missing, out of date or no longer needed.
func dueWrites(stored []*v1alpha1.NamespaceLoad, wanted map[string]*v1alpha1.NamespaceLoad) (due []write) {
	missing := maps.Clone(wanted)
	for _, object := range stored {
		if object.Name != v1alpha1.NamespaceLoadName {
			continue
		}
		delete(missing, object.Namespace)
		if next := wanted[object.Namespace]; next == nil || isOutdated(object, next) {
			due = append(due, write{stored: object, wanted: next})
		}
	}
	for _, object := range missing {
		due = append(due, write{wanted: object})
	}
	return due
}

func isOutdated(stored, wanted *v1alpha1.NamespaceLoad) bool {
	return wanted.Time.Sub(stored.Time.Time).Abs() >= renewAfter || stored.Omitted != wanted.Omitted ||
		!slices.EqualFunc(stored.Devices, wanted.Devices, isAboutTheSame)
}

func isAboutTheSame(a, b v1alpha1.HeldLoad) bool {
	return a.HeldDevice == b.HeldDevice && a.Profile == b.Profile && a.Problem == b.Problem && a.IdleSince.Equal(b.IdleSince) &&
		isNear(a.UtilizationPercent, b.UtilizationPercent, materialPercent) &&
		isNear(a.MemoryUsedBytes, b.MemoryUsedBytes, max(b.MemoryBytes*materialPercent/100, 1))
}

// isNear reports whether two figures are both absent, or differ by less than a step.
func isNear[T int32 | int64](a, b *T, step T) bool {
	if a == nil || b == nil {
		return a == b
	}
	return max(*a, *b)-min(*a, *b) < step
}

// takeTurns returns the writes that a round's budget allows, beginning with the namespaces that have waited longest.
// A write that fails uses its turn too, so it cannot hold up the others.
func (c *collector) takeTurns(due []write, now time.Time) []write {
	waiting := make(map[string]time.Time, len(due))
	for _, w := range due {
		since := c.lastTried[w.namespace()]
		if w.stored != nil && w.stored.Time.After(since) && w.stored.Time.Time.Before(now) {
			since = w.stored.Time.Time
		}
		waiting[w.namespace()] = since
	}
	slices.SortFunc(due, func(a, b write) int {
		return cmp.Or(waiting[a.namespace()].Compare(waiting[b.namespace()]), cmp.Compare(a.namespace(), b.namespace()))
	})
	c.lastTried = waiting
	budget := c.Interval
	for i, w := range due {
		if budget <= 0 {
			return due[:i]
		}
		budget -= w.cost()
		c.lastTried[w.namespace()] = now
	}
	return due
}
