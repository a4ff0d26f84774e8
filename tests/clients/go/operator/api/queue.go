package api

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// A Queue is namespaced, and owns a ConfigMap and a Deployment.
type Queue struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              QueueSpec   `json:"spec"`
	Status            QueueStatus `json:"status,omitzero"`
}

type QueueSpec struct {
	Replicas  int32     `json:"replicas"`
	Retention Retention `json:"retention,omitzero"`
	Storage   `json:",inline"`
}

type Retention struct {
	Seconds int64 `json:"seconds"`
}

// Storage has the fields in which the two schemas differ.
type Storage struct {
	Medium string `json:"medium,omitempty"`
	// Only the schema `memory` has this.
	Eviction string `json:"eviction,omitempty"`
	// Only the schema `disk` has this.
	Fsync bool `json:"fsync,omitempty"`
}

type QueueStatus struct {
	Replicas   int32              `json:"replicas"`
	Selector   string             `json:"selector,omitempty"`
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

type QueueList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Queue `json:"items"`
}

// Hub marks the version to and from which the other converts.
func (*Queue) Hub() {}

func (q *Queue) DeepCopyObject() runtime.Object     { return clone(q) }
func (l *QueueList) DeepCopyObject() runtime.Object { return clone(l) }
