package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/splice/splice/operators/elasticsearch/internal/objects"
	"github.com/splice/splice/operators/elasticsearch/internal/plan"
)

// keepVolumes marks and grows the claims. It grows them one by one, because a
// StatefulSet's template for them cannot change. It has no right to delete one.
func (p *pass) keepVolumes(ctx context.Context) {
	var problem error
	for _, live := range p.claims {
		tier := plan.Tier(live.Labels[objects.ComponentLabel])
		if live.DeletionTimestamp != nil || tier != plan.Master && !tier.HoldsData() {
			continue
		}
		intent := func(size corev1.ResourceList) *corev1.PersistentVolumeClaim {
			claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: live.Namespace, Name: live.Name}}
			if p.Record.UUID != "" {
				claim.Annotations = map[string]string{objects.UUIDAnnotation: p.Record.UUID, objects.ReleaseAnnotation: p.newest.String()}
			}
			claim.Spec.Resources.Requests = size
			return claim
		}
		want := p.Tier(tier).Quantity()
		requests := live.Spec.Resources.Requests
		if err := p.keep(ctx, intent(requests), &live); err != nil {
			problem = cmp.Or(problem, fmt.Errorf("%s: %w", live.Name, err))
		}
		switch {
		case live.Status.Phase != corev1.ClaimBound || !p.inUse(live.Name, tier):
		case want.Cmp(*requests.Storage()) > 0:
			err := p.keep(ctx, intent(corev1.ResourceList{corev1.ResourceStorage: want}), &live)
			problem = cmp.Or(problem, fmt.Errorf("%s is to grow to %s: %w", live.Name, &want, cmp.Or(err, errGrowing)))
		case want.Cmp(*live.Status.Capacity.Storage()) > 0:
			problem = cmp.Or(problem, fmt.Errorf("%s is to grow to %s: %w", live.Name, &want, errGrowing))
		}
	}
	p.condition("VolumesSized", "AsSpecified", problem)
}

var errGrowing = errors.New("its storage has not done so yet")

func (p *pass) inUse(claim string, tier plan.Tier) bool {
	return slices.ContainsFunc(p.pods, func(pod pod) bool { return pod.Tier == tier && claim == "data-"+pod.Name })
}
