package main

import (
	"fmt"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

func names(list *corev1.ConfigMapList) []string {
	var found []string
	for _, item := range list.Items {
		found = append(found, item.Namespace+"/"+item.Name)
	}
	return found
}

// spread makes two ConfigMaps here and one in a second namespace.
func (s scene) spread() {
	s.createNamespace(s.namespace + "2")
	far := s.configMap("c")
	far.Namespace += "2"
	for _, object := range []*corev1.ConfigMap{s.configMap("a"), s.configMap("b"), far} {
		s.create(object)
	}
}

type scope struct{ name, namespace string }

func (s scene) scopes() []scope {
	return []scope{{"one namespace", s.namespace}, {"all namespaces", metav1.NamespaceAll}}
}

// reportingEncodings gives a scene a client that notes the type of each answer, which client-go hides.
func (s scene) reportingEncodings() scene {
	config := rest.CopyConfig(s.config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return encodingReporter{next} })
	s.client = must(kubernetes.NewForConfig(config))
	return s
}

type encodingReporter struct{ next http.RoundTripper }

func (r encodingReporter) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.next.RoundTrip(request)
	// The number of pages is the server's to choose.
	if err == nil && response.StatusCode == http.StatusOK && !request.URL.Query().Has("continue") {
		note("answered in", response.Header.Get("Content-Type"))
	}
	return response, err
}

func lists(s scene) {
	s.spread()
	s = s.reportingEncodings()
	for _, scope := range s.scopes() {
		list := func(options metav1.ListOptions) *corev1.ConfigMapList {
			options.LabelSelector = s.selector()
			return must(s.client.CoreV1().ConfigMaps(scope.namespace).List(s.ctx, options))
		}
		all := list(metav1.ListOptions{TimeoutSeconds: new(int64(60))})
		note("list "+scope.name, all)
		for _, fields := range []string{"metadata.name=a", "metadata.namespace=" + s.namespace, "metadata.namespace!=" + s.namespace} {
			note("with "+fields, names(list(metav1.ListOptions{FieldSelector: fields})))
		}
		for _, match := range []metav1.ResourceVersionMatch{metav1.ResourceVersionMatchExact, metav1.ResourceVersionMatchNotOlderThan} {
			note(string(match), names(list(metav1.ListOptions{ResourceVersion: all.ResourceVersion, ResourceVersionMatch: match})))
		}
		var paged []string
		for page := (metav1.ListOptions{Limit: 1}); ; {
			next := list(page)
			paged, page.Continue = append(paged, names(next)...), next.Continue
			if page.Continue == "" {
				break
			}
		}
		note("page by page", paged)

		partial := must(metadata.NewForConfig(s.config)).Resource(corev1.SchemeGroupVersion.WithResource("configmaps"))
		for _, item := range must(partial.Namespace(scope.namespace).List(s.ctx, metav1.ListOptions{LabelSelector: s.selector()})).Items {
			note("metadata alone", item)
		}
		show("an unknown field")(s.client.CoreV1().ConfigMaps(scope.namespace).List(s.ctx, metav1.ListOptions{FieldSelector: "data.x=y"}))
	}
}

func take(watcher watch.Interface, count int) []string {
	var seen []string
	for event := range watcher.ResultChan() {
		object, isConfigMap := event.Object.(*corev1.ConfigMap)
		if !isConfigMap {
			panic(fmt.Sprint("the watch sent ", event))
		}
		isProgress := event.Type == watch.Bookmark && object.Annotations[metav1.InitialEventsAnnotationKey] == ""
		if !isProgress {
			seen = append(seen, fmt.Sprint(event.Type, " ", object.Namespace, "/", object.Name, " ", object.Data))
		}
		if len(seen) == count {
			break
		}
	}
	watcher.Stop()
	return seen
}

func watches(s scene) {
	s.spread()
	s = s.reportingEncodings()
	maps := s.client.CoreV1().ConfigMaps(s.namespace)
	for _, scope := range s.scopes() {
		api := s.client.CoreV1().ConfigMaps(scope.namespace)
		start := func(options metav1.ListOptions) watch.Interface {
			// A server may send a bookmark whenever it likes, and must only for a streamed list.
			options.LabelSelector, options.AllowWatchBookmarks = s.selector(), options.TimeoutSeconds == nil
			return must(api.Watch(s.ctx, options))
		}
		present := must(api.List(s.ctx, metav1.ListOptions{LabelSelector: s.selector()}))
		note("watch "+scope.name, slices.Sorted(slices.Values(take(start(metav1.ListOptions{}), len(present.Items)))))
		streamed := metav1.ListOptions{SendInitialEvents: new(true), ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan}
		initial := take(start(streamed), len(present.Items)+1)
		slices.Sort(initial[:len(present.Items)])
		note("a streamed list", initial)
		// With no selector, a gateway serves the watch from one that it shares.
		unselected := must(api.Watch(s.ctx, metav1.ListOptions{ResourceVersion: present.ResourceVersion}))
		ours := watch.Filter(unselected, func(event watch.Event) (watch.Event, bool) {
			object, isConfigMap := event.Object.(*corev1.ConfigMap)
			return event, !isConfigMap || object.Labels["scene"] == s.namespace
		})

		passing := s.create(s.configMap("passing"))
		passing.Data["changed"] = "yes"
		must(maps.Update(s.ctx, passing, metav1.UpdateOptions{}))
		check(maps.Delete(s.ctx, passing.Name, metav1.DeleteOptions{}))
		note("with no selector", take(ours, 3))
		note("from a version", take(start(metav1.ListOptions{ResourceVersion: present.ResourceVersion}), 3))
		note("until its timeout", take(start(metav1.ListOptions{FieldSelector: "metadata.name=a", TimeoutSeconds: new(int64(1))}), 2))
	}
}
