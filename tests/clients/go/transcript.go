package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// What differs between two runs on one cluster.
var volatile = []struct {
	pattern *regexp.Regexp
	stand   string
}{
	{regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`), "UID"},
	{regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z`), "TIME"},
	{regexp.MustCompile(`(?i)(resourceVersion[a-z ]*[":( ]+|current: )\d+`), "${1}N"},
	{regexp.MustCompile(`generated-[a-z0-9]{5}`), "generated-X"},
}

// show prints a call's result: `show("get")(api.Get(...))`.
func show(call string) func(any, error) {
	return func(result any, err error) {
		var refusal apierrors.APIStatus
		if errors.As(err, &refusal) {
			result = refusal.Status()
		} else {
			check(err)
		}
		// The server sorts these by the second in which each was written.
		if object, isObject := result.(metav1.Object); isObject {
			slices.SortStableFunc(object.GetManagedFields(), func(a, b metav1.ManagedFieldsEntry) int {
				return strings.Compare(a.Manager+a.Subresource, b.Manager+b.Subresource)
			})
		}
		text := string(must(json.Marshal(result)))
		for _, kind := range volatile {
			text = kind.pattern.ReplaceAllString(text, kind.stand)
		}
		fmt.Printf("%s: %s\n", call, text)
	}
}

// outcome prints the result of a call that returns no object.
func outcome(call string, err error) {
	show(call)("done", err)
}

func note(what string, value any) {
	show(what)(value, nil)
}
