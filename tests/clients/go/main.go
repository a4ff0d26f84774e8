// A client of client-go and controller-runtime, which prints what each of its calls gave.
//
//	client KUBECONFIG PREFIX
//
// It works in namespaces whose names start with PREFIX. A tenant must print what a plain cluster prints.
package main

import (
	"context"
	"fmt"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const patience = 3 * time.Minute

// A scene is one group of calls, in one encoding, with a namespace of its own.
type scene struct {
	ctx       context.Context
	config    *rest.Config
	client    *kubernetes.Clientset
	namespace string
}

var scenes = []struct {
	name string
	play func(scene)
}{
	{"writes", writes},
	{"patches", patches},
	{"deletes", deletes},
	{"lists", lists},
	{"watches", watches},
	{"subresources", subresources},
	{"events", events},
	{"informers", informers},
	{"election", election},
	{"controller", controller},
}

var encodings = []struct{ name, mediaType string }{
	{"protobuf", runtime.ContentTypeProtobuf},
	{"json", runtime.ContentTypeJSON},
}

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: client KUBECONFIG PREFIX")
		os.Exit(2)
	}
	for _, encoding := range encodings {
		config := must(clientcmd.BuildConfigFromFlags("", os.Args[1]))
		config.ContentType = encoding.mediaType
		config.QPS = -1
		for _, next := range scenes {
			fmt.Printf("## %s, in %s\n", next.name, encoding.name)
			play(config, fmt.Sprintf("%s-%s-%s", os.Args[2], next.name, encoding.name), next.play)
		}
	}
}

func play(config *rest.Config, namespace string, calls func(scene)) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	s := scene{ctx: ctx, config: config, client: must(kubernetes.NewForConfig(config)), namespace: namespace}
	s.createNamespace(namespace)
	calls(s)
}

// createNamespace also waits for what the cluster puts in a new namespace, so that no list races with it.
func (s scene) createNamespace(name string) {
	core := s.client.CoreV1()
	must(core.Namespaces().Create(s.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{}))
	s.await("the namespace to be furnished", func() bool {
		_, noAccount := core.ServiceAccounts(name).Get(s.ctx, "default", metav1.GetOptions{})
		_, noCA := core.ConfigMaps(name).Get(s.ctx, "kube-root-ca.crt", metav1.GetOptions{})
		return noAccount == nil && noCA == nil
	})
}

func (s scene) await(what string, isDone func() bool) {
	condition := func(context.Context) (bool, error) { return isDone(), nil }
	if err := wait.PollUntilContextCancel(s.ctx, 50*time.Millisecond, true, condition); err != nil {
		panic(fmt.Sprintf("waiting for %s: %v", what, err))
	}
}

// meta names an object, and labels it so that a list of all namespaces can find this scene's objects alone.
func (s scene) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Namespace: s.namespace, Labels: map[string]string{"scene": s.namespace}}
}

func (s scene) selector() string {
	return "scene=" + s.namespace
}

func (s scene) configMap(name string) *corev1.ConfigMap {
	// The data names the namespace too, and is nobody's to rewrite.
	return &corev1.ConfigMap{ObjectMeta: s.meta(name), Data: map[string]string{"namespace": s.namespace}}
}

func (s scene) create(object *corev1.ConfigMap) *corev1.ConfigMap {
	return must(s.client.CoreV1().ConfigMaps(object.Namespace).Create(s.ctx, object, metav1.CreateOptions{}))
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
