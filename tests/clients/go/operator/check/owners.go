package check

import (
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeveil.dev/tests/client/operator/api"
)

// owners has the garbage collector follow each kind of owner reference.
func (a admin) owners() {
	broker := a.provisionBroker("central", shop, billing)
	show("the Broker", broker)
	a.showEventOf(broker)
	show("one of its Queues", a.awaitReason(billing, "central", api.Provisioned))

	secret := &corev1.Secret{ObjectMeta: named(shop, "mail")}
	secret.Labels = map[string]string{api.WantsQueueLabel: ""}
	succeed(a.Create(a.ctx, secret))
	show("the Secret's Queue", a.awaitReason(shop, "mail", api.Provisioned))

	// The operator would replace what was collected by mistake, so only the UIDs can tell.
	owned := slices.Concat(family(shop, "central"), family(billing, "central"))
	before := a.uids(owned)
	succeed(a.Delete(a.ctx, secret))
	a.awaitGone(family(shop, "mail")...)
	succeed(expect(slices.Equal(before, a.uids(owned)), "that objects with a living owner were replaced"))

	succeed(a.Delete(a.ctx, broker, client.PropagationPolicy(metav1.DeletePropagationForeground)))
	a.awaitGone(append(owned, broker)...)

	// An operator that had not yet seen the deletion would adopt the orphans again.
	queue := a.drain("parent")
	succeed(a.Delete(a.ctx, queue, client.PropagationPolicy(metav1.DeletePropagationOrphan)))
	a.release(queue)
	orphan := read(a, &corev1.ConfigMap{ObjectMeta: named(shop, "parent")})
	succeed(expect(len(orphan.OwnerReferences) == 0, orphan))
}

func (a admin) provisionBroker(name string, namespaces ...string) *api.Broker {
	broker := &api.Broker{ObjectMeta: named("", name), Spec: api.BrokerSpec{Namespaces: namespaces}}
	succeed(a.Create(a.ctx, broker))
	await("the Broker", func() error {
		broker = read(a, &api.Broker{ObjectMeta: named("", name)})
		return expect(api.Reason(broker, broker.Status.Conditions) == api.Provisioned, broker.Status)
	})
	return broker
}

// showEventOf looks in `default`, where the Events of cluster-scoped objects go.
func (a admin) showEventOf(broker *api.Broker) {
	var events corev1.EventList
	await("the Broker's Event", func() error {
		about := client.MatchingFields{"involvedObject.uid": string(broker.UID), "reason": api.Provisioned}
		err := a.List(a.ctx, &events, client.InNamespace(metav1.NamespaceDefault), about)
		return errors.Join(err, expect(len(events.Items) > 0, "none"))
	})
	show("its Event is about", events.Items[0].InvolvedObject)
}

func (a admin) uids(objects []client.Object) (uids []types.UID) {
	for _, object := range objects {
		uids = append(uids, read(a, object).GetUID())
	}
	return uids
}

// family is a Queue and what it owns.
func family(namespace, name string) []client.Object {
	meta := named(namespace, name)
	return []client.Object{&api.Queue{ObjectMeta: meta}, &corev1.ConfigMap{ObjectMeta: meta}, &appsv1.Deployment{ObjectMeta: meta}}
}
