package room

import (
	"errors"
	"fmt"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster/defrag"
)

// retryTime is how long a step may keep failing. A webhook can deny a request with any code, so a denial can look like an outage.
const retryTime = 30 * time.Second

// victimError is an error that a plan with other victims would not have.
type victimError struct {
	pod v1alpha1.PodReference
	err error
}

func (e victimError) Error() string {
	return fmt.Sprintf("evict pod %s/%s: %v", e.pod.Namespace, e.pod.Name, e.err)
}

func (e victimError) Unwrap() error { return e.err }

// giveUpOrRetry withdraws a plan whose step was refused or has kept failing, and otherwise returns the step's error.
func (r *reconciler) giveUpOrRetry(plan *v1alpha1.Plan, err error) (transition, error) {
	if _, failing := r.failingSince[plan.Name]; !failing {
		r.failingSince[plan.Name] = r.clock.Now()
	}
	byBudget := apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause)
	byAdmission := apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
	_, irreplaceable := errors.AsType[defrag.IrreplaceableError](err)
	if !byBudget && !byAdmission && !irreplaceable && r.clock.Since(r.failingSince[plan.Name]) < retryTime {
		return transition{}, err
	}
	next := withdraw("A step has failed: %v", err)
	// The next search sees for itself what a budget allows.
	if victim, found := errors.AsType[victimError](err); found && !byBudget {
		next.refused = victim.pod.UID
	}
	return next, nil
}
