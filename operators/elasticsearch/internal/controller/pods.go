package controller

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/splice/splice/operators/elasticsearch/internal/objects"
	"github.com/splice/splice/operators/elasticsearch/internal/plan"
	"github.com/splice/splice/operators/elasticsearch/internal/release"
)

// startLimit is how long a Pod may be unready before it counts as failing.
const startLimit = 10 * time.Minute

type pod struct {
	plan.Pod
	ip, image string
	// secrets is the hash of the certificates that it was started with.
	secrets string
	// problem says why it is failing or unschedulable.
	problem string
}

// nodesAmong returns the StatefulSets' Pods, by name.
func (p *pass) nodesAmong(all []corev1.Pod) (pods []pod) {
	for _, live := range all {
		tier := plan.Tier(live.Labels[objects.ComponentLabel])
		ordinal, err := strconv.Atoi(strings.TrimPrefix(live.Name, p.Name+"-"+string(tier)+"-"))
		if err != nil || !slices.Contains(plan.Tiers, tier) || live.Name != plan.PodName(p.Name, tier, ordinal) {
			continue
		}
		found := pod{Pod: plan.Pod{Name: live.Name, UID: string(live.UID), Tier: tier, Ordinal: ordinal}, ip: live.Status.PodIP}
		found.image, found.secrets = live.Spec.Containers[0].Image, live.Annotations[objects.SecretsAnnotation]
		found.Phase, found.problem = phaseOf(&live, time.Now())
		found.Release, _ = release.Parse(live.Annotations[objects.ReleaseAnnotation]) // Without one, it counts as the oldest.
		if set := p.sets[tier]; set != nil && set.Status.UpdateRevision != "" {
			found.Outdated = live.Labels[appsv1.StatefulSetRevisionLabel] != set.Status.UpdateRevision
		}
		pods = append(pods, found)
	}
	slices.SortFunc(pods, func(a, b pod) int { return cmp.Or(cmp.Compare(a.Tier, b.Tier), cmp.Compare(a.Ordinal, b.Ordinal)) })
	return pods
}

func phaseOf(live *corev1.Pod, now time.Time) (phase plan.Phase, problem string) {
	if live.DeletionTimestamp != nil {
		return plan.Terminating, ""
	}
	since := live.CreationTimestamp.Time
	for _, c := range live.Status.Conditions {
		switch {
		case c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue:
			return plan.Ready, ""
		case c.Type == corev1.PodReady && !c.LastTransitionTime.IsZero():
			since = c.LastTransitionTime.Time
		case c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable:
			return plan.Unschedulable, "cannot be scheduled: " + c.Message
		}
	}
	for _, c := range live.Status.ContainerStatuses {
		waiting := cmp.Or(c.State.Waiting, &corev1.ContainerStateWaiting{}).Reason
		switch last := c.LastTerminationState.Terminated; {
		case waiting == "ErrImagePull", waiting == "ImagePullBackOff", waiting == "InvalidImageName":
			return plan.Failing, "cannot pull " + c.Image
		case last != nil && (c.RestartCount > 1 || waiting == "CrashLoopBackOff"):
			return plan.Failing, fmt.Sprintf("keeps crashing (%s, exit code %d): see kubectl logs --previous", last.Reason, last.ExitCode)
		case strings.HasSuffix(waiting, "Error"), waiting == "CrashLoopBackOff":
			return plan.Failing, "cannot start: " + waiting
		}
	}
	if now.Sub(since) > startLimit {
		return plan.Failing, "has not been ready for ten minutes: see its events and its log"
	}
	return plan.Starting, ""
}
