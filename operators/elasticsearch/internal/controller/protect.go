package controller

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/splice/splice/apply"
	"github.com/splice/splice/operators/elasticsearch/internal/lifecycle"
	"github.com/splice/splice/operators/elasticsearch/internal/objects"
	"github.com/splice/splice/operators/elasticsearch/internal/plan"
	"github.com/splice/splice/operators/elasticsearch/internal/release"
)

// protect follows just those parts of a refused spec that keep data from being lost.
func (p *pass) protect(ctx context.Context) error {
	err := errors.Join(p.retain(ctx), p.suspendDeletion(ctx))
	if p.stored == nil || p.Record.UUID == "" {
		return err
	}
	err = errors.Join(err, p.write(ctx, p.RecordMap(), p.stored)) // The bootstrap list goes.
	_, setErr := p.applier.ApplySet(ctx, apply.Set{Owner: p.Elasticsearch, Kinds: []client.Object{&policyv1.PodDisruptionBudget{}}, Objects: p.Budgets()})
	return errors.Join(err, setErr)
}

// suspendDeletion keeps ILM, ISM and Curator from deleting by an earlier spec, which may keep less than this one.
func (p *pass) suspendDeletion(ctx context.Context) error {
	if p.newest == (release.Release{}) {
		return nil
	}
	spec := p.Spec.DeepCopy()
	spec.Lifecycle.DeleteAfter = ""
	spec.HotReplicas, spec.WarmReplicas = int32(p.Record.Replicas[plan.Hot]), int32(p.Record.Replicas[plan.Warm])
	rule := lifecycle.RuleOf(spec, p.Release)
	curator, err := p.instructCurator(ctx, rule)
	if p.state == nil {
		p.condition(lifecycleActive, "", errors.Join(err, errors.New("the cluster does not answer, so ILM or ISM may still follow an earlier spec")))
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, upkeepLimit)
	defer cancel()
	mover, problem := p.age(ctx, rule, curator)
	if p.Spec.Lifecycle.DeleteAfter != "" {
		problem = errors.Join(errors.New("deleteAfter is suspended while the spec is refused"), problem)
	}
	p.condition(lifecycleActive, string(mover), cmp.Or(err, problem))
	return err
}

// instructCurator changes the actions of the Curator that there is, if any, and nothing else of it.
func (p *pass) instructCurator(ctx context.Context, rule lifecycle.Rule) (found bool, err error) {
	files, err := get[corev1.ConfigMap](ctx, p.client, p.Namespace, p.Name+"-curator")
	if files == nil || !metav1.IsControlledBy(files, p.Elasticsearch) {
		return false, err
	}
	actions := objects.CuratorActions(rule)
	if have, ok := files.Data[objects.CuratorActionsFile]; !ok || have == actions {
		return true, nil
	}
	patch := client.MergeFrom(files.DeepCopy())
	files.Data[objects.CuratorActionsFile] = actions
	return true, p.client.Patch(ctx, files, patch)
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
