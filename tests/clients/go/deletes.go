package main

import (
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// deleteEveryWay ends with the object deleted. Each kind that the gateway answers for itself reads the options anew.
func deleteEveryWay(kind string, object metav1.Object, remove func(metav1.DeleteOptions) error) {
	uid, version := object.GetUID(), object.GetResourceVersion()
	for _, attempt := range []struct {
		name    string
		options metav1.DeleteOptions
	}{
		{"another's UID", metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: new(types.UID("other"))}}},
		{"an old version", metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: new("1")}}},
		{"a dry run", metav1.DeleteOptions{DryRun: dryRun}},
		{"a dry run with its version", metav1.DeleteOptions{DryRun: dryRun, Preconditions: &metav1.Preconditions{ResourceVersion: &version}}},
		{"a dry run in the foreground", metav1.DeleteOptions{DryRun: dryRun, PropagationPolicy: new(metav1.DeletePropagationForeground)}},
		{"a dry run that orphans", metav1.DeleteOptions{DryRun: dryRun, PropagationPolicy: new(metav1.DeletePropagationOrphan)}},
		{"an unknown policy", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletionPropagation("Sideways"))}},
		{"every option", metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(30)),
			Preconditions:      &metav1.Preconditions{UID: &uid},
			PropagationPolicy:  new(metav1.DeletePropagationBackground),
		}},
	} {
		err := remove(attempt.options)
		note("delete a "+kind+" with "+attempt.name, []any{err == nil, apierrors.ReasonForError(err)})
	}
}

func deletes(s scene) {
	core, rbac := s.client.CoreV1(), s.client.RbacV1()
	maps := core.ConfigMaps(s.namespace)
	deleteEveryWay("ConfigMap", s.create(s.configMap("a")), func(options metav1.DeleteOptions) error {
		return maps.Delete(s.ctx, "a", options)
	})
	outcome("delete what is absent", maps.Delete(s.ctx, "a", *metav1.NewDeleteOptions(0)))

	pods := core.Pods(s.namespace)
	must(pods.Create(s.ctx, s.pod("a"), metav1.CreateOptions{}))
	outcome("delete a pod with a grace period", pods.Delete(s.ctx, "a", *metav1.NewDeleteOptions(5)))

	role := must(rbac.ClusterRoles().Create(s.ctx, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}}, metav1.CreateOptions{}))
	deleteEveryWay("ClusterRole", role, func(options metav1.DeleteOptions) error {
		return rbac.ClusterRoles().Delete(s.ctx, role.Name, options)
	})

	finalizers(s)

	s.create(s.configMap("b"))
	s.create(s.configMap("c"))
	ours := metav1.ListOptions{LabelSelector: s.selector()}
	outcome("delete a collection, dry", maps.DeleteCollection(s.ctx, metav1.DeleteOptions{DryRun: dryRun}, ours))
	narrow := metav1.ListOptions{LabelSelector: s.selector(), FieldSelector: "metadata.name!=c,metadata.namespace=" + s.namespace}
	outcome("delete a collection", maps.DeleteCollection(s.ctx, *metav1.NewDeleteOptions(1), narrow))
	note("left", names(must(maps.List(s.ctx, ours))))

	namespace := must(core.Namespaces().Get(s.ctx, s.namespace, metav1.GetOptions{}))
	deleteEveryWay("Namespace", namespace, func(options metav1.DeleteOptions) error {
		return core.Namespaces().Delete(s.ctx, s.namespace, options)
	})
}

func finalizers(s scene) {
	maps := s.client.CoreV1().ConfigMaps(s.namespace)
	held := s.configMap("held")
	held.Finalizers = []string{"example.com/hold"}
	s.create(held)
	outcome("delete what a finalizer holds", maps.Delete(s.ctx, "held", *metav1.NewDeleteOptions(7)))
	held = must(maps.Get(s.ctx, "held", metav1.GetOptions{}))
	note("held", held)
	held.Finalizers = nil
	show("release it")(maps.Update(s.ctx, held, metav1.UpdateOptions{}))
	show("get it")(maps.Get(s.ctx, "held", metav1.GetOptions{}))
}

func (s scene) pod(name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: s.meta(name),
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app:1"}}},
	}
}
