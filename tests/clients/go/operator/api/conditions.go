package api

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	ready = "Ready"

	// The reasons of the condition Ready, which is true for Provisioned alone.
	Provisioned  = "Provisioned"
	Provisioning = "Provisioning"
	Draining     = "Draining"
)

// SetReady sets the condition Ready for the object's present generation, and says whether that changed it.
func SetReady(object metav1.Object, conditions *[]metav1.Condition, reason string) bool {
	condition := metav1.Condition{Type: ready, Status: metav1.ConditionFalse, Reason: reason, ObservedGeneration: object.GetGeneration()}
	if reason == Provisioned {
		condition.Status = metav1.ConditionTrue
	}
	return meta.SetStatusCondition(conditions, condition)
}

// Reason is that of the condition Ready. It is empty until the operator has seen the present generation.
func Reason(object metav1.Object, conditions []metav1.Condition) string {
	condition := meta.FindStatusCondition(conditions, ready)
	if condition == nil || condition.ObservedGeneration != object.GetGeneration() {
		return ""
	}
	return condition.Reason
}
