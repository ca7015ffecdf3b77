package controller_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/splice/splice/internal/controller"
	"github.com/splice/splice/internal/devcluster"
	"github.com/splice/splice/internal/devcluster/clustertest"
	"github.com/splice/splice/internal/engine"
	"github.com/splice/splice/internal/live"
	"github.com/splice/splice/internal/rollout"
)

const servedBy = `{.metadata.annotations.splice\.run/served-by}`

// stalls holds, by API group, a lock that keeps shard a from hearing of that group's instances.
var stalls sync.Map

type stallingTransport struct{ next http.RoundTripper }

type stallingBody struct {
	io.ReadCloser
	group string
}

func (t stallingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err == nil && request.URL.Query().Has("watch") {
		response.Body = stallingBody{response.Body, strings.Split(request.URL.Path, "/")[2]}
	}
	return response, err
}

func (b stallingBody) Read(into []byte) (int, error) {
	n, err := b.ReadCloser.Read(into)
	if stall, found := stalls.Load(b.group); found {
		<-stall.(context.Context).Done()
	}
	return n, err
}

func TestShards(t *testing.T) {
	e := serial(t)
	e.Restart(func() {
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		defer running.Wait()
		defer stop()
		for name, selector := range map[string]string{"main": "shard notin (a,b)", "a": "shard=a", "b": "shard=b"} {
			shard, err := engine.ParseShard(selector)
			e.Must(err)
			user, err := e.Cluster.Admin(e.Namespace + name)
			e.Must(err)
			config := rest.CopyConfig(user.Config)
			if name == "a" {
				config.Wrap(func(next http.RoundTripper) http.RoundTripper { return stallingTransport{next} })
			}
			running.Go(func() {
				if err := controller.Run(ctx, config, controller.Options{Shard: shard}); err != nil {
					t.Error(err)
				}
			})
		}
		s := shards{e}
		t.Run("while they run", func(t *testing.T) {
			t.Run("moves", func(t *testing.T) { t.Parallel(); inBothDialects(t, parallel, s.moves) })
			t.Run("waves", func(t *testing.T) { t.Parallel(); inBothDialects(t, parallel, s.wavesAndTheBrake) })
			t.Run("claims", func(t *testing.T) { s.claims(dialect{env: parallel(t)}) })
		})
		for _, name := range []string{"a", "b"} {
			for _, r := range s.requests(name) {
				instances := slices.Contains([]string{"apps", "claims"}, r.Resource)
				// The brake is worked by whoever has the instances.
				if own := instances || r.Resource == "configmaps" || r.Resource == "events" || r.Verb == "patch" && r.Subresource == "" && strings.HasSuffix(r.Resource, "revisions"); r.IsWrite() && !own {
					t.Errorf("shard %s wrote what is the main one's: %s", name, r)
				} else if instances && r.Verb == "watch" && !strings.Contains(r.URI, "labelSelector") {
					t.Errorf("shard %s watched all instances: %s", name, r)
				}
			}
		}
	})
}

// shards are named after an env's namespace.
type shards struct{ env }

func (s shards) requests(shard string) []devcluster.Request {
	requests, err := s.Cluster.Requests(s.Namespace + shard)
	if err != nil {
		s.Error(err)
	}
	return requests
}

// expectWrites compares what a shard has written to the children in d's namespace.
func (s shards) expectWrites(d dialect, shard string, want ...string) {
	d.Helper()
	var got []string
	for _, r := range s.requests(shard) {
		if r.IsWrite() && r.Namespace == d.Namespace && r.Resource == "configmaps" {
			got = append(got, r.Verb+" "+r.Name)
		}
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		d.Errorf("shard %s wrote %q, want %q", shard, got, want)
	}
}

func (e env) appIn(shard, name string) *unstructured.Unstructured {
	e.Helper()
	app := e.Apply(fmt.Sprintf("{apiVersion: NS.example.com/v1, kind: App, metadata: {name: %s, labels: {shard: %s}}, spec: {}}", name, shard))
	e.Await(app, isReady, "True")
	return app
}

