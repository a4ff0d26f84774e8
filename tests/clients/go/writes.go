package main

import (
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	applycore "k8s.io/client-go/applyconfigurations/core/v1"
)

var dryRun = []string{metav1.DryRunAll}

func writes(s scene) {
	api := s.client.CoreV1().ConfigMaps(s.namespace)
	show("create, dry")(api.Create(s.ctx, s.configMap("a"), metav1.CreateOptions{DryRun: dryRun}))
	show("get what is absent")(api.Get(s.ctx, "a", metav1.GetOptions{}))
	options := metav1.CreateOptions{FieldManager: "maker", FieldValidation: metav1.FieldValidationStrict}
	show("create")(api.Create(s.ctx, s.configMap("a"), options))
	show("create again")(api.Create(s.ctx, s.configMap("a"), options))
	show("create with a bad name")(api.Create(s.ctx, s.configMap("A!"), options))

	generated := s.configMap("")
	generated.GenerateName, generated.Namespace = "generated-", ""
	show("create with a generated name")(api.Create(s.ctx, generated, options))
	stray := s.configMap("stray")
	stray.Namespace = "default"
	show("create in another namespace than the URL's")(api.Create(s.ctx, stray, options))

	stored := must(api.Get(s.ctx, "a", metav1.GetOptions{}))
	show("get, not older than")(api.Get(s.ctx, "a", metav1.GetOptions{ResourceVersion: stored.ResourceVersion}))
	stored.BinaryData = map[string][]byte{"bytes": {0, 0xff}}
	show("update, dry")(api.Update(s.ctx, stored, metav1.UpdateOptions{DryRun: dryRun}))
	show("update")(api.Update(s.ctx, stored, metav1.UpdateOptions{FieldManager: "changer"}))
	show("update of an old version")(api.Update(s.ctx, stored, metav1.UpdateOptions{}))

	binding := &rbacv1.RoleBinding{
		ObjectMeta: s.meta("viewers"),
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "view"},
		Subjects: []rbacv1.Subject{
			{Kind: rbacv1.ServiceAccountKind, Namespace: s.namespace, Name: "default"},
			{Kind: rbacv1.UserKind, Name: "ann"},
			{Kind: rbacv1.GroupKind, Name: "system:serviceaccounts:" + s.namespace},
		},
	}
	show("create a binding")(s.client.RbacV1().RoleBindings(s.namespace).Create(s.ctx, binding, options))

	namespaces := s.client.CoreV1().Namespaces()
	namespace := must(namespaces.Get(s.ctx, s.namespace, metav1.GetOptions{}))
	namespace.Labels["team"] = "shop"
	namespace = must(namespaces.Update(s.ctx, namespace, metav1.UpdateOptions{}))
	note("update the namespace", []any{namespace.Name, namespace.Labels["team"], namespace.Labels[corev1.LabelMetadataName], namespace.Status.Phase == corev1.NamespaceActive})
}

func patches(s scene) {
	api := s.client.CoreV1().ConfigMaps(s.namespace)
	s.create(s.configMap("a"))
	for _, patch := range []struct {
		kind types.PatchType
		body string
	}{
		{types.MergePatchType, `{"metadata":{"namespace":"` + s.namespace + `"},"data":{"merge":"1"}}`},
		{types.StrategicMergePatchType, `{"data":{"strategic":"1"}}`},
		{types.JSONPatchType, `[{"op":"test","path":"/metadata/namespace","value":"` + s.namespace + `"},{"op":"remove","path":"/data/merge"}]`},
	} {
		show("dry " + string(patch.kind))(api.Patch(s.ctx, "a", patch.kind, []byte(patch.body), metav1.PatchOptions{DryRun: dryRun}))
		show(string(patch.kind))(api.Patch(s.ctx, "a", patch.kind, []byte(patch.body), metav1.PatchOptions{FieldManager: "patcher"}))
	}
	strict := metav1.PatchOptions{FieldValidation: metav1.FieldValidationStrict}
	_, err := api.Patch(s.ctx, "a", types.MergePatchType, []byte(`{"misspelt":1}`), strict)
	note("a strict patch with an unknown field fails", err != nil)

	wanted := func(value string) *applycore.ConfigMapApplyConfiguration {
		return applycore.ConfigMap("applied", s.namespace).WithData(map[string]string{"key": value})
	}
	show("apply, dry")(api.Apply(s.ctx, wanted("1"), metav1.ApplyOptions{FieldManager: "one", DryRun: dryRun}))
	show("apply")(api.Apply(s.ctx, wanted("1"), metav1.ApplyOptions{FieldManager: "one"}))
	show("apply against another manager")(api.Apply(s.ctx, wanted("2"), metav1.ApplyOptions{FieldManager: "two"}))
	show("apply by force")(api.Apply(s.ctx, wanted("2"), metav1.ApplyOptions{FieldManager: "two", Force: true}))
	show("extract")(applycore.ExtractConfigMap(must(api.Get(s.ctx, "applied", metav1.GetOptions{})), "two"))
}
