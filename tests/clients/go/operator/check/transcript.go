package check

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
	{regexp.MustCompile(`("resourceVersion":")\d+`), "${1}N"},
	{regexp.MustCompile(`("caBundle":")[^"]+`), "${1}CA"},
	{regexp.MustCompile(`(127\.0\.0\.1:)\d+`), "${1}PORT"},
}

func show(what string, value any) {
	// The server sorts these by the second in which each was written.
	if object, isObject := value.(metav1.Object); isObject {
		managers := object.GetManagedFields()
		slices.SortFunc(managers, func(a, b metav1.ManagedFieldsEntry) int {
			return strings.Compare(a.Manager+a.Subresource+a.APIVersion, b.Manager+b.Subresource+b.APIVersion)
		})
		object.SetManagedFields(managers)
	}
	text := string(must(json.Marshal(value)))
	for _, kind := range volatile {
		text = kind.pattern.ReplaceAllString(text, kind.stand)
	}
	fmt.Printf("%s: %s\n", what, text)
}

// refused prints the Status of a call that must fail for this reason.
func refused(call string, reason metav1.StatusReason, err error) {
	var refusal apierrors.APIStatus
	if !errors.As(err, &refusal) || refusal.Status().Reason != reason {
		panic(fmt.Sprintf("%s: expected %s, and got %v", call, reason, err))
	}
	show(call+" is refused", refusal.Status())
}

type warningPrinter struct{}

func (warningPrinter) HandleWarningHeader(_ int, _, text string) {
	show("warning", text)
}