func (s shards) moves(d dialect) {
	d.publish("", part{id: "x", value: "one"})
	mover, stray, doomed := d.appIn("a", "mover"), d.appIn("misspelt", "stray"), d.appIn("b", "doomed")
	child := d.configMap("mover-x")
	before := d.Read(child, uid)
	d.Await(mover, servedBy, "shard=a")

	// Shard a goes on believing that the instance is its own, and sees its child being changed.
	stall, resume := context.WithCancel(d.Context())
	defer resume()
	stalls.Store(d.Namespace+".example.com", stall)
	reads := func() int {
		return len(slices.DeleteFunc(s.requests("a"), func(r devcluster.Request) bool { return r.Verb != "list" || r.Namespace != d.Namespace }))
	}
	d.Patch(mover, `{"metadata":{"labels":{"shard":"b"}},"spec":{"size":"xl"}}`)
	d.Patch(stray, `{"metadata":{"labels":{"shard":"b"}}}`)
	d.Patch(doomed, `{"metadata":{"labels":{"shard":null}}}`)
	d.Delete(doomed)
	d.Await(child, "{.data.size} "+uid, "xl "+before)
	since := reads()
	clustertest.Eventually(d, func() error {
		if reads() == since {
			return fmt.Errorf("shard a has not tried to set %s back", child.GetName())
		}
		return nil
	})
	resume()

	d.Await(stray, servedBy, "shard=b")
	d.AwaitGone(doomed)
	d.Patch(mover, `{"metadata":{"labels":{"shard":null}}}`)
	d.Await(mover, servedBy, "")
	d.Await(child, "{.data.size} "+uid, "xl "+before)
	s.expectWrites(d, "a", "patch mover-x")
	s.expectWrites(d, "b", "patch doomed-x", "patch mover-x")
	s.expectWrites(d, "main", "delete doomed-x", "patch stray-x")
}

func (s shards) wavesAndTheBrake(d dialect) {
	const brake = `splice.run/prune-brake: "3"`
	const waves = brake + `, splice.run/rollout: "{waves: [1], soak: 0s}"`
	data := part{id: "data", value: "data"}
	d.publish(brake, part{id: "x", value: "one"}, data)
	apps := []*unstructured.Unstructured{d.appIn("a", "app0"), d.appIn("none", "app1"), d.appIn("b", "app2"), d.appIn("a", "app3")}

	// Each wave is one instance of all, and waits for it in whichever shard it is.
	d.publish(waves, part{id: "x", value: "two"}, data, part{id: "gate", value: "bad", annotations: "splice.run/ignore-fields: data.value"})
	for i, app := range apps[:3] {
		gate := d.configMap(app.GetName() + "-gate")
		d.Await(gate, "{.data.value}", "bad")
		d.Await(app, isReady, "False")
		d.awaitValues(map[string]int{"one": 3 - i, "two": i + 1, "data": 4 + i, "bad": 1})
		d.Patch(gate, `{"data":{"value":"data"}}`)
	}
	d.Await(d.configMap("app3-gate"), "{.data.value}", "bad")
	d.Patch(d.configMap("app3-gate"), `{"data":{"value":"data"}}`)
	d.awaitPhase(rollout.Complete)

	// No shard has three instances, but they count together.
	d.publish(brake, part{id: "x", value: "three"})
	released := d.awaitRollout(func(r *live.Rollout) bool { return r.Revisions[0].Prunes == rollout.Held }).Revisions[0].Released
	if kept := len(d.configMaps()) - 4; released > 2 || kept < 2*(4-released) {
		d.Errorf("%d instances were let through, and %d children are kept", released, kept)
	}
	d.command(rollout.Confirm)
	d.awaitValues(map[string]int{"three": 4})
}

// A composite follows its claim, whose labels it gets.
func (s shards) claims(d dialect) {
	d.publish("", part{id: "x", name: "x", value: "one"})
	d.Apply(strings.NewReplacer("apps.NS.example.com", "apps.NS.example.org", "group: NS.example.com", "group: NS.example.org, scope: LegacyCluster, claimNames: {kind: Claim, plural: claims}", "io/v2", "io/v1").Replace(appXRD))
	d.Apply(strings.NewReplacer("app.NS", "legacy.NS", "NS.example.com", "NS.example.org", `name: \"x\"`, `name: x, namespace: NS`).Replace(d.text("", part{id: "x", name: "x", value: "one"})))
	claim := d.Apply(`{apiVersion: NS.example.org/v1, kind: Claim, metadata: {name: claim, labels: {shard: a}}, spec: {}}`)
	d.Await(claim, isReady, "True")
	composite := d.Ref("NS.example.org/v1", "App", d.Read(claim, "{.spec.resourceRef.name}"))
	d.Await(composite, servedBy, "shard=a")
	d.Patch(claim, `{"metadata":{"labels":{"shard":"b"}},"spec":{"size":"xl"}}`)
	d.Await(composite, servedBy, "shard=b")
	d.Await(d.configMap("x"), "{.data.size}", "xl")
	s.expectWrites(d, "a", "patch x")
	s.expectWrites(d, "b", "patch x")
}
