package check

import (
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"

	"kubeveil.dev/tests/client/operator/api"
)

// deleteNamespace ends only when the operator has taken its finalizer off the Queue in there.
func (a admin) deleteNamespace() {
	show("a Queue from before", read(a, &api.BetaQueue{ObjectMeta: named(billing, "invoices")}).Spec)
	namespace := &corev1.Namespace{ObjectMeta: named("", billing)}
	succeed(a.Delete(a.ctx, namespace))
	a.awaitGone(namespace)
}

// deleteDefinitions deletes both CRDs while each has an object.
func (a admin) deleteDefinitions() {
	a.provisionBroker("last", shop)
	for _, name := range []string{api.QueueCRD, api.BrokerCRD} {
		succeed(a.Delete(a.ctx, definition(name)))
		a.awaitGone(definition(name))
	}
	server := must(discovery.NewDiscoveryClientForConfig(a.config))
	await("the group to go", func() error {
		list, err := server.ServerGroups()
		if err != nil {
			return err
		}
		isListed := slices.ContainsFunc(list.Groups, func(group metav1.APIGroup) bool { return group.Name == api.Group })
		err = a.List(a.ctx, &api.QueueList{})
		return errors.Join(expect(!isListed, "it in discovery"), expect(apierrors.IsNotFound(err), err))
	})
	refused("deleting a CRD again", metav1.StatusReasonNotFound, a.Delete(a.ctx, definition(api.QueueCRD)))
}
