package scale

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/splice/splice/internal/compose"
	"github.com/splice/splice/internal/controller"
	"github.com/splice/splice/internal/devcluster/clustertest"
)

// The flood is as bad as one can be: none of its writes is answered until the other edits are through.
func TestAFloodStarvesNoOtherDefinition(t *testing.T) {
	inEachDialect(t, func(e env) {
		var held atomic.Int32
		release := make(chan struct{})
		e.start(controller.Options{}, func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
			if request.Method == http.MethodPatch && strings.Contains(request.URL.Path, e.Namespace+"/floods/") {
				held.Add(1)
				select {
				case <-release:
				case <-request.Context().Done():
				}
			}
			return next.RoundTrip(request)
		})
		e.define("Flood", "old")
		e.define("Other", "old")
		other := e.create("Other", 1)[0]
		e.awaitServed("first", other)
		flood := e.create("Flood", 2*controller.DefaultWorkers)
		clustertest.Eventually(e, func() error {
			if got := held.Load(); got != controller.DefaultWorkers {
				return fmt.Errorf("the flood has %d writes under way, want one for each worker", got)
			}
			return nil
		})

		e.Patch(other, edit)
		e.awaitServed("second", other)
		e.define("Other", "new")
		e.Await(e.Ref("v1", "ConfigMap", other.GetName()), "{.data.edition}", "new")

		close(release)
		e.awaitServed("first", flood...)
	})
}

func TestAfterARestartEditsGoFirst(t *testing.T) {
	inEachDialect(t, func(e env) {
		stop := e.start(controller.Options{}, nil)
		e.define("App", "old")
		e.define("Other", "old")
		apps, other := e.create("App", 30), e.create("Other", 1)[0]
		e.awaitServed("first", append(apps, other)...)
		stop()

		// These come last in the server's list.
		editedWhileDown, editedSince := apps[25:28], apps[28:]
		for _, app := range editedWhileDown {
			e.Patch(app, edit)
		}
		const lastUnchanged = "app-024"
		var mu sync.Mutex
		var order []string
		begun, release := make(chan struct{}), make(chan struct{})
		begin := sync.OnceFunc(func() { close(begun) })
		// The kind's one worker is held at its first unchanged instance, until the further edits have been heard.
		e.start(controller.Options{Workers: 1, OnPlan: func(instance *unstructured.Unstructured, _ *compose.Plan) {
			if instance.GetNamespace() != e.Namespace || instance.GetKind() != "App" {
				return
			}
			mu.Lock()
			if !slices.Contains(order, instance.GetName()) {
				order = append(order, instance.GetName())
			}
			mu.Unlock()
			if instance.GetName() <= lastUnchanged {
				begin()
				select {
				case <-release:
				case <-e.Context().Done():
				}
			}
		}}, nil)
		<-begun
		for _, app := range append(editedSince, other) {
			e.Patch(app, edit)
		}
		e.awaitServed("second", other)
		close(release)

		e.awaitServed("second", apps[25:]...)
		clustertest.Eventually(e, func() error {
			mu.Lock()
			defer mu.Unlock()
			if len(order) != len(apps) {
				return fmt.Errorf("of %d instances, only these were reconciled: %v", len(apps), order)
			}
			return nil
		})
		// Beside the one that was held, a few may have been queued already.
		const edited, slack = 5, 4
		if slices.Max(order[edited+slack:]) > lastUnchanged {
			e.Errorf("an edit waited behind the unchanged instances, which end with %s: %v", lastUnchanged, order)
		}
	})
}
