package manager

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsapply "k8s.io/client-go/applyconfigurations/apps/v1"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"
	metaapply "k8s.io/client-go/applyconfigurations/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"kubeveil.dev/tests/client/operator/api"
)

const finalizer = api.Group + "/drain"

// queues keeps a ConfigMap and a Deployment for each Queue.
type queues struct {
	client.Client
	recorder events.EventRecorder
}

func addQueues(operator manager.Manager) error {
	reconciler := queues{operator.GetClient(), operator.GetEventRecorder("queues")}
	return builder.ControllerManagedBy(operator).For(&api.Queue{}).Owns(&corev1.ConfigMap{}).Owns(&appsv1.Deployment{}).
		Complete(reconcile.AsReconciler(operator.GetClient(), reconciler))
}

func (q queues) Reconcile(ctx context.Context, queue *api.Queue) (reconcile.Result, error) {
	if queue.DeletionTimestamp != nil {
		return reconcile.Result{}, q.finalize(ctx, queue)
	}
	if controllerutil.AddFinalizer(queue, finalizer) {
		return reconcile.Result{}, q.Update(ctx, queue)
	}
	if err := q.writeSettings(ctx, queue); err != nil {
		return reconcile.Result{}, err
	}
	replicas, err := q.applyWorkers(ctx, queue)
	if err != nil {
		return reconcile.Result{}, err
	}
	reason := api.Provisioning
	if replicas == queue.Spec.Replicas {
		reason = api.Provisioned
	}
	if !api.SetReady(queue, &queue.Status.Conditions, reason) && replicas == queue.Status.Replicas {
		return reconcile.Result{}, nil
	}
	queue.Status.Replicas = replicas
	queue.Status.Selector = api.QueueLabel + "=" + queue.Name
	return reconcile.Result{}, q.Status().Update(ctx, queue)
}

// finalize leaves what the Queue owns to the garbage collector.
func (q queues) finalize(ctx context.Context, queue *api.Queue) error {
	if metav1.HasAnnotation(queue.ObjectMeta, api.BusyAnnotation) {
		api.SetReady(queue, &queue.Status.Conditions, api.Draining)
		return q.Status().Update(ctx, queue)
	}
	patch := client.MergeFromWithOptions(queue.DeepCopyObject().(client.Object), client.MergeFromWithOptimisticLock{})
	if !controllerutil.RemoveFinalizer(queue, finalizer) {
		return nil
	}
	return client.IgnoreNotFound(q.Patch(ctx, queue, patch))
}

// writeSettings sends the owner reference in protobuf, where applyWorkers sends it in an apply patch.
func (q queues) writeSettings(ctx context.Context, queue *api.Queue) error {
	settings := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: queue.Name, Namespace: queue.Namespace}}
	result, err := controllerutil.CreateOrUpdate(ctx, q, settings, func() error {
		settings.Labels = map[string]string{api.QueueLabel: queue.Name}
		settings.Data = map[string]string{
			"queue":     client.ObjectKeyFromObject(queue).String(),
			"medium":    queue.Spec.Medium,
			"retention": fmt.Sprint(queue.Spec.Retention.Seconds),
		}
		return controllerutil.SetControllerReference(queue, settings, q.Scheme())
	})
	if result == controllerutil.OperationResultCreated {
		q.recorder.Eventf(queue, settings, corev1.EventTypeNormal, "Configured", "Create", "Wrote the settings")
	}
	return err
}

// applyWorkers returns how many pods there are. They need not run, so no node is needed.
func (q queues) applyWorkers(ctx context.Context, queue *api.Queue) (int32, error) {
	labels := map[string]string{api.QueueLabel: queue.Name}
	pod := coreapply.PodSpec().WithContainers(coreapply.Container().WithName("worker").WithImage("busybox:lab"))
	spec := appsapply.DeploymentSpec().WithReplicas(queue.Spec.Replicas).
		WithSelector(metaapply.LabelSelector().WithMatchLabels(labels)).
		WithTemplate(coreapply.PodTemplateSpec().WithLabels(labels).WithSpec(pod))
	owner := metaapply.OwnerReference().WithAPIVersion(api.V1.String()).WithKind("Queue").
		WithName(queue.Name).WithUID(queue.UID).WithController(true).WithBlockOwnerDeletion(true)
	workers := appsapply.Deployment(queue.Name, queue.Namespace).WithOwnerReferences(owner).WithSpec(spec)
	if err := q.Apply(ctx, workers, client.FieldOwner(fieldManager), client.ForceOwnership); err != nil {
		return 0, err
	}
	if workers.Status == nil || workers.Status.Replicas == nil {
		return 0, nil
	}
	return *workers.Status.Replicas, nil
}
