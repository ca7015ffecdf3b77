package compose

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestSelect(t *testing.T) {
	kind := schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}
	objects := map[Ref]*unstructured.Unstructured{}
	for _, ref := range []Ref{{kind, "shop-test", "a"}, {kind, "shop", "b"}, {kind, "shop", "a"}, {kind.GroupVersion().WithKind("Secret"), "shop", "a"}} {
		obj := &unstructured.Unstructured{}
		obj.SetNamespace(ref.Namespace)
		obj.SetName(ref.Name)
		obj.SetLabels(map[string]string{"name": ref.Name})
		objects[ref.Identity()] = obj
	}
	for _, c := range []struct {
		reason string
		query  Query
		want   []string
	}{
		{"by namespace and then name, as the controller has them", Query{GroupVersionKind: kind}, []string{"shop/a", "shop/b", "shop-test/a"}},
		{"one name", Query{GroupVersionKind: kind, Namespace: "shop", Name: "a"}, []string{"shop/a"}},
		{"a label", Query{GroupVersionKind: kind, Selector: "name=b"}, []string{"shop/b"}},
	} {
		found, err := c.query.Select(objects)
		var got []string
		for _, obj := range found {
			got = append(got, obj.GetNamespace()+"/"+obj.GetName())
		}
		if diff := cmp.Diff(c.want, got); err != nil || diff != "" {
			t.Errorf("%s: %v (-want +got):\n%s", c.reason, err, diff)
		}
	}
}
