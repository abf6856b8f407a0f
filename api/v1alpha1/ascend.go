package v1alpha1

import "k8s.io/apimachinery/pkg/api/resource"

// Template is a size of vNPU.
type Template struct {
	// Name is what the Ascend driver calls it, such as vir05_1c_16g.
	Name string `json:"name"`
	// Aliases are tried in turn where the driver does not know the name.
	Aliases []string `json:"aliases,omitempty"`
	AICores int64    `json:"aiCores"`
	// Memory is what a workload can use.
	Memory  resource.Quantity `json:"memory"`
	Engines `json:",inline"`
}

// Engines are the other parts of an Ascend chip that vNPUs share out.
type Engines struct {
	AICPUs int64 `json:"aiCPUs,omitempty"`
	VPC    int64 `json:"vpc,omitempty"`
	VENC   int64 `json:"venc,omitempty"`
	VDEC   int64 `json:"vdec,omitempty"`
	JPEGD  int64 `json:"jpegd,omitempty"`
	JPEGE  int64 `json:"jpege,omitempty"`
}
