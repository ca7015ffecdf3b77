package objects

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/splice/splice/operators/elasticsearch/api/v1alpha1"
	"github.com/splice/splice/operators/elasticsearch/internal/plan"
)

// DiskLabel is the label of Kubernetes nodes that says ssd or hdd.
const DiskLabel = "disktype"

// TierSpec gathers the spec's fields for one tier, with their defaults.
type TierSpec struct {
	v1alpha1.Tier
	Replicas int
	JavaOpts string
	// Volume is empty for a tier without volumes.
	Volume v1alpha1.Size
}

// Tier returns one tier's part of the spec.
func (d *Desired) Tier(tier plan.Tier) TierSpec {
	s := &d.Spec
	spec := map[plan.Tier]TierSpec{
		plan.Master: {s.Master, int(s.MasterReplicas), s.MasterJavaOpts, s.MasterVolume},
		plan.Client: {v1alpha1.Tier{Placement: s.Client}, int(s.ClientReplicas), s.ClientJavaOpts, ""},
		plan.Hot:    {s.Hot, int(s.HotReplicas), s.HotJavaOpts, s.HotVolume},
		plan.Warm:   {s.Warm, int(s.WarmReplicas), s.WarmJavaOpts, s.WarmVolume},
	}[tier]
	if disk, ok := map[plan.Tier]string{plan.Hot: "ssd", plan.Warm: "hdd"}[tier]; ok && spec.NodeSelector == nil {
		spec.NodeSelector = map[string]string{DiskLabel: disk}
	}
	spec.NodeSelector = merged(s.NodeSelector, spec.NodeSelector)
	return spec
}

// Quantity is the volume's size.
func (t TierSpec) Quantity() resource.Quantity {
	size, _ := resource.ParseQuantity(string(t.Volume)) // The CRD has checked it.
	return size
}

// StatefulSet returns a tier's. It restarts no Pod by itself.
func (d *Desired) StatefulSet(tier plan.Tier) *appsv1.StatefulSet {
	spec := d.Tier(tier)
	javaOpts, resources := sized(spec, tier)
	spec.Resources = resources
	container := corev1.Container{
		Name: "elasticsearch", Image: d.Spec.Image, Env: d.nodeEnv(tier, javaOpts),
		Ports: []corev1.ContainerPort{{Name: "transport", ContainerPort: transportPort, Protocol: corev1.ProtocolTCP}},
	}
	listening(&container, HTTPPort)
	pod := d.pod(string(tier), spec.Placement, container, d.Secrets.certificates()...)
	pod.Annotations[ReleaseAnnotation] = d.Release.String()
	pod.Spec.TerminationGracePeriodSeconds = new(int64(180))
	pod.Spec.Affinity = d.apart(tier)
	d.mountSecrets(&pod)

	set := &appsv1.StatefulSet{ObjectMeta: d.meta(string(tier)), Spec: appsv1.StatefulSetSpec{
		Replicas:            new(int32(d.Record.Replicas[tier])),
		Selector:            &metav1.LabelSelector{MatchLabels: d.selector(string(tier))},
		ServiceName:         d.Name + "-discovery",
		PodManagementPolicy: appsv1.ParallelPodManagement,
		UpdateStrategy:      appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType},
		PersistentVolumeClaimRetentionPolicy: &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{
			WhenDeleted: appsv1.RetainPersistentVolumeClaimRetentionPolicyType, WhenScaled: appsv1.RetainPersistentVolumeClaimRetentionPolicyType,
		},
	}}
	data := corev1.VolumeMount{Name: "data", MountPath: d.home() + "/data"}
	if tier == plan.Client {
		mount(&pod, data, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	} else {
		pod.Spec.Containers[0].VolumeMounts = append(pod.Spec.Containers[0].VolumeMounts, data)
		if set.Spec.VolumeClaimTemplates = d.Claims[tier]; set.Spec.VolumeClaimTemplates == nil {
			set.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{
				ObjectMeta: metav1.ObjectMeta{Name: data.Name},
				Spec: corev1.PersistentVolumeClaimSpec{
					AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
					StorageClassName: spec.StorageClassName,
					Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: spec.Quantity()}},
				},
			}}
		}
	}
	set.Spec.Template = pod
	return set
}

// apart only prefers, so that a small cluster can still run everything.
func (d *Desired) apart(tier plan.Tier) *corev1.Affinity {
	term := func(weight int32, topology string) corev1.WeightedPodAffinityTerm {
		return corev1.WeightedPodAffinityTerm{Weight: weight, PodAffinityTerm: corev1.PodAffinityTerm{
			TopologyKey: topology, LabelSelector: &metav1.LabelSelector{MatchLabels: d.selector(string(tier))},
		}}
	}
	return &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{term(100, corev1.LabelHostname), term(50, corev1.LabelTopologyZone)},
	}}
}

func (d *Desired) home() string {
	if d.Release.IsOpenSearch() {
		return "/usr/share/opensearch"
	}
	return "/usr/share/elasticsearch"
}

const (
	mebibyte = 1 << 20
	// maxHeap stays under the size at which the JVM gives up compressed pointers.
	maxHeap = 26 << 30
)

var heapOption = regexp.MustCompile(`^-Xm([sx])([0-9]{1,12})([kKmMgG]?)$`)

// sized makes the heap half of the memory, from whichever of the two is given.
func sized(spec TierSpec, tier plan.Tier) (javaOpts string, resources corev1.ResourceRequirements) {
	options := strings.Fields(spec.JavaOpts)
	given := map[string]int64{}
	for _, option := range options {
		if m := heapOption.FindStringSubmatch(option); m != nil {
			n, _ := strconv.ParseInt(m[2], 10, 64) // It has at most 12 digits.
			shift := map[string]int{"k": 10, "m": 20, "g": 30}[strings.ToLower(m[3])]
			given[m[1]] = min(n, 1<<(42-shift)) << shift
		}
	}
	resources = *spec.Resources.DeepCopy()
	memory := resources.Limits.Memory().Value()
	if memory == 0 {
		memory = resources.Requests.Memory().Value()
	}
	heap := max(given["x"], given["s"])
	switch {
	case heap > 0:
	case memory > 0:
		heap = max(min(memory/2, maxHeap)/mebibyte, 1) * mebibyte
	case tier.HoldsData():
		heap = 1024 * mebibyte
	default:
		heap = 512 * mebibyte
	}
	// A bootstrap check wants the two to be equal.
	for _, bound := range []string{"x", "s"} {
		if given[bound] == 0 {
			size := strconv.FormatInt(heap, 10)
			if heap%mebibyte == 0 {
				size = fmt.Sprintf("%dm", heap/mebibyte)
			}
			options = append([]string{"-Xm" + bound + size}, options...)
		}
	}
	if memory == 0 {
		for _, list := range []*corev1.ResourceList{&resources.Requests, &resources.Limits} {
			if *list == nil {
				*list = corev1.ResourceList{}
			}
			(*list)[corev1.ResourceMemory] = *resource.NewQuantity(max(2*heap, 1024*mebibyte), resource.BinarySI)
		}
	}
	return strings.Join(options, " "), resources
}
