package controller

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/splice/splice/operators/elasticsearch/api/v1alpha1"
)

func TestInherits(t *testing.T) {
	ownedBy := func(uid types.UID, deleted *metav1.Time) metav1.ObjectMeta {
		return metav1.ObjectMeta{DeletionTimestamp: deleted, OwnerReferences: []metav1.OwnerReference{{Kind: "Elasticsearch", Name: "logs", UID: uid}}}
	}
	for _, c := range []struct {
		reason        string
		record, claim metav1.ObjectMeta
		want          bool
	}{
		{"both are its own", ownedBy("new", nil), ownedBy("new", nil), false},
		{"a retained volume has no owner", ownedBy("new", nil), metav1.ObjectMeta{}, false},
		{"the record is about to go", ownedBy("old", nil), metav1.ObjectMeta{}, true},
		{"a volume is about to go", metav1.ObjectMeta{}, ownedBy("old", nil), true},
		{"a volume that is being deleted is ignored anyway", metav1.ObjectMeta{}, ownedBy("old", &metav1.Time{}), false},
	} {
		p := &pass{stored: &corev1.ConfigMap{ObjectMeta: c.record}, claims: []corev1.PersistentVolumeClaim{{ObjectMeta: c.claim}}}
		p.Elasticsearch = &v1alpha1.Elasticsearch{ObjectMeta: metav1.ObjectMeta{Name: "logs", UID: "new"}}
		if got := p.inherits(); got != c.want {
			t.Errorf("%s: got %t", c.reason, got)
		}
	}
}
