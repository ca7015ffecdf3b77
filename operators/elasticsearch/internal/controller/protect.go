package controller

import (
	"context"
	"errors"
	"reflect"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/splice/splice/apply"
	"github.com/splice/splice/operators/elasticsearch/internal/objects"
	"github.com/splice/splice/operators/elasticsearch/internal/plan"
	"github.com/splice/splice/operators/elasticsearch/internal/release"
)

// protect follows just those parts of a refused spec that keep data from being lost.
func (p *pass) protect(ctx context.Context) error {
	err := p.retain(ctx)
	if p.stored == nil || p.Record.UUID == "" {
		return err
	}
	err = errors.Join(err, p.write(ctx, p.RecordMap(), p.stored)) // The bootstrap list goes.
	kinds := []client.Object{&policyv1.PodDisruptionBudget{}}
	// ILM, ISM and Curator would go on deleting by an earlier spec, which may keep less than this one.
	safe := p.Desired
	safe.Elasticsearch = p.DeepCopy()
	safe.Spec.Lifecycle.DeleteAfter = ""
	safe.Spec.HotReplicas, safe.Spec.WarmReplicas = int32(p.Record.Replicas[plan.Hot]), int32(p.Record.Replicas[plan.Warm])
	if p.newest != (release.Release{}) {
		kinds = append(kinds, &batchv1.CronJob{}, &corev1.ConfigMap{})
		if p.state != nil {
			ctx, cancel := context.WithTimeout(ctx, upkeepLimit)
			defer cancel()
			p.age(ctx, &safe.Spec)
		}
	}
	owned := slices.DeleteFunc(safe.Owned(), func(obj client.Object) bool {
		return !slices.ContainsFunc(kinds, func(kind client.Object) bool { return reflect.TypeOf(kind) == reflect.TypeOf(obj) })
	})
	_, setErr := p.applier.ApplySet(ctx, apply.Set{Owner: p.Elasticsearch, Kinds: kinds, Objects: owned})
	return errors.Join(err, setErr)
}

// retain undoes an earlier volumeDeletionPolicy of Delete.
func (p *pass) retain(ctx context.Context) (err error) {
	if p.Spec.VolumeDeletionPolicy == "Delete" {
		return nil
	}
	var kept []client.Object
	for i := range p.claims {
		kept = append(kept, &p.claims[i])
	}
	for _, name := range []string{objects.Credentials, objects.Certificates} {
		secret, getErr := get[corev1.Secret](ctx, p.client, p.Namespace, p.Name+"-"+name)
		if err = errors.Join(err, getErr); secret != nil {
			kept = append(kept, secret)
		}
	}
	for _, obj := range kept {
		owners := obj.GetOwnerReferences()
		others := slices.DeleteFunc(slices.Clone(owners), func(owner metav1.OwnerReference) bool { return owner.UID == p.UID })
		if len(others) < len(owners) {
			patch := client.MergeFromWithOptions(obj.DeepCopyObject().(client.Object), client.MergeFromWithOptimisticLock{})
			obj.SetOwnerReferences(others)
			err = errors.Join(err, p.client.Patch(ctx, obj, patch))
		}
	}
	return err
}

// inherits says that the garbage collector has yet to take what an earlier resource of this name owned.
// That is of a cluster which may be about to lose its volumes, so nothing may be learnt from it.
func (p *pass) inherits() bool {
	doomed := func(obj metav1.Object) bool {
		return obj.GetDeletionTimestamp() == nil && slices.ContainsFunc(obj.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
			return owner.Kind == "Elasticsearch" && owner.Name == p.Name && owner.UID != p.UID
		})
	}
	return p.stored != nil && doomed(p.stored) || slices.ContainsFunc(p.claims, func(claim corev1.PersistentVolumeClaim) bool { return doomed(&claim) })
}
