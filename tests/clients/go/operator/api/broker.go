package api

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// A Broker is cluster-scoped, and owns a Queue of its name in each of some namespaces.
type Broker struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              BrokerSpec   `json:"spec"`
	Status            BrokerStatus `json:"status,omitzero"`
}

type BrokerSpec struct {
	Namespaces []string `json:"namespaces"`
	Medium     string   `json:"medium,omitempty"`
}

type BrokerStatus struct {
	// Each ready Queue, as NAMESPACE/NAME.
	Queues     []string           `json:"queues,omitempty"`
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

type BrokerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Broker `json:"items"`
}

func (b *Broker) DeepCopyObject() runtime.Object     { return clone(b) }
func (l *BrokerList) DeepCopyObject() runtime.Object { return clone(l) }
