package recommend

import (
	"context"
	"fmt"

	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/quota"
	"github.com/kerf-dra/kerf/internal/cluster/vendors"
)

// warnOfBudget warns if the namespace's quota of devices has too little for one claim from the template.
func (r *Recommendation) warnOfBudget(ctx context.Context, c *cluster.Cluster, namespace string) {
	budgets := quota.Budgets(c.Quotas(namespace), quota.DefaultKeys())
	if len(budgets) == 0 {
		return
	}
	meter := quota.NewMeter(c, vendors.Drivers())
	e := meter.Account(namespace, budgets).Excess(meter.ChargesOfClaim(ctx, r.Template.Spec.Spec))
	if e == nil {
		return
	}
	outcome := "until enough is free"
	if e.Asked > e.Hard {
		outcome = "until the quota is raised"
	}
	r.Warnings = append(r.Warnings, fmt.Sprintf(
		"Warning: ResourceQuota %s allows %s of %s, %s is used, and the claim needs %s. Its pod would wait %s.",
		e.Quota, e.Format(e.Hard), e.Key, e.Format(e.Used), e.Format(e.Asked), outcome))
}
