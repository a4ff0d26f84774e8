package main

import (
	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// Most of these calls have a body whose type is not the URL's.
func subresources(s scene) {
	scale(s)
	evict(s)
	token(s)
}

func scale(s scene) {
	api, pod := s.client.AppsV1().Deployments(s.namespace), s.pod("")
	deployment := &appsv1.Deployment{ObjectMeta: s.meta("web"), Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(0)),
		Paused:   true,
		Selector: &metav1.LabelSelector{MatchLabels: pod.Labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec},
	}}
	show("create a Deployment")(api.Create(s.ctx, deployment, metav1.CreateOptions{}))
	wanted := &autoscalingv1.Scale{ObjectMeta: s.meta("web"), Spec: autoscalingv1.ScaleSpec{Replicas: 2}}
	show("scale, dry")(api.UpdateScale(s.ctx, "web", wanted, metav1.UpdateOptions{DryRun: dryRun}))
	show("scale")(api.UpdateScale(s.ctx, "web", wanted, metav1.UpdateOptions{}))
	show("get the scale")(api.GetScale(s.ctx, "web", metav1.GetOptions{}))
}

func evict(s scene) {
	api := s.client.CoreV1().Pods(s.namespace)
	pod := must(api.Create(s.ctx, s.pod("a"), metav1.CreateOptions{}))
	eviction := func(options *metav1.DeleteOptions) *policyv1.Eviction {
		return &policyv1.Eviction{ObjectMeta: s.meta("a"), DeleteOptions: options}
	}
	outcome("evict another's UID", api.EvictV1(s.ctx, eviction(metav1.NewPreconditionDeleteOptions("other"))))
	outcome("evict, dry", api.EvictV1(s.ctx, eviction(&metav1.DeleteOptions{DryRun: dryRun})))

	debugger := `{"spec":{"ephemeralContainers":[{"name":"debug","image":"debug:1"}]}}`
	dry := metav1.PatchOptions{DryRun: dryRun}
	debugged := must(api.Patch(s.ctx, "a", types.StrategicMergePatchType, []byte(debugger), dry, "ephemeralcontainers"))
	note("add an ephemeral container", []string{debugged.Namespace, debugged.Spec.EphemeralContainers[0].Image})
	outcome("evict", api.EvictV1(s.ctx, eviction(metav1.NewPreconditionDeleteOptions(string(pod.UID)))))
}

func token(s scene) {
	request := &authenticationv1.TokenRequest{
		ObjectMeta: s.meta("default"),
		Spec:       authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(600))},
	}
	issued := must(s.client.CoreV1().ServiceAccounts(s.namespace).CreateToken(s.ctx, "default", request, metav1.CreateOptions{}))
	note("a token for", issued.Namespace+"/"+issued.Name)

	config := rest.AnonymousClientConfig(s.config)
	config.BearerToken = issued.Status.Token
	account := must(kubernetes.NewForConfig(config))
	self := must(account.AuthenticationV1().SelfSubjectReviews().Create(s.ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{}))
	note("it is", []any{self.Status.UserInfo.Username, self.Status.UserInfo.Groups})
	show("it lists Secrets")(account.CoreV1().Secrets(s.namespace).List(s.ctx, metav1.ListOptions{}))

	question := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: s.namespace, Verb: "get", Resource: "secrets"},
	}}
	for _, asker := range []*kubernetes.Clientset{account, s.client} {
		answer := must(asker.AuthorizationV1().SelfSubjectAccessReviews().Create(s.ctx, question, metav1.CreateOptions{}))
		note("may it", []any{answer.Spec, answer.Status.Allowed})
	}
}
