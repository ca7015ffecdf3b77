package compose

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Splice's own annotations on a child. They mean the same in every dialect.
const (
	DependsOnAnnotation      = "splice.run/depends-on"
	DeletionPolicyAnnotation = "splice.run/deletion-policy"
	IgnoreFieldsAnnotation   = "splice.run/ignore-fields"
	// AdoptAnnotation, on a child or on its instance, lets it take an object that another instance left behind.
	AdoptAnnotation = "splice.run/adopt"
	// OrphanedAnnotation names the instance that left an object behind.
	OrphanedAnnotation = "splice.run/orphaned-from"
)

// What a shard other than the main one notes on its instances.
const (
	// ServedByAnnotation is its selector.
	ServedByAnnotation = "splice.run/served-by"
	// BulletinAnnotation is how the instance fares during a staged rollout.
	BulletinAnnotation = "splice.run/bulletin"
)

// DropShardNotes removes those from a child that has copied them from its instance. A nested instance has its own.
func DropShardNotes[V any](annotations map[string]V) {
	delete(annotations, ServedByAnnotation)
	delete(annotations, BulletinAnnotation)
}

// ServiceAccountAnnotation, on a definition, names the account whose rights bound it.
const ServiceAccountAnnotation = "splice.run/service-account"

// Annotation returns one of obj's annotations, without copying the others.
func Annotation(obj *unstructured.Unstructured, name string) string {
	metadata, _ := obj.Object["metadata"].(map[string]any)
	annotations, _ := metadata["annotations"].(map[string]any)
	value, _ := annotations[name].(string)
	return value
}

// SplitList reads an annotation whose items are separated by commas or lines.
func SplitList(text string) (items []string) {
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == '\n' }) {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// Orphans says whether a child outlives its instance. A misspelt policy keeps it too.
func Orphans(child *unstructured.Unstructured) bool {
	policy := Annotation(child, DeletionPolicyAnnotation)
	return policy != "" && !strings.EqualFold(policy, "delete")
}

// A ServiceAccount is the zero value if a definition names none.
type ServiceAccount struct{ Namespace, Name string }

// ParseServiceAccount reads the value of ServiceAccountAnnotation, which may be empty.
func ParseServiceAccount(text string) (ServiceAccount, error) {
	namespace, name, _ := strings.Cut(text, "/")
	if text != "" && len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		return ServiceAccount{}, fmt.Errorf("%q does not name a ServiceAccount: write NAMESPACE/NAME", text)
	}
	return ServiceAccount{namespace, name}, nil
}

// User is the account's name to the API server, or "".
func (a ServiceAccount) User() string {
	if a.Name == "" {
		return ""
	}
	return "system:serviceaccount:" + a.Namespace + ":" + a.Name
}
