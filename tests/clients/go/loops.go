package main

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubeinformers "k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

func (s scene) receive(what string, from <-chan string) string {
	select {
	case value := <-from:
		return value
	case <-s.ctx.Done():
		panic("timed out waiting for " + what)
	}
}

func informers(s scene) {
	s.spread()
	ours := kubeinformers.WithTweakListOptions(func(options *metav1.ListOptions) { options.LabelSelector = s.selector() })
	informer := kubeinformers.NewSharedInformerFactoryWithOptions(s.client, 0, ours).Core().V1().ConfigMaps().Informer()
	changes := make(chan string, 16)
	report := func(change string, object any) {
		changes <- change + " " + must(cache.DeletionHandlingMetaNamespaceKeyFunc(object))
	}
	must(informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { report("added", object) },
		UpdateFunc: func(_, object any) { report("updated", object) },
		DeleteFunc: func(object any) { report("deleted", object) },
	}))
	go informer.RunWithContext(s.ctx)
	next := func() string { return s.receive("the informer", changes) }
	note("at first", slices.Sorted(slices.Values([]string{next(), next(), next()})))

	late := s.configMap("late")
	late.Namespace += "3"
	s.createNamespace(late.Namespace)
	maps := s.client.CoreV1().ConfigMaps(late.Namespace)
	late = s.create(late)
	note("in a new namespace", next())
	late.Data["changed"] = "yes"
	late = must(maps.Update(s.ctx, late, metav1.UpdateOptions{}))
	note("after an update", next())
	late.Labels = nil
	must(maps.Update(s.ctx, late, metav1.UpdateOptions{}))
	note("once the selector does not match", next())
}

func election(s scene) {
	leaders := make(chan string, 2)
	stand := func(name string) context.CancelFunc {
		ctx, resign := context.WithCancel(s.ctx)
		go leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
			Lock: &resourcelock.LeaseLock{
				LeaseMeta:  s.meta("lead"),
				Client:     s.client.CoordinationV1(),
				LockConfig: resourcelock.ResourceLockConfig{Identity: name},
			},
			// Longer than the scene, so that only a release lets the second one in.
			LeaseDuration:   2 * patience,
			RenewDeadline:   patience,
			RetryPeriod:     100 * time.Millisecond,
			ReleaseOnCancel: true,
			Callbacks: leaderelection.LeaderCallbacks{
				OnStartedLeading: func(context.Context) { leaders <- name },
				OnStoppedLeading: func() {},
			},
		})
		return resign
	}
	resign := stand("first")
	note("leader", s.receive("a leader", leaders))
	defer stand("second")()
	resign()
	note("next leader", s.receive("the next leader", leaders))
	lease := must(s.client.CoordinationV1().Leases(s.namespace).Get(s.ctx, "lead", metav1.GetOptions{}))
	note("the Lease", []any{lease.Namespace, lease.Spec.HolderIdentity, lease.Spec.LeaseTransitions})
}
