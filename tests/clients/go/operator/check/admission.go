package check

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeveil.dev/tests/client/operator/api"
	"kubeveil.dev/tests/client/operator/chart"
)

func (a admin) admission() {
	a.admitQueues()
	a.stampConfigMaps()
}

func (a admin) admitQueues() {
	// The webhooks ask for v1, so this one is converted for them, and their patch is converted back.
	old := untyped(api.V1beta1, "single", fields{"workers": int64(1)})
	succeed(a.loud.Create(a.ctx, old, client.DryRunAll))
	show("defaulted in v1beta1", old)
	invalid := metav1.StatusReasonInvalid
	refused("too many workers", invalid, a.Create(a.ctx, untyped(api.V1beta1, "crowd", fields{"workers": int64(9)})))

	queue := &api.Queue{ObjectMeta: named(shop, "single"), Spec: api.QueueSpec{Replicas: 1}}
	queue.Annotations = map[string]string{api.ProtectedAnnotation: ""}
	succeed(a.loud.Create(a.ctx, queue))
	show("defaulted in v1", queue)
	a.awaitReason(shop, "single", api.Provisioned)

	merge := func(patch string) error {
		return a.loud.Patch(a.ctx, queue, client.RawPatch(types.MergePatchType, []byte(patch)))
	}
	other := map[string]string{chart.Memory: "tmpfs", chart.Disk: "hdd"}[a.values.Schema]
	refused("another medium", invalid, merge(`{"spec":{"medium":"`+other+`"}}`))
	refused("deleting a protected Queue", metav1.StatusReasonForbidden, a.Delete(a.ctx, queue))
	succeed(merge(`{"metadata":{"annotations":null}}`))
	succeed(a.Delete(a.ctx, queue))
	a.awaitGone(queue)
}

func (a admin) stampConfigMaps() {
	labels := map[string]string{api.QueueLabel: "none"}
	for _, trial := range []struct {
		name, namespace string
		labels          map[string]string
		isStamped       bool
	}{
		{"selected", shop, labels, true},
		{"outside-the-object-selector", shop, nil, false},
		{"outside-the-namespace-selector", chart.Namespace, labels, false},
		{"outside-the-match-condition", billing, labels, false},
	} {
		settings := &corev1.ConfigMap{ObjectMeta: named(trial.namespace, trial.name)}
		settings.Labels = trial.labels
		succeed(a.Create(a.ctx, settings))
		succeed(expect(metav1.HasAnnotation(settings.ObjectMeta, api.StampAnnotation) == trial.isStamped, settings))
		show(trial.name, settings.Annotations)
	}
}
