// Package manager is the operator itself: its controllers and its webhooks.
package manager

import (
	"context"
	"crypto/tls"
	"errors"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"kubeveil.dev/tests/client/operator/api"
	"kubeveil.dev/tests/client/operator/chart"
)

// The name under which it writes, whatever its program is called.
const fieldManager = "operator"

// Run serves until ctx ends.
func Run(ctx context.Context, config *rest.Config, values chart.Values) error {
	config.UserAgent = fieldManager
	caBundle, serving, err := issueCertificates(values.Host())
	if err != nil {
		return err
	}
	if err := publishCA(ctx, config, caBundle, values.Admission); err != nil {
		return err
	}
	operator, err := manager.New(config, manager.Options{
		Scheme:                        api.NewScheme(),
		Metrics:                       metrics.Options{BindAddress: "0"},
		WebhookServer:                 webhookServer(values, serving),
		LeaderElection:                true,
		LeaderElectionID:              chart.Name,
		LeaderElectionNamespace:       chart.Namespace,
		LeaderElectionReleaseOnCancel: true,
		// A busy machine must not cost it the lease.
		LeaseDuration: new(2 * time.Minute),
		RenewDeadline: new(90 * time.Second),
	})
	if err != nil {
		return err
	}
	err = errors.Join(addQueues(operator), addBrokers(operator), addSecrets(operator), addWebhooks(operator, values.Admission))
	if err != nil {
		return err
	}
	return operator.Start(ctx)
}

func webhookServer(values chart.Values, serving *tls.Certificate) webhook.Server {
	present := func(config *tls.Config) {
		config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return serving, nil }
	}
	options := webhook.Options{Port: values.Port, TLSOpts: []func(*tls.Config){present}}
	if values.Image == "" {
		options.Host = values.Host()
	}
	return webhook.NewServer(options)
}

func addWebhooks(operator manager.Manager, hasAdmission bool) error {
	// The builder adds /convert, since Queue is a hub.
	queues := builder.WebhookManagedBy(operator, &api.Queue{})
	if hasAdmission {
		queues = queues.WithDefaulter(queueRules{}).WithDefaulterCustomPath("/default-queue").
			WithValidator(queueRules{}).WithValidatorCustomPath("/validate-queue")
		if err := addStamp(operator); err != nil {
			return err
		}
	}
	return queues.Complete()
}
