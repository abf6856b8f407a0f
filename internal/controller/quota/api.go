package quota

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

// apiServer has the requests that a pass makes. No answer comes from a cache.
type apiServer interface {
	Quotas(ctx context.Context, namespace string) ([]*corev1.ResourceQuota, error)
	Claims(ctx context.Context, namespace string) ([]*resourceapi.ResourceClaim, error)
	// SaveLedger creates a ledger that has no resourceVersion, and updates any other.
	SaveLedger(ctx context.Context, ledger *v1alpha1.QuotaLedger) error
	DeleteLedger(ctx context.Context, ledger *v1alpha1.QuotaLedger) error
	LiftGate(ctx context.Context, pod *corev1.Pod) error
	// SetUsed sets some keys of a quota's status.used. The controller manager keeps the keys that it does not count itself.
	SetUsed(ctx context.Context, quota *corev1.ResourceQuota, used corev1.ResourceList) error
	// ClearUsed removes some keys from a quota's status.used.
	ClearUsed(ctx context.Context, quota *corev1.ResourceQuota, keys []corev1.ResourceName) error
	// Warn records the event OverQuota.
	Warn(ctx context.Context, pod *corev1.Pod, message string) error
}

// apiClient implements apiServer. The client decodes each answer into its argument, so no object of a cache is passed to it.
type apiClient struct {
	writer client.Client
	fresh  client.Reader
}

func nameOf(object metav1.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: object.GetName()}
}

func (a *apiClient) Quotas(ctx context.Context, namespace string) (quotas []*corev1.ResourceQuota, err error) {
	err = model.List(ctx, a.fresh, &corev1.ResourceQuotaList{}, &quotas, client.InNamespace(namespace))
	return quotas, err
}

func (a *apiClient) Claims(ctx context.Context, namespace string) (claims []*resourceapi.ResourceClaim, err error) {
	err = model.List(ctx, a.fresh, &resourceapi.ResourceClaimList{}, &claims, client.InNamespace(namespace))
	return claims, err
}

func (a *apiClient) SaveLedger(ctx context.Context, ledger *v1alpha1.QuotaLedger) error {
	ledger = ledger.DeepCopy()
	// One empty entry turns off the tracking of fields, which would double the ledger's size.
	ledger.ManagedFields = []metav1.ManagedFieldsEntry{{}}
	if ledger.ResourceVersion == "" {
		return a.writer.Create(ctx, ledger)
	}
	return a.writer.Update(ctx, ledger)
}

func (a *apiClient) DeleteLedger(ctx context.Context, ledger *v1alpha1.QuotaLedger) error {
	unchanged := client.Preconditions{ResourceVersion: new(ledger.ResourceVersion)}
	return a.writer.Delete(ctx, &v1alpha1.QuotaLedger{ObjectMeta: nameOf(ledger)}, unchanged)
}

func (a *apiClient) LiftGate(ctx context.Context, pod *corev1.Pod) error {
	// With the UID, the patch fails on a later pod of the same name.
	const format = `{"metadata":{"uid":%q},"spec":{"schedulingGates":[{"$patch":"delete","name":%q}]}}`
	patch := fmt.Appendf(nil, format, pod.UID, v1alpha1.GateQuota)
	return a.writer.Patch(ctx, &corev1.Pod{ObjectMeta: nameOf(pod)}, client.RawPatch(types.StrategicMergePatchType, patch))
}

func (a *apiClient) SetUsed(ctx context.Context, quota *corev1.ResourceQuota, used corev1.ResourceList) error {
	patch, err := json.Marshal(map[string]corev1.ResourceQuotaStatus{"status": {Used: used}})
	if err != nil {
		return err
	}
	return a.writer.Status().Patch(ctx, &corev1.ResourceQuota{ObjectMeta: nameOf(quota)}, client.RawPatch(types.MergePatchType, patch))
}

func (a *apiClient) ClearUsed(ctx context.Context, quota *corev1.ResourceQuota, keys []corev1.ResourceName) error {
	cleared := quota.DeepCopy()
	for _, key := range keys {
		delete(cleared.Status.Used, key)
	}
	// The lock keeps a patch that empties status.used from removing a key that has been added meanwhile.
	return a.writer.Status().Patch(ctx, cleared, client.MergeFromWithOptions(quota, client.MergeFromWithOptimisticLock{}))
}

// Warn does without a recorder, which would take a new message for a repetition of the last.
func (a *apiClient) Warn(ctx context.Context, pod *corev1.Pod, message string) error {
	now := metav1.Now()
	return a.writer.Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: pod.Namespace, GenerateName: pod.Name + "-"},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Type:           corev1.EventTypeWarning, Reason: v1alpha1.ReasonOverQuota, Message: message,
		Source: corev1.EventSource{Component: "kerf-controller"}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	})
}
