package kubectl

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/explain"
	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
)

// subjectRef is an argument that names a pod, a claim, a Deployment or a Job.
type subjectRef struct {
	resource snapshot.Resource
	name     string
}

// parseSubjectRef reads POD or KIND/NAME, with the kind spelt in any of kubectl's ways.
func parseSubjectRef(argument string) (subjectRef, error) {
	kind, name, qualified := strings.Cut(argument, "/")
	if !qualified {
		return subjectRef{snapshot.Pods, argument}, nil
	}
	kind, _, _ = strings.Cut(strings.ToLower(kind), ".") // drop the API group
	switch kind {
	case "pod", "pods", "po":
		return subjectRef{snapshot.Pods, name}, nil
	case "claim", "claims", "resourceclaim", "resourceclaims":
		return subjectRef{snapshot.Claims, name}, nil
	case "deployment", "deployments", "deploy":
		return subjectRef{snapshot.Deployments, name}, nil
	case "job", "jobs":
		return subjectRef{snapshot.Jobs, name}, nil
	}
	return subjectRef{}, fmt.Errorf("%q is of no kind that the plugin knows; write POD, claim/NAME, deployment/NAME or job/NAME, "+
		"and give the namespace with -n", argument)
}

func (r subjectRef) isWorkload() bool {
	return r.resource == snapshot.Deployments || r.resource == snapshot.Jobs
}

// findSubject looks a reference up in the user's namespace. c is the model of s.
func (p *plugin) findSubject(s *snapshot.Snapshot, c *cluster.Cluster, ref subjectRef) (subject explain.Subject, err error) {
	namespace := p.namespace()
	if ref.isWorkload() && s.Gaps.Hides(snapshot.Pods, namespace) {
		return subject, p.requireResources(s.Gaps, snapshot.Pods)
	}
	switch ref.resource {
	case snapshot.Pods:
		subject.Pod = c.Pod(namespace, ref.name)
	case snapshot.Claims:
		subject.Claim = c.Claim(namespace, ref.name)
	case snapshot.Deployments:
		subject.Deployment = c.Deployment(namespace, ref.name)
	case snapshot.Jobs:
		subject.Job = c.Job(namespace, ref.name)
	}
	if subject == (explain.Subject{}) {
		return subject, p.notFound(s, ref)
	}
	return subject, nil
}

// notFound returns the error for a subject that does not exist, or that could not be read.
func (p *plugin) notFound(s *snapshot.Snapshot, ref subjectRef) error {
	namespace := p.namespace()
	if gaps := slices.Concat(s.Gaps, s.OptionalGaps); gaps.Hides(ref.resource, namespace) {
		return p.requireResources(gaps, ref.resource)
	}
	if p.from != "" && slices.Contains(snapshot.Optional, ref.resource) {
		return fmt.Errorf("%s %q not found in namespace %s; check the name and -n, and that %s was saved with its %[1]s",
			ref.resource, ref.name, namespace, p.from)
	}
	return fmt.Errorf("%s %q not found in namespace %s; check the name and -n", ref.resource, ref.name, namespace)
}
