package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the group and version of the objects that the API server stores.
var GroupVersion = schema.GroupVersion{Group: "kerf.dev", Version: "v1alpha1"}

// AddToScheme registers the objects that the API server stores.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&Occupancy{}, &OccupancyList{},
		&Plan{}, &PlanList{},
		&QuotaLedger{}, &QuotaLedgerList{},
		&TopologyRuleSet{}, &TopologyRuleSetList{},
		&NamespaceLoad{}, &NamespaceLoadList{},
		&UsageRecord{}, &UsageRecordList{},
		&UsageReport{}, &UsageReportList{},
	)
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
