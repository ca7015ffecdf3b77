package main

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/splice/splice/internal/devcluster"
)

// floor is a plain client that makes the writes that an instance needs. It
// watches nothing, computes nothing and decodes no response.
type floor struct {
	CRD    json.RawMessage `json:"crd"`
	Create [][]write       `json:"create"`
	Edit   [][]write       `json:"edit"`
	Secret write           `json:"secret"`

	client rest.Interface
}

type write struct {
	Path string          `json:"path"`
	Type types.PatchType `json:"type"`
	Body json.RawMessage `json:"body"`
}

func newFloor(w workload, user devcluster.Identity) (*floor, error) {
	data, err := w.read("floor.yaml")
	if err != nil {
		return nil, err
	}
	user.Config.WarningHandler = rest.NoWarnings{} // The server dislikes the name of Crossplane's finalizer.
	client, err := discovery.NewDiscoveryClientForConfig(user.Config)
	if err != nil {
		return nil, err
	}
	f := &floor{client: client.RESTClient()}
	if err := yaml.Unmarshal(data, f); err != nil || w.children == 0 {
		return f, err
	}
	config := f.Edit[0][0]
	f.Edit[0] = nil
	for i := range w.children - 1 {
		suffix := "-" + strconv.Itoa(i)
		body := strings.Replace(string(config.Body), `"name":"$NAME"`, `"name":"$NAME`+suffix+`"`, 1)
		f.Edit[0] = append(f.Edit[0], write{config.Path + suffix, config.Type, json.RawMessage(body)})
	}
	f.Create[1] = append([]write{f.Secret}, f.Edit[0]...)
	return f, nil
}

// serve makes the writes for an instance that has just been created or edited.
func (f *floor) serve(ctx context.Context, instance *unstructured.Unstructured) error {
	greeting, _, _ := unstructured.NestedString(instance.Object, "spec", "greeting")
	fill := strings.NewReplacer("$NAMESPACE", instance.GetNamespace(), "$NAME", instance.GetName(), "$UID", string(instance.GetUID()),
		`"$GENERATION"`, strconv.FormatInt(instance.GetGeneration(), 10), `"$NEXT_GENERATION"`, strconv.FormatInt(instance.GetGeneration()+1, 10),
		"$GREETING", greeting, firstGroup, instance.GroupVersionKind().Group)
	steps := f.Edit
	if instance.GetGeneration() == 1 {
		steps = f.Create
	}
	for _, step := range steps {
		var writes errgroup.Group
		writes.SetLimit(parallelism)
		for _, w := range step {
			writes.Go(func() error {
				return f.client.Patch(w.Type).AbsPath(fill.Replace(w.Path)).Param("fieldManager", "floor").
					Body([]byte(fill.Replace(string(w.Body)))).Do(ctx).Error()
			})
		}
		if err := writes.Wait(); err != nil {
			return err
		}
	}
	return nil
}
