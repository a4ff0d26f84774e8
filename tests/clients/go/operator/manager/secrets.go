package manager

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"kubeveil.dev/tests/client/operator/api"
)

// secrets keeps a Queue for each Secret that asks for one. It watches only the metadata of both kinds.
type secrets struct{ client.Client }

func addSecrets(operator manager.Manager) error {
	return builder.ControllerManagedBy(operator).For(&corev1.Secret{}, builder.OnlyMetadata).Owns(&api.Queue{}, builder.OnlyMetadata).
		Complete(secrets{operator.GetClient()})
}

func (s secrets) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	kind := corev1.SchemeGroupVersion.WithKind("Secret")
	var secret metav1.PartialObjectMetadata
	secret.SetGroupVersionKind(kind)
	if err := s.Get(ctx, request.NamespacedName, &secret); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if secret.DeletionTimestamp != nil || !metav1.HasLabel(secret.ObjectMeta, api.WantsQueueLabel) {
		return reconcile.Result{}, nil
	}
	queue := &api.Queue{ObjectMeta: metav1.ObjectMeta{
		Name:            secret.Name,
		Namespace:       secret.Namespace,
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(&secret, kind)},
	}}
	return reconcile.Result{}, client.IgnoreAlreadyExists(s.Create(ctx, queue))
}
