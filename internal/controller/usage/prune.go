package usage

import (
	"cmp"
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster/usage"
)

// prune deletes the records of the days that have expired, and the reports of the months whose days all have.
// One object that cannot be deleted does not keep the others.
func prune(ctx context.Context, api client.Client, today time.Time) error {
	oldest := today.AddDate(0, 0, -v1alpha1.UsageRetentionDays)
	var first error
	// Dates and months sort as text.
	for kind, oldestName := range map[string]string{"UsageRecord": usage.Date(oldest), "UsageReport": usage.Month(oldest)} {
		items, err := listMetadata(ctx, api, kind+"List", v1alpha1.LabelUsageMonth)
		if err != nil {
			return err
		}
		for _, item := range items {
			if item.Name >= oldestName {
				continue
			}
			item.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
			first = cmp.Or(first, client.IgnoreNotFound(api.Delete(ctx, &item)))
		}
	}
	return first
}

// listMetadata lists objects without their totals.
func listMetadata(ctx context.Context, api client.Reader, listKind, selector string) ([]metav1.PartialObjectMetadata, error) {
	matcher, err := labels.Parse(selector)
	if err != nil {
		return nil, err
	}
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(listKind))
	err = api.List(ctx, &list, client.MatchingLabelsSelector{Selector: matcher})
	return list.Items, err
}
