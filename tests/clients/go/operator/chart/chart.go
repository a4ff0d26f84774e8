// Package chart has the manifests that install the operator.
package chart

import (
	"embed"
	"fmt"
	"io"
	"text/template"
)

// The names that the manifests use.
const (
	Namespace = "messaging-system"
	// Name is that of the service account, the Service, the Lease and both webhook configurations.
	Name = "messaging-operator"
	// FieldManager is who applies the manifests.
	FieldManager = "chart"
)

// The two schemas. They give the same CRDs different fields, limits and storage versions.
const (
	Memory = "memory"
	Disk   = "disk"
)

//go:embed *.yaml
var files embed.FS

// Values are the choices of one installation.
type Values struct {
	Schema    string
	Admission bool
	Port      int
	// With no image, the operator is a process on loopback.
	Image string
}

// Render writes the manifests. The roles come first, so they name a group that does not exist yet.
func (v Values) Render(to io.Writer) error {
	templates, err := template.ParseFS(files, "*.yaml")
	if err != nil {
		return err
	}
	for _, file := range []string{"rbac.yaml", "crds.yaml", "webhooks.yaml", "pod.yaml"} {
		if err := templates.ExecuteTemplate(to, file, v); err != nil {
			return err
		}
	}
	return nil
}

// Host is the name that callers expect in the webhooks' certificate.
func (v Values) Host() string {
	if v.Image == "" {
		return "127.0.0.1"
	}
	return Name + "." + Namespace + ".svc"
}

// ClientConfig says where the webhook of this path is. The operator adds the `caBundle`.
func (v Values) ClientConfig(path string) string {
	if v.Image == "" {
		return fmt.Sprintf(`{url: "https://%s:%d%s"}`, v.Host(), v.Port, path)
	}
	return fmt.Sprintf("{service: {namespace: %s, name: %s, path: %s}}", Namespace, Name, path)
}
