package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/splice/splice/internal/devcluster/testbed"
)

const (
	namespace      = "bench"
	editedGreeting = "bonjour"
	// parallelism is enough instances at a time to keep the API server busy.
	parallelism = 32
)

// action writes to an instance, and leaves it as written.
type action func(ctx context.Context, app *unstructured.Unstructured) error

func listOf(kind *unstructured.Unstructured) *unstructured.UnstructuredList {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kind.GroupVersionKind())
	return list
}

func (t *trial) createInstance(ctx context.Context, app *unstructured.Unstructured) error {
	app.Object["spec"] = map[string]any{"image": "nginx"}
	return t.bed.Client.Create(ctx, app)
}

func (t *trial) editInstance(ctx context.Context, app *unstructured.Unstructured) error {
	return t.bed.Client.Patch(ctx, app, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"greeting":"`+editedGreeting+`"}}`)))
}

func (t *trial) touchDeploymentStatus(ctx context.Context, i int) error {
	return t.bed.Client.Status().Patch(ctx, testbed.Object("apps/v1", "Deployment", namespace, t.instance(i).GetName()),
		client.RawPatch(types.MergePatchType, []byte(`{"status":{"observedGeneration":1,"replicas":1}}`)))
}

// createUnrelated makes Secrets and ConfigMaps in turn, of 1 KiB each, that no definition concerns.
func (t *trial) createUnrelated(ctx context.Context) error {
	const others = "others"
	if err := t.bed.Apply(ctx, testbed.Object("v1", "Namespace", "", others)); err != nil {
		return err
	}
	return inParallel(ctx, t.unrelated, func(ctx context.Context, i int) error {
		obj := testbed.Object("v1", []string{"Secret", "ConfigMap"}[i%2], others, fmt.Sprint("other-", i))
		obj.Object["data"] = map[string]any{"text": strings.Repeat("text", 256)} // It is base64 too.
		return t.bed.Client.Create(ctx, obj)
	})
}

func inParallel(ctx context.Context, count int, do func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelism)
	for i := range count {
		group.Go(func() error { return do(ctx, i) })
	}
	return group.Wait()
}

// timeUntilReady acts on every instance, and times that until a watch has
// shown each to be ready at a newer generation than before.
func (t *trial) timeUntilReady(ctx context.Context, act action) (time.Duration, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var ready atomic.Int64
	allReady := make(chan time.Time, 1)
	err := inParallel(ctx, t.definitions, func(_ context.Context, i int) error {
		return t.watchReadiness(ctx, t.instance(i), func() {
			if ready.Add(1) == int64(t.instances) {
				allReady <- time.Now()
			}
		})
	})
	if err != nil {
		return 0, err
	}
	start := time.Now()
	err = inParallel(ctx, t.instances, func(ctx context.Context, i int) error {
		instance := t.instance(i)
		if err := act(ctx, instance); err != nil || t.floor == nil {
			return err
		}
		return t.floor.serve(ctx, instance)
	})
	for err == nil {
		select {
		case end := <-allReady:
			return end.Sub(start), nil
		case <-ctx.Done():
			err = ctx.Err()
		case <-time.After(time.Second):
			if t.crashed() != nil {
				err = errors.New("the controller has ended")
			}
		}
	}
	return 0, fmt.Errorf("%d of %d instances are ready after %.0f s: %w", ready.Load(), t.instances, time.Since(start).Seconds(), err)
}

// watchReadiness uses an informer, since the server drops a watcher that falls behind.
func (t *trial) watchReadiness(ctx context.Context, kind *unstructured.Unstructured, onReady func()) error {
	before, ready := map[string]int64{}, map[string]bool{}
	observe := func(obj any, initial bool) {
		instance := obj.(*unstructured.Unstructured)
		name := instance.GetName()
		if initial {
			before[name] = instance.GetGeneration()
		} else if !ready[name] && instance.GetGeneration() > before[name] && testbed.Ready(instance) {
			ready[name] = true
			onReady()
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: &unstructured.Unstructured{},
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
				list := listOf(kind)
				return list, t.bed.Client.List(ctx, list)
			},
			WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
				return t.bed.Client.Watch(ctx, listOf(kind), &client.ListOptions{Raw: &o})
			},
		},
		Handler: cache.ResourceEventHandlerDetailedFuncs{AddFunc: observe, UpdateFunc: func(_, obj any) { observe(obj, false) }},
	})
	go informer.RunWithContext(ctx)
	if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		return fmt.Errorf("watching instances: %w", ctx.Err())
	}
	return nil
}

// checkChildren makes sure that "ready" was earned.
func (t *trial) checkChildren(ctx context.Context, greeting string) error {
	for list, each := range t.childLists() {
		if err := t.bed.Client.List(ctx, list, client.InNamespace(namespace)); err != nil {
			return err
		}
		if got := meta.LenList(list); got != each*t.instances {
			return fmt.Errorf("%d instances are ready, with %d items in the %T", t.instances, got, list)
		}
		if configs, ok := list.(*corev1.ConfigMapList); ok {
			for _, child := range configs.Items {
				if got := child.Data["greeting"]; got != greeting {
					return fmt.Errorf("%s is ready with the greeting %q, want %q", child.Name, got, greeting)
				}
			}
		}
	}
	return nil
}
