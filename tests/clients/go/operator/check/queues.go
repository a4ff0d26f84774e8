package check

import (
	"errors"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeveil.dev/tests/client/operator/api"
)

// conversion makes shop/orders in the old version and billing/invoices in the new one, and reads each in both.
func (a admin) conversion() {
	timeout := &metav1.ListOptions{TimeoutSeconds: new(int64(patience / time.Second))}
	watch := must(a.Watch(a.ctx, &api.BetaQueueList{}, &client.ListOptions{Raw: timeout}))
	defer watch.Stop()

	invoices := &api.Queue{ObjectMeta: named(billing, "invoices"), Spec: api.QueueSpec{Retention: api.Retention{Seconds: 300}}}
	succeed(a.loud.Create(a.ctx, invoices))
	show("created in v1", invoices)
	event := <-watch.ResultChan()
	show("a watch of v1beta1 saw it "+string(event.Type), event.Object.(*api.BetaQueue))

	orders := &api.BetaQueue{ObjectMeta: named(shop, "orders"), Spec: api.BetaQueueSpec{Workers: 2, KeepFor: "90s"}}
	succeed(a.loud.Create(a.ctx, orders))
	show("created in v1beta1", orders)
	a.awaitReason(billing, "invoices", api.Provisioned)
	a.awaitReason(shop, "orders", api.Provisioned)

	for _, version := range []string{api.V1.String(), api.V1beta1.String()} {
		var list unstructured.UnstructuredList
		list.SetAPIVersion(version)
		list.SetKind("QueueList")
		succeed(a.List(a.ctx, &list))
		for i := range list.Items {
			show("in a list of "+list.GetAPIVersion(), &list.Items[i])
		}
	}
}

func (a admin) reconciliation() {
	settings := read(a, &corev1.ConfigMap{ObjectMeta: named(shop, "orders")})
	show("the ConfigMap", settings)
	show("the Deployment's owners", read(a, &appsv1.Deployment{ObjectMeta: named(shop, "orders")}).OwnerReferences)

	var events eventsv1.EventList
	await("the Queue's Event", func() error {
		about := client.MatchingFields{"regarding.apiVersion": api.V1.String(), "regarding.name": "orders"}
		return errors.Join(a.List(a.ctx, &events, client.InNamespace(shop), about), expect(len(events.Items) > 0, "none"))
	})
	event := events.Items[0]
	show("the Event", fields{"reason": event.Reason, "regarding": event.Regarding, "related": event.Related})

	// Only the owner reference in the watch's event leads the operator back to the Queue.
	succeed(a.Delete(a.ctx, settings))
	await("the ConfigMap to come back", func() error {
		return a.Get(a.ctx, client.ObjectKeyFromObject(settings), &corev1.ConfigMap{})
	})
}

func (a admin) scale() {
	orders := named(shop, "orders")
	for i, queue := range []client.Object{&api.Queue{ObjectMeta: orders}, &api.BetaQueue{ObjectMeta: orders}} {
		var scale autoscalingv1.Scale
		succeed(a.SubResource("scale").Get(a.ctx, queue, &scale))
		show("the scale", &scale)
		scale.Spec.Replicas = int32(3 + i)
		succeed(a.SubResource("scale").Update(a.ctx, queue, client.WithSubResourceBody(&scale)))
		show("the scaled Queue", a.awaitReason(shop, "orders", api.Provisioned))
	}
}

// apply has managers in both versions, so the server must convert to compare their fields.
func (a admin) apply() {
	apply := func(queue *unstructured.Unstructured, options ...client.ApplyOption) error {
		return a.Apply(a.ctx, client.ApplyConfigurationFromUnstructured(queue), options...)
	}
	longer := untyped(api.V1, "orders", fields{"retention": fields{"seconds": int64(120)}})
	refused("applying another's field", metav1.StatusReasonConflict, apply(longer, client.FieldOwner("new")))
	succeed(apply(longer, client.FieldOwner("new"), client.ForceOwnership))
	a.awaitReason(shop, "orders", api.Provisioned)

	succeed(apply(untyped(api.V1beta1, "orders", fields{"keepFor": "120s"}), client.FieldOwner("old")))
	show("with a field of two managers", a.awaitReason(shop, "orders", api.Provisioned))
	show("its settings", read(a, &corev1.ConfigMap{ObjectMeta: named(shop, "orders")}).Data)
}

func (a admin) finalizer() {
	queue := a.drain("busy")
	show("held by its finalizer", queue)
	a.release(queue)
	refused("reading it then", metav1.StatusReasonNotFound, a.Get(a.ctx, client.ObjectKeyFromObject(queue), queue))
}

// drain makes a Queue and deletes it. The operator holds it until release.
func (a admin) drain(name string) *api.Queue {
	queue := &api.Queue{ObjectMeta: named(shop, name)}
	queue.Annotations = map[string]string{api.BusyAnnotation: ""}
	succeed(a.Create(a.ctx, queue))
	a.awaitReason(shop, name, api.Provisioned)
	succeed(a.Delete(a.ctx, queue))
	return a.awaitReason(shop, name, api.Draining)
}

func (a admin) release(queue *api.Queue) {
	succeed(a.Patch(a.ctx, queue, client.RawPatch(types.JSONPatchType, []byte(`[{"op":"remove","path":"/metadata/annotations"}]`))))
	a.awaitGone(queue)
}
