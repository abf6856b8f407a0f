package nodetest

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
)

// APIServer is client-go's fake, with what publishing ResourceSlices needs of a real
// API server: generated names, resource versions, dry runs and feature gates.
type APIServer struct {
	*fake.Clientset
	// DropTaints, DropCounters and DropShares make it behave as if those features were off.
	DropTaints, DropCounters, DropShares atomic.Bool

	t       *testing.T
	version atomic.Int64
	// failing has a key, "verb resource", for each kind of request that fails.
	failing sync.Map
}

// NewAPIServer returns an API server that holds the Node and these objects.
func NewAPIServer(t *testing.T, objects ...runtime.Object) *APIServer {
	s := &APIServer{Clientset: fake.NewSimpleClientset(append(objects, Node("first"))...), t: t}
	s.PrependReactor("create", "resourceslices", s.createSlice)
	s.PrependReactor("update", "resourceslices", s.updateSlice)
	s.PrependReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		if _, fails := s.failing.Load(describe(action)); fails {
			return true, nil, errors.New("the API server is away")
		}
		return false, nil, nil
	})
	return s
}

// Node returns the Node with this UID.
func Node(uid types.UID) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: NodeName, UID: uid}}
}

func (s *APIServer) createSlice(action clienttesting.Action) (bool, runtime.Object, error) {
	create := action.(clienttesting.CreateActionImpl)
	slice := create.Object.(*resourceapi.ResourceSlice)
	s.admit(slice)
	if slice.Name == "" {
		slice.Name = slice.GenerateName + slice.ResourceVersion
	}
	slice.UID = types.UID(slice.Name)
	dryRun := len(create.CreateOptions.DryRun) > 0
	return dryRun, slice, nil
}

func (s *APIServer) updateSlice(action clienttesting.Action) (bool, runtime.Object, error) {
	s.admit(action.(clienttesting.UpdateAction).GetObject().(*resourceapi.ResourceSlice))
	return false, nil, nil
}

// admit gives a slice its next version, and drops the fields of disabled features.
func (s *APIServer) admit(slice *resourceapi.ResourceSlice) {
	slice.ResourceVersion = strconv.FormatInt(s.version.Add(1), 10)
	if s.DropCounters.Load() {
		slice.Spec.SharedCounters = nil
	}
	for i := range slice.Spec.Devices {
		if s.DropCounters.Load() {
			slice.Spec.Devices[i].ConsumesCounters = nil
		}
		if s.DropTaints.Load() {
			slice.Spec.Devices[i].Taints = nil
		}
		if s.DropShares.Load() {
			slice.Spec.Devices[i].AllowMultipleAllocations = nil
		}
	}
}

func describe(action clienttesting.Action) string {
	return action.GetVerb() + " " + action.GetResource().Resource
}

// Fail makes requests such as "get nodes" fail, until restore is called.
func (s *APIServer) Fail(request string) (restore func()) {
	s.failing.Store(request, true)
	return func() { s.failing.Delete(request) }
}

// TakeRequests returns the requests since the last call, such as "get nodes". It leaves out dry runs.
func (s *APIServer) TakeRequests() (requests []string) {
	for _, action := range s.Actions() {
		if create, ok := action.(clienttesting.CreateActionImpl); !ok || len(create.CreateOptions.DryRun) == 0 {
			requests = append(requests, describe(action))
		}
	}
	s.ClearActions()
	return requests
}

// TakeWrites is TakeRequests without the requests that only read.
func (s *APIServer) TakeWrites() []string {
	return slices.DeleteFunc(s.TakeRequests(), func(request string) bool {
		verb, _, _ := strings.Cut(request, " ")
		return verb == "get" || verb == "list" || verb == "watch"
	})
}

// Slices returns the stored slices, in the order of their pool. Like the other methods
// that read objects, it does not count as a request.
func (s *APIServer) Slices() []resourceapi.ResourceSlice {
	version := resourceapi.SchemeGroupVersion
	list, err := s.Tracker().List(version.WithResource("resourceslices"), version.WithKind("ResourceSlice"), "")
	require.NoError(s.t, err)
	stored := list.(*resourceapi.ResourceSliceList).Items
	slices.SortFunc(stored, func(a, b resourceapi.ResourceSlice) int { return strings.Compare(a.Name, b.Name) })
	return stored
}

// Devices returns the names of the published devices, in the order in which the scheduler tries them.
func (s *APIServer) Devices() (names []string) {
	for _, slice := range s.Slices() {
		for _, dev := range slice.Spec.Devices {
			names = append(names, dev.Name)
		}
	}
	return names
}

// Tainted returns the sorted names of the published devices with a taint, by the taint's value.
func (s *APIServer) Tainted() map[string][]string {
	tainted := map[string][]string{}
	for _, slice := range s.Slices() {
		for _, dev := range slice.Spec.Devices {
			for _, taint := range dev.Taints {
				tainted[taint.Value] = append(tainted[taint.Value], dev.Name)
				slices.Sort(tainted[taint.Value])
			}
		}
	}
	return tainted
}

// Claim returns a stored claim.
func (s *APIServer) Claim(name string) *resourceapi.ResourceClaim {
	claim, err := s.Tracker().Get(resourceapi.SchemeGroupVersion.WithResource("resourceclaims"), Namespace, name)
	require.NoError(s.t, err)
	return claim.(*resourceapi.ResourceClaim)
}

// PutClaim stores a claim, in place of any of its name.
func (s *APIServer) PutClaim(claim *resourceapi.ResourceClaim) {
	if err := s.Tracker().Add(claim); err != nil {
		require.NoError(s.t, s.Tracker().Update(resourceapi.SchemeGroupVersion.WithResource("resourceclaims"), claim, Namespace))
	}
}
