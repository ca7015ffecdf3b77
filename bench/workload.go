package main

import (
	"bytes"
	"embed"
	"fmt"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/splice/splice/internal/devcluster/testbed"
)

// workloads has a folder for each dialect, all of which define the same API.
//
//go:embed workloads
var workloads embed.FS

// firstGroup is the API group in the files. Each further definition is a copy with a group of its own.
const firstGroup = "bench.example.org"

// A workload is what a contestant is given to do.
type workload struct {
	dialect                           string
	instances, definitions, unrelated int
	// children is 0 for webapp.yaml's three, and otherwise the size of fanout.yaml.
	children int
}

func (w workload) read(name string) ([]byte, error) {
	data, err := workloads.ReadFile("workloads/" + w.dialect + "/" + name)
	return bytes.ReplaceAll(data, []byte("$CONFIGS"), []byte(strconv.Itoa(w.children-1))), err
}

func (w workload) definitionFile() string {
	if w.children > 0 {
		return "fanout.yaml"
	}
	return "webapp.yaml"
}

// childLists returns an empty list for each kind of child, with how many an instance has.
func (w workload) childLists() map[client.ObjectList]int {
	if w.children > 0 {
		return map[client.ObjectList]int{&corev1.SecretList{}: 1, &corev1.ConfigMapList{}: w.children - 1}
	}
	return map[client.ObjectList]int{&corev1.ConfigMapList{}: 1, &appsv1.DeploymentList{}: 1, &corev1.ServiceList{}: 1}
}

// instance deals the instances out to the definitions in turn.
func (w workload) instance(i int) *unstructured.Unstructured {
	return testbed.Object(groupOf(i%w.definitions)+"/v1alpha1", "WebApp", namespace, fmt.Sprint("app-", i))
}

func groupOf(definition int) string {
	if definition == 0 {
		return firstGroup
	}
	return fmt.Sprintf("bench-%d.example.org", definition)
}

// copyFor gives a file the group and the name of one of the definitions.
func copyFor(definition int, data []byte) []byte {
	if definition == 0 {
		return data
	}
	rename := strings.NewReplacer(firstGroup, groupOf(definition), "name: webapp\n", fmt.Sprintf("name: webapp-%d\n", definition))
	return []byte(rename.Replace(string(data)))
}
