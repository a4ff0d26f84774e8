package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const finalizer = "example.com/mirror"

// A mirror keeps a Secret with each ConfigMap's data, and deletes it before the ConfigMap may go.
type mirror struct{ client.Client }

func (m mirror) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var source corev1.ConfigMap
	if err := m.Get(ctx, request.NamespacedName, &source); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if source.DeletionTimestamp != nil {
		return reconcile.Result{}, m.finalize(ctx, &source)
	}
	if controllerutil.AddFinalizer(&source, finalizer) {
		return reconcile.Result{}, m.Update(ctx, &source)
	}
	secret := secretFor(&source)
	_, err := controllerutil.CreateOrPatch(ctx, m, secret, func() error {
		secret.Data = map[string][]byte{"namespace": []byte(source.Data["namespace"])}
		return controllerutil.SetControllerReference(&source, secret, m.Scheme())
	})
	return reconcile.Result{}, err
}

func (m mirror) finalize(ctx context.Context, source *corev1.ConfigMap) error {
	err := m.Delete(ctx, secretFor(source), client.GracePeriodSeconds(0), client.PropagationPolicy(metav1.DeletePropagationBackground))
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	before := client.MergeFromWithOptions(source.DeepCopy(), client.MergeFromWithOptimisticLock{})
	controllerutil.RemoveFinalizer(source, finalizer)
	return client.IgnoreNotFound(m.Patch(ctx, source, before))
}

func secretFor(source *corev1.ConfigMap) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: source.Name, Namespace: source.Namespace, Labels: source.Labels}}
}

func controller(s scene) {
	log.SetLogger(klog.Background())
	operator := must(manager.New(s.config, manager.Options{
		Cache:                   cache.Options{DefaultLabelSelector: must(labels.Parse(s.selector()))},
		Metrics:                 metrics.Options{BindAddress: "0"},
		LeaderElection:          true,
		LeaderElectionID:        "mirror",
		LeaderElectionNamespace: s.namespace,
	}))
	watching := builder.ControllerManagedBy(operator).Named(s.namespace).For(&corev1.ConfigMap{}).Owns(&corev1.Secret{})
	check(watching.Complete(mirror{operator.GetClient()}))
	go func() { check(operator.Start(s.ctx)) }()

	direct := must(client.New(s.config, client.Options{}))
	source := s.create(s.configMap("source"))
	key, secret := client.ObjectKeyFromObject(source), &corev1.Secret{}
	s.await("the Secret", func() bool { return direct.Get(s.ctx, key, secret) == nil })
	note("the Secret", secret)

	first := secret.UID
	check(direct.Delete(s.ctx, secret, client.Preconditions{UID: &first}))
	s.await("the Secret to come back", func() bool { return direct.Get(s.ctx, key, secret) == nil && secret.UID != first })

	check(direct.DeleteAllOf(s.ctx, source, client.InNamespace(s.namespace), client.MatchingLabels(source.Labels)))
	s.await("the finalizer", func() bool { return apierrors.IsNotFound(direct.Get(s.ctx, key, source)) })
	outcome("the Secret after that", direct.Get(s.ctx, key, secret))
}
