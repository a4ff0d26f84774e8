package manager

import (
	"context"
	"errors"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	admissionapply "k8s.io/client-go/applyconfigurations/admissionregistration/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"kubeveil.dev/tests/client/operator/api"
	"kubeveil.dev/tests/client/operator/chart"
)

// publishCA writes the CA wherever the chart names a webhook, each time with another kind of patch.
// It tries again, as the operator may start before its roles are in force.
func publishCA(ctx context.Context, config *rest.Config, caBundle []byte, hasAdmission bool) error {
	direct, err := client.New(config, client.Options{Scheme: api.NewScheme()})
	if err != nil {
		return err
	}
	return wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		err := mergeIntoCRD(ctx, direct, caBundle)
		if hasAdmission {
			err = errors.Join(err, mergeIntoMutating(ctx, direct, caBundle), applyToValidating(ctx, direct, caBundle))
		}
		if err != nil {
			log.Log.Error(err, "cannot publish the CA yet")
		}
		return err == nil, nil
	})
}

func mergeIntoCRD(ctx context.Context, direct client.Client, caBundle []byte) error {
	var crd apiextensionsv1.CustomResourceDefinition
	if err := direct.Get(ctx, client.ObjectKey{Name: api.QueueCRD}, &crd); err != nil {
		return err
	}
	patch := client.MergeFrom(crd.DeepCopy())
	crd.Spec.Conversion.Webhook.ClientConfig.CABundle = caBundle
	return direct.Patch(ctx, &crd, patch)
}

func mergeIntoMutating(ctx context.Context, direct client.Client, caBundle []byte) error {
	var configuration admissionv1.MutatingWebhookConfiguration
	if err := direct.Get(ctx, client.ObjectKey{Name: chart.Name}, &configuration); err != nil {
		return err
	}
	patch := client.StrategicMergeFrom(configuration.DeepCopy())
	for i := range configuration.Webhooks {
		configuration.Webhooks[i].ClientConfig.CABundle = caBundle
	}
	return direct.Patch(ctx, &configuration, patch)
}

func applyToValidating(ctx context.Context, direct client.Client, caBundle []byte) error {
	hook := admissionapply.ValidatingWebhook().WithName("validate." + api.Group).
		WithClientConfig(admissionapply.WebhookClientConfig().WithCABundle(caBundle...))
	configuration := admissionapply.ValidatingWebhookConfiguration(chart.Name).WithWebhooks(hook)
	return direct.Apply(ctx, configuration, client.FieldOwner(fieldManager))
}
