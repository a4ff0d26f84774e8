// Package check uses the operator as a cluster's admin would, and prints a transcript.
//
// It panics where a call does not end as it must, so two transcripts cannot agree on a failure.
package check

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeveil.dev/tests/client/operator/api"
	"kubeveil.dev/tests/client/operator/chart"
)

const (
	// The garbage collector alone may take a minute to learn of a kind.
	patience = 3 * time.Minute

	shop    = "shop"
	billing = "billing"
)

// An admin plays the scenes. Later ones use what earlier ones made.
type admin struct {
	client.WithWatch
	// loud prints the server's warnings too, so it is not for calls that are repeated.
	loud   client.Client
	ctx    context.Context
	config *rest.Config
	values chart.Values
}

// Life goes through all but the removal, and leaves some objects for that.
func Life(config *rest.Config, values chart.Values) {
	a := newAdmin(config, values)
	play("start", a.start)
	play("definitions", a.definitions)
	play("upgrade", a.upgrade)
	play("rights", a.rights)
	play("schema", a.schema)
	play("conversion", a.conversion)
	play("reconciliation", a.reconciliation)
	play("scale", a.scale)
	play("apply", a.apply)
	if values.Admission {
		play("admission", a.admission)
	}
	play("finalizer", a.finalizer)
	play("owners", a.owners)
}

// Removal follows Life. The operator may have been restarted in between.
func Removal(config *rest.Config, values chart.Values) {
	a := newAdmin(config, values)
	play("webhooks", a.awaitWebhooks)
	play("deletion of a namespace", a.deleteNamespace)
	play("deletion of the CRDs", a.deleteDefinitions)
}

func newAdmin(config *rest.Config, values chart.Values) admin {
	config.UserAgent = "check"
	config.WarningHandler = rest.NoWarnings{}
	loud := rest.CopyConfig(config)
	loud.WarningHandler = warningPrinter{}
	options := client.Options{Scheme: api.NewScheme()}
	return admin{
		WithWatch: must(client.NewWithWatch(config, options)),
		loud:      must(client.New(loud, options)),
		ctx:       context.Background(),
		config:    config,
		values:    values,
	}
}

func play(name string, scene func()) {
	fmt.Println("##", name)
	scene()
}

func (a admin) start() {
	for _, name := range []string{shop, billing} {
		succeed(a.Create(a.ctx, &corev1.Namespace{ObjectMeta: named("", name)}))
	}
	await("the kind Broker", func() error { return a.List(a.ctx, &api.BrokerList{}) })
	a.awaitWebhooks()
}

// awaitWebhooks waits until the server calls each webhook, with the CA of the operator that runs now.
func (a admin) awaitWebhooks() {
	probe := func(replicas int32) (*api.Queue, error) {
		queue := &api.Queue{ObjectMeta: named(shop, "probe"), Spec: api.QueueSpec{Replicas: replicas}}
		return queue, a.Create(a.ctx, queue, client.DryRunAll)
	}
	await("the conversion", func() error {
		// One of the two is not the stored version.
		_, err := probe(0)
		return errors.Join(err, a.Create(a.ctx, &api.BetaQueue{ObjectMeta: named(shop, "probe")}, client.DryRunAll))
	})
	if a.values.Admission {
		await("the admission webhooks", func() error {
			defaulted, err := probe(0)
			_, refusal := probe(9)
			return errors.Join(err, expect(defaulted.Spec.Retention.Seconds != 0 && apierrors.IsInvalid(refusal), refusal))
		})
	}
}

// awaitReason reads the Queue anew until its condition has this reason.
func (a admin) awaitReason(namespace, name, reason string) (queue *api.Queue) {
	await(name+" to be "+reason, func() error {
		queue = &api.Queue{}
		err := a.Get(a.ctx, client.ObjectKey{Namespace: namespace, Name: name}, queue)
		return errors.Join(err, expect(api.Reason(queue, queue.Status.Conditions) == reason, queue.Status))
	})
	return queue
}

func (a admin) awaitGone(objects ...client.Object) {
	for _, object := range objects {
		key := client.ObjectKeyFromObject(object)
		await(fmt.Sprintf("%T %s to go", object, key), func() error {
			err := a.Get(a.ctx, key, object)
			return expect(apierrors.IsNotFound(err), []any{err, object})
		})
	}
}

// read fills in an object that has only its name.
func read[T client.Object](a admin, object T) T {
	succeed(a.Get(a.ctx, client.ObjectKeyFromObject(object), object))
	return object
}

func named(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

type fields = map[string]any

// untyped is a Queue in `shop` with no fields but those given.
func untyped(version schema.GroupVersion, name string, spec fields) *unstructured.Unstructured {
	queue := &unstructured.Unstructured{Object: fields{"spec": spec}}
	queue.SetGroupVersionKind(version.WithKind("Queue"))
	queue.SetNamespace(shop)
	queue.SetName(name)
	return queue
}

func await(what string, attempt func() error) {
	deadline := time.Now().Add(patience)
	for err := attempt(); err != nil; err = attempt() {
		if time.Now().After(deadline) {
			panic(fmt.Sprintf("waited in vain for %s: %v", what, err))
		}
		time.Sleep(200 * time.Millisecond)
	}
}

func expect(isMet bool, found any) error {
	if isMet {
		return nil
	}
	return fmt.Errorf("found %+v", found)
}

func must[T any](value T, err error) T {
	succeed(err)
	return value
}

func succeed(err error) {
	if err != nil {
		panic(err)
	}
}
