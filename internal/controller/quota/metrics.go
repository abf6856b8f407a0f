package quota

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

// The budgets and their use have no metric here, since kube-state-metrics exports each quota's status.
var podsOverQuota = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
	Name: "kerf_controller_pods_over_quota",
	Help: "Pods that wait because a quota on devices has too little left for them.",
}, []string{"namespace"})

// export brings the metric from the outcome of one pass to that of the next.
func export(previous, next *outcome) {
	for namespace := range previous.namespaces {
		if !next.covers(namespace) {
			podsOverQuota.DeleteLabelValues(namespace)
		}
	}
	for namespace, pods := range next.namespaces {
		podsOverQuota.WithLabelValues(namespace).Set(float64(pods))
	}
}
