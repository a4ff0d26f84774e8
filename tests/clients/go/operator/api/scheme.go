// Package api has the operator's kinds.
package api

import (
	"encoding/json"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	builtin "k8s.io/client-go/kubernetes/scheme"
)

const (
	Group     = "messaging.example.org"
	QueueCRD  = "queues." + Group
	BrokerCRD = "brokers." + Group

	// QueueLabel is on what belongs to a Queue, and holds its name.
	QueueLabel = Group + "/queue"
	// WantsQueueLabel on a Secret asks for a Queue of the same name.
	WantsQueueLabel = Group + "/wants-queue"
	// BusyAnnotation keeps the finalizer on a deleted Queue.
	BusyAnnotation = Group + "/busy"
	// ProtectedAnnotation makes the validating webhook refuse a Queue's deletion.
	ProtectedAnnotation = Group + "/protected"
	// StampAnnotation is what the mutating webhook adds to a ConfigMap.
	StampAnnotation = Group + "/stamp"
)

var (
	V1      = schema.GroupVersion{Group: Group, Version: "v1"}
	V1beta1 = schema.GroupVersion{Group: Group, Version: "v1beta1"}
)

// NewScheme knows these kinds and the built-in ones.
func NewScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(builtin.AddToScheme(scheme))
	utilruntime.Must(apiextensionsv1.AddToScheme(scheme))
	scheme.AddKnownTypes(V1, &Queue{}, &QueueList{}, &Broker{}, &BrokerList{})
	scheme.AddKnownTypeWithName(V1beta1.WithKind("Queue"), &BetaQueue{})
	scheme.AddKnownTypeWithName(V1beta1.WithKind("QueueList"), &BetaQueueList{})
	metav1.AddToGroupVersion(scheme, V1)
	metav1.AddToGroupVersion(scheme, V1beta1)
	return scheme
}

// clone stands in for generated deep copies.
func clone[T any](original *T) *T {
	text, err := json.Marshal(original)
	utilruntime.Must(err)
	copied := new(T)
	utilruntime.Must(json.Unmarshal(text, copied))
	return copied
}
