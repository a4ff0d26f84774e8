package manager

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"kubeveil.dev/tests/client/operator/api"
)

// brokers keeps a Queue in each namespace that a Broker names.
type brokers struct {
	client.Client
	recorder record.EventRecorder
}

func addBrokers(operator manager.Manager) error {
	// The older recorder, which most operators still use, writes to the core group.
	reconciler := brokers{operator.GetClient(), operator.GetEventRecorderFor("brokers")}
	return builder.ControllerManagedBy(operator).For(&api.Broker{}).Owns(&api.Queue{}).
		Complete(reconcile.AsReconciler(operator.GetClient(), reconciler))
}

func (b brokers) Reconcile(ctx context.Context, broker *api.Broker) (reconcile.Result, error) {
	if broker.DeletionTimestamp != nil {
		return reconcile.Result{}, nil
	}
	var ready []string
	for _, namespace := range broker.Spec.Namespaces {
		key := client.ObjectKey{Namespace: namespace, Name: broker.Name}
		if err := b.applyQueue(ctx, broker, key); err != nil {
			return reconcile.Result{}, err
		}
		var queue api.Queue
		if err := b.Get(ctx, key, &queue); client.IgnoreNotFound(err) != nil {
			return reconcile.Result{}, err
		}
		if api.Reason(&queue, queue.Status.Conditions) == api.Provisioned {
			ready = append(ready, key.String())
		}
	}
	return reconcile.Result{}, b.report(ctx, broker, ready)
}

func (b brokers) applyQueue(ctx context.Context, broker *api.Broker, key client.ObjectKey) error {
	queue := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"medium": broker.Spec.Medium}}}
	queue.SetGroupVersionKind(api.V1.WithKind("Queue"))
	queue.SetNamespace(key.Namespace)
	queue.SetName(key.Name)
	queue.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(broker, api.V1.WithKind("Broker"))})
	return b.Apply(ctx, client.ApplyConfigurationFromUnstructured(queue), client.FieldOwner("brokers"), client.ForceOwnership)
}

func (b brokers) report(ctx context.Context, broker *api.Broker, ready []string) error {
	patch := client.MergeFromWithOptions(broker.DeepCopyObject().(client.Object), client.MergeFromWithOptimisticLock{})
	reason := api.Provisioning
	if len(ready) == len(broker.Spec.Namespaces) {
		reason = api.Provisioned
	}
	if !api.SetReady(broker, &broker.Status.Conditions, reason) && slices.Equal(ready, broker.Status.Queues) {
		return nil
	}
	broker.Status.Queues = ready
	if err := b.Status().Patch(ctx, broker, patch); err != nil {
		return err
	}
	if reason == api.Provisioned {
		b.recorder.Event(broker, corev1.EventTypeNormal, reason, "All queues are ready")
	}
	return nil
}
