package manager

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"kubeveil.dev/tests/client/operator/api"
)

const (
	defaultRetention = 600
	maxReplicas      = 5
)

// queueRules defaults and validates a Queue, beyond what its schema does.
type queueRules struct{}

func (queueRules) Default(_ context.Context, queue *api.Queue) error {
	if queue.Spec.Retention.Seconds == 0 {
		queue.Spec.Retention.Seconds = defaultRetention
	}
	return nil
}

func (queueRules) ValidateCreate(ctx context.Context, queue *api.Queue) (admission.Warnings, error) {
	if queue.Spec.Replicas > maxReplicas {
		return nil, invalid(queue, field.Invalid(field.NewPath("spec", "replicas"), queue.Spec.Replicas, "is too many"))
	}
	if queue.Spec.Replicas != 1 {
		return nil, nil
	}
	review, err := describeReview(ctx, queue)
	return admission.Warnings{"one replica has no spare: " + review}, err
}

func (rules queueRules) ValidateUpdate(ctx context.Context, old, queue *api.Queue) (admission.Warnings, error) {
	if queue.Spec.Medium != old.Spec.Medium {
		return nil, invalid(queue, field.Forbidden(field.NewPath("spec", "medium"), "must stay "+old.Spec.Medium))
	}
	return rules.ValidateCreate(ctx, queue)
}

func (queueRules) ValidateDelete(_ context.Context, queue *api.Queue) (admission.Warnings, error) {
	if metav1.HasAnnotation(queue.ObjectMeta, api.ProtectedAnnotation) {
		return nil, errors.New("the queue is protected")
	}
	return nil, nil
}

func invalid(queue *api.Queue, cause *field.Error) error {
	return apierrors.NewInvalid(api.V1.WithKind("Queue").GroupKind(), queue.Name, field.ErrorList{cause})
}

// A stamp notes in a new ConfigMap what its review said.
type stamp struct{}

func addStamp(operator manager.Manager) error {
	return builder.WebhookManagedBy(operator, &corev1.ConfigMap{}).
		WithDefaulter(stamp{}).WithDefaulterCustomPath("/stamp-config-map").Complete()
}

func (stamp) Default(ctx context.Context, settings *corev1.ConfigMap) error {
	review, err := describeReview(ctx, settings)
	metav1.SetMetaDataAnnotation(&settings.ObjectMeta, api.StampAnnotation, review)
	return err
}

// describeReview lists the names that the webhook was shown, so that they end up in the transcript.
func describeReview(ctx context.Context, object metav1.Object) (string, error) {
	request, err := admission.RequestFromContext(ctx)
	if err != nil {
		return "", err
	}
	user := request.UserInfo.Username
	if !strings.HasPrefix(user, "system:serviceaccount:") {
		// Each cluster has another name for its admin.
		user = "a person"
	}
	text := fmt.Sprintf("%s of %s, sent as %s, in %s for %s/%s, by %s, dry run %t",
		request.Operation, request.Resource.String(), request.RequestKind, request.Namespace,
		object.GetNamespace(), object.GetName(), user, *request.DryRun)
	for _, owner := range object.GetOwnerReferences() {
		text += fmt.Sprintf(", owned by %s %s", owner.APIVersion, owner.Kind)
	}
	return text, nil
}
