// A plugin on vcluster's Go SDK that labels each pod created on the host.
package main

import (
	"context"

	"github.com/loft-sh/vcluster-sdk/hook"
	"github.com/loft-sh/vcluster-sdk/plugin"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

type labelPods struct{}

// The SDK finds hooks by type assertion, and would skip a misspelled method silently.
var (
	_ hook.ClientHook           = labelPods{}
	_ hook.MutateCreatePhysical = labelPods{}
)

func (labelPods) Name() string { return "label-pods" }

func (labelPods) Resource() client.Object { return &corev1.Pod{} }

func (labelPods) MutateCreatePhysical(_ context.Context, pod client.Object) (client.Object, error) {
	labels := pod.GetLabels()
	if labels == nil {
		labels = map[string]string{}
	}
	labels["example.com/billed-to"] = "team-a"
	pod.SetLabels(labels)
	return pod, nil
}

func main() {
	plugin.MustInit()
	plugin.MustRegister(labelPods{})
	plugin.MustStart()
}
