package check

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeveil.dev/tests/client/operator/api"
	"kubeveil.dev/tests/client/operator/chart"
)

func definition(name string) *apiextensionsv1.CustomResourceDefinition {
	return &apiextensionsv1.CustomResourceDefinition{ObjectMeta: named("", name)}
}

func (a admin) definitions() {
	for _, name := range []string{api.QueueCRD, api.BrokerCRD} {
		crd := read(a, definition(name))
		show(name, fields{"labels": crd.Labels, "annotations": crd.Annotations, "spec": crd.Spec})
		show("its status", crd.Status)
	}
	server := must(discovery.NewDiscoveryClientForConfig(a.config))
	groups := must(server.ServerGroups()).Groups
	show("the group", slices.DeleteFunc(groups, func(group metav1.APIGroup) bool { return group.Name != api.Group }))
	for _, version := range []string{api.V1.String(), api.V1beta1.String()} {
		list := must(server.ServerResourcesForGroupVersion(version))
		slices.SortFunc(list.APIResources, func(a, b metav1.APIResource) int { return strings.Compare(a.Name, b.Name) })
		for i := range list.APIResources {
			// Clients may only compare it with an earlier one of the same server.
			list.APIResources[i].StorageVersionHash = ""
		}
		show("its resources", list)
	}
}

// upgrade applies the chart again, which must neither conflict with the operator's `caBundle` nor remove it.
func (a admin) upgrade() {
	var manifests bytes.Buffer
	succeed(a.values.Render(&manifests))
	documents := yaml.NewYAMLToJSONDecoder(&manifests)
	for {
		var object unstructured.Unstructured
		err := documents.Decode(&object)
		if errors.Is(err, io.EOF) {
			break
		}
		succeed(err)
		succeed(a.Apply(a.ctx, client.ApplyConfigurationFromUnstructured(&object), client.FieldOwner(chart.FieldManager)))
	}
	show("the conversion", read(a, definition(api.QueueCRD)).Spec.Conversion)
	if a.values.Admission {
		name := named("", chart.Name)
		show("the mutating webhooks", read(a, &admissionv1.MutatingWebhookConfiguration{ObjectMeta: name}).Webhooks)
		show("the validating webhooks", read(a, &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: name}).Webhooks)
	}
}

// rights finds the limits of the operator's roles. The other scenes show that they suffice.
func (a admin) rights() {
	own := named(chart.Namespace, chart.Name)
	show("the ClusterRole", read(a, &rbacv1.ClusterRole{ObjectMeta: named("", chart.Name)}).Rules)
	show("the Role", read(a, &rbacv1.Role{ObjectMeta: own}).Rules)
	await("a leader", func() error {
		var lease coordinationv1.Lease
		err := a.Get(a.ctx, client.ObjectKey{Namespace: own.Namespace, Name: own.Name}, &lease)
		return errors.Join(err, expect(lease.Spec.HolderIdentity != nil, lease.Spec))
	})

	var token authenticationv1.TokenRequest
	succeed(a.SubResource("token").Create(a.ctx, &corev1.ServiceAccount{ObjectMeta: own}, &token))
	config := rest.AnonymousClientConfig(a.config)
	config.BearerToken = token.Status.Token
	account := must(client.New(config, client.Options{Scheme: a.Scheme()}))

	forbidden := metav1.StatusReasonForbidden
	succeed(account.DeleteAllOf(a.ctx, &api.Queue{}, client.InNamespace(chart.Namespace)))
	refused("deleting Queues beyond the Role", forbidden, account.DeleteAllOf(a.ctx, &api.Queue{}, client.InNamespace(shop)))
	refused("creating a Broker", forbidden, account.Create(a.ctx, &api.Broker{ObjectMeta: named("", "own")}))
	refused("reading the other CRD", forbidden, account.Get(a.ctx, client.ObjectKey{Name: api.BrokerCRD}, definition("")))
}

// schema tries what each of the two schemas alone allows.
func (a admin) schema() {
	broker := func(medium string) client.Object {
		return &api.Broker{ObjectMeta: named("", "trial"), Spec: api.BrokerSpec{Namespaces: []string{}, Medium: medium}}
	}
	queue := func(spec fields) client.Object { return untyped(api.V1, "trial", spec) }
	invalid, unknown := metav1.StatusReasonInvalid, metav1.StatusReasonBadRequest
	for _, trial := range []struct {
		name, allowedBy string
		object          client.Object
		otherwise       metav1.StatusReason
	}{
		{"a Broker on tmpfs", chart.Memory, broker("tmpfs"), invalid},
		{"a Broker on hdd", chart.Disk, broker("hdd"), invalid},
		{"a Queue on tmpfs", chart.Memory, queue(fields{"medium": "tmpfs"}), invalid},
		{"a Queue on hdd", chart.Disk, queue(fields{"medium": "hdd"}), invalid},
		{"a short retention", chart.Memory, queue(fields{"retention": fields{"seconds": int64(5)}}), invalid},
		{"a long retention", chart.Disk, queue(fields{"retention": fields{"seconds": int64(86400)}}), invalid},
		{"eviction", chart.Memory, queue(fields{"eviction": "oldest"}), unknown},
		{"fsync", chart.Disk, queue(fields{"fsync": true}), unknown},
	} {
		err := a.Create(a.ctx, trial.object, client.DryRunAll, client.FieldValidation(metav1.FieldValidationStrict))
		if trial.allowedBy == a.values.Schema {
			succeed(err)
			show(trial.name+" is allowed", trial.object)
		} else {
			refused(trial.name, trial.otherwise, err)
		}
	}
	pruned := queue(fields{"eviction": "oldest", "fsync": true})
	succeed(a.loud.Create(a.ctx, pruned, client.DryRunAll))
	show("a Queue with the fields of both", pruned)
}
