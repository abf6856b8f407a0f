package snapshot

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// answer is an API server's answer to one request.
type answer struct {
	status int
	body   string
}

func TestReadOccupancyTrustsOnlyARunningController(t *testing.T) {
	now := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	shards := func(counts ...int) answer {
		var items []string
		for _, count := range counts {
			items = append(items, fmt.Sprintf(`{"shards": %d, "lease": {"namespace": "kerf", "name": "lock"}}`, count))
		}
		return answer{http.StatusOK, `{"items": [` + strings.Join(items, ",") + `]}`}
	}
	lease := func(holder, renewed string) answer {
		return answer{http.StatusOK, fmt.Sprintf(`{"spec": {"holderIdentity": %q, "renewTime": "2026-01-01T%s.000000Z"}}`, holder, renewed)}
	}
	held := lease("controller", "11:59:58")
	for name, c := range map[string]struct {
		list, lease answer
		problem     string
	}{
		"running":           {shards(2, 2), held, ""},
		"switched off":      {answer{status: http.StatusNotFound}, held, "controller.occupancy.enabled"},
		"not bound":         {answer{status: http.StatusForbidden}, held, "tenants.groups"},
		"never started":     {shards(), held, "not published all"},
		"a shard is lost":   {shards(2), held, "not published all"},
		"more shards begin": {shards(4, 2), held, "not published all"},
		"stopped":           {shards(1), lease("", "11:59:58"), "does not renew"},
		"killed":            {shards(1), lease("controller", "11:58:00"), "does not renew"},
		"no lease":          {shards(1), answer{status: http.StatusNotFound}, "cannot be told"},
	} {
		t.Run(name, func(t *testing.T) {
			answers := map[string]answer{
				"/apis/kerf.dev/v1alpha1/occupancies": c.list, "/apis/coordination.k8s.io/v1/namespaces/kerf/leases/lock": c.lease,
			}
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", "application/json")
				w.WriteHeader(answers[r.URL.Path].status)
				fmt.Fprint(w, answers[r.URL.Path].body)
			}))
			defer server.Close()
			s := &Snapshot{Gaps: Gaps{{Resource: Nodes}, {Resource: Claims, Except: "team"}}}
			err := s.ReadOccupancy(t.Context(), kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL}), now)
			if c.problem == "" {
				require.NoError(t, err)
				require.Empty(t, s.UnfilledGaps())
			} else {
				require.ErrorContains(t, err, c.problem)
				require.Equal(t, s.Gaps, s.UnfilledGaps())
			}
		})
	}
}

func TestReadOccupancyAsksNothingForAnOperator(t *testing.T) {
	require.NoError(t, (&Snapshot{}).ReadOccupancy(t.Context(), nil, time.Time{}))
}
