package api

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/conversion"
)

// A BetaQueue is a Queue in v1beta1, where it has workers, and its retention is a text such as "90s".
type BetaQueue struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              BetaQueueSpec   `json:"spec"`
	Status            BetaQueueStatus `json:"status,omitzero"`
}

type BetaQueueSpec struct {
	Workers int32  `json:"workers"`
	KeepFor string `json:"keepFor,omitempty"`
	Storage `json:",inline"`
}

// BetaQueueStatus differs from QueueStatus in its JSON alone.
type BetaQueueStatus struct {
	Replicas   int32              `json:"workers"`
	Selector   string             `json:"selector,omitempty"`
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

type BetaQueueList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []BetaQueue `json:"items"`
}

func (q *BetaQueue) ConvertTo(hub conversion.Hub) error {
	queue := hub.(*Queue)
	queue.ObjectMeta = q.ObjectMeta
	queue.Spec = QueueSpec{Replicas: q.Spec.Workers, Storage: q.Spec.Storage}
	queue.Status = QueueStatus(q.Status)
	if q.Spec.KeepFor == "" {
		return nil
	}
	retention, err := time.ParseDuration(q.Spec.KeepFor)
	queue.Spec.Retention.Seconds = int64(retention.Seconds())
	return err
}

func (q *BetaQueue) ConvertFrom(hub conversion.Hub) error {
	queue := hub.(*Queue)
	q.ObjectMeta = queue.ObjectMeta
	q.Spec = BetaQueueSpec{Workers: queue.Spec.Replicas, Storage: queue.Spec.Storage}
	q.Status = BetaQueueStatus(queue.Status)
	if seconds := queue.Spec.Retention.Seconds; seconds != 0 {
		q.Spec.KeepFor = fmt.Sprintf("%ds", seconds)
	}
	return nil
}

func (q *BetaQueue) DeepCopyObject() runtime.Object     { return clone(q) }
func (l *BetaQueueList) DeepCopyObject() runtime.Object { return clone(l) }
