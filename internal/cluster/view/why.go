package view

import (
	"slices"

	"github.com/kerf-dra/kerf/internal/cluster/explain"
	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
)

// Why is the answer for one pod, claim, Deployment or Job.
type Why struct {
	explain.Answer
	// Pods are the pods of a Deployment or a Job that are held up.
	Pods []PodAnswer `json:"pods,omitempty"`
	// Missing are the resources that could not be read, and that may hide another cause.
	Missing snapshot.Gaps `json:"missing,omitempty"`
}

// PodAnswer is the answer for one of several pods.
type PodAnswer struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	explain.Answer
}

// NewWhy returns the view of an answer and its findings, for a cluster with these gaps.
func NewWhy(gaps snapshot.Gaps, answer explain.Answer, findings []explain.Finding) Why {
	view := Why{Answer: answer}
	for _, finding := range findings {
		for _, pod := range finding.Pods {
			view.Pods = append(view.Pods, PodAnswer{Namespace: pod.Namespace, Name: pod.Name, Answer: finding.Answer})
		}
	}
	if dependsOnGaps(answer) || slices.ContainsFunc(findings, func(f explain.Finding) bool { return dependsOnGaps(f.Answer) }) {
		view.Missing = gaps.In(snapshot.Slices, snapshot.Claims, snapshot.Classes, snapshot.TaintRules, snapshot.Pods, snapshot.Nodes)
	}
	return view
}

// Waiting is all that waits: an item for each pod, and the workloads whose pods are refused.
type Waiting struct {
	List[PodAnswer]
	Refused []explain.Refusal `json:"refused,omitempty"`
}

// NewWaiting returns the view of some findings and refusals, for a cluster with these gaps.
func NewWaiting(gaps snapshot.Gaps, findings []explain.Finding, refusals []explain.Refusal) Waiting {
	view := NewWhy(gaps, explain.Answer{}, findings)
	return Waiting{List: NewList(view.Missing, view.Pods), Refused: refusals}
}

// dependsOnGaps reports whether more objects could change an answer: the cause is unknown, or comes from examining nodes.
func dependsOnGaps(answer explain.Answer) bool {
	return answer.Cause == explain.Unknown || len(answer.Groups) > 0
}
