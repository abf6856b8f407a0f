package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// TopologyRuleSet tells the chart's admission policies which requests for several chips to constrain or refuse.
// kerf-controller derives it from the cluster's hardware, and overwrites any change to its rules.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
type TopologyRuleSet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec TopologyRules `json:"spec"`
}

// TopologyRuleSetList is a list of TopologyRuleSets.
//
// +kubebuilder:object:root=true
type TopologyRuleSetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []TopologyRuleSet `json:"items"`
}

// TopologyRules are the rules of a cluster. A class or a resource that has none is left out.
//
// +kubebuilder:object:generate=true
type TopologyRules struct {
	// Classes has the rules by the name of the DeviceClass.
	Classes map[string]ClassRules `json:"classes,omitempty"`
	// Resources has the extended resources that those classes serve.
	Resources map[string]ResourceRules `json:"resources,omitempty"`
	// Hardware has what each class selects or has once selected, so that a pool of nodes keeps its rules while it is empty.
	Hardware map[string]ClassHardware `json:"hardware,omitempty"`
}

// ClassRules are the rules for a number of devices of one DeviceClass.
//
// +kubebuilder:object:generate=true
type ClassRules struct {
	// Sizes are the counts that can work. If there are none, any count can.
	Sizes []int `json:"sizes,omitempty"`
	// Refusal says why no other count can work.
	Refusal string `json:"refusal,omitempty"`
	// Templates has, by count, the ResourceClaimTemplate that takes the place of such a limit.
	Templates map[string]string `json:"templates,omitempty"`
	// MatchAttributes has, by count, the attributes that the devices of such a request must have in common.
	MatchAttributes map[string][]string `json:"matchAttributes,omitempty"`
}

// ResourceRules say whose rules apply to a limit on one extended resource, and where they must not.
//
// +kubebuilder:object:generate=true
type ResourceRules struct {
	// Class is the DeviceClass that serves the resource.
	Class string `json:"class"`
	// DevicePlugin is set while a device plugin offers the resource on some node.
	DevicePlugin bool `json:"devicePlugin,omitempty"`
	// ScopedQuotaNamespaces have a ResourceQuota with scopes on the resource. It counts no claims, so their pods keep their limits.
	ScopedQuotaNamespaces []string `json:"scopedQuotaNamespaces,omitempty"`
}

// ClassHardware is what one DeviceClass selects.
//
// +kubebuilder:object:generate=true
type ClassHardware struct {
	Driver string `json:"driver"`
	// Type is the devices' attribute "type".
	Type string `json:"type"`
	// ChipSets has each different set once. It is empty if the class selects partitions.
	ChipSets []ChipSet `json:"chipSets,omitempty"`
}

// ChipSet describes the whole chips of one model and topology on a node.
type ChipSet struct {
	// Topology is the chips' attribute "topology".
	Topology string `json:"topology"`
	Chips    int    `json:"chips"`
	// Groups is the number of rings, modules or cards that the chips lie in.
	Groups int `json:"groups"`
}

// TemplatePrefix starts the name of each ResourceClaimTemplate that the controller creates for the pods that name it.
const TemplatePrefix = "kerf-"
