package main

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	newevents "k8s.io/client-go/tools/events"
	"k8s.io/client-go/tools/record"
)

// Both recorders put an Event about a cluster-scoped object in the namespace `default`.
func events(s scene) {
	subject := s.create(s.configMap("subject"))
	namespace := must(s.client.CoreV1().Namespaces().Get(s.ctx, s.namespace, metav1.GetOptions{}))
	subjects := []struct {
		object    runtime.Object
		namespace string
	}{{subject, s.namespace}, {namespace, metav1.NamespaceDefault}}

	oldBroadcaster := record.NewBroadcaster(record.WithContext(s.ctx))
	oldBroadcaster.StartRecordingToSink(&typedcore.EventSinkImpl{Interface: s.client.CoreV1().Events("")})
	oldRecorder := oldBroadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "tester"})
	for _, about := range subjects {
		// The second one is a patch of the first.
		for range 2 {
			oldRecorder.Event(about.object, corev1.EventTypeNormal, "Old", "seen")
		}
		var found []corev1.Event
		s.await("a core Event with a count of 2", func() bool {
			// Search takes only the object's own namespace, which a cluster-scoped one does not have.
			own := must(meta.Accessor(about.object)).GetNamespace()
			found = must(s.client.CoreV1().Events(own).SearchWithContext(s.ctx, scheme.Scheme, about.object)).Items
			found = slices.DeleteFunc(found, func(event corev1.Event) bool { return event.Reason != "Old" })
			return len(found) == 1 && found[0].Count == 2
		})
		note("a core Event", []any{found[0].Namespace, found[0].InvolvedObject, found[0].Message})
	}

	broadcaster := newevents.NewBroadcaster(&newevents.EventSinkImpl{Interface: s.client.EventsV1()})
	check(broadcaster.StartRecordingToSinkWithContext(s.ctx))
	recorder := broadcaster.NewRecorder(scheme.Scheme, "example.com/tester")
	for _, about := range subjects {
		recorder.Eventf(about.object, subject, corev1.EventTypeWarning, "New", "Test", "seen")
		selector := "reason=New,regarding.uid=" + string(about.object.(metav1.Object).GetUID())
		var found []eventsv1.Event
		s.await("an Event of events.k8s.io", func() bool {
			found = must(s.client.EventsV1().Events(about.namespace).List(s.ctx, metav1.ListOptions{FieldSelector: selector})).Items
			return len(found) == 1
		})
		note("an Event", []any{found[0].Namespace, found[0].Regarding, found[0].Related, found[0].Note})
	}
}
