package devcluster_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/splice/splice/internal/devcluster"
	"github.com/splice/splice/internal/devcluster/clustertest"
)

func TestMain(m *testing.M) { os.Exit(clustertest.Main(m)) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestRequests(t *testing.T) {
	c := clustertest.Shared(t)
	ns := c.Namespace(t)
	alice := must(c.Admin("alice-" + ns))
	configMaps := kubernetes.NewForConfigOrDie(must(clientcmd.BuildConfigFromFlags("", alice.Kubeconfig))).CoreV1().ConfigMaps(ns)

	watch := must(configMaps.Watch(t.Context(), metav1.ListOptions{}))
	defer watch.Stop()
	must(configMaps.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, metav1.CreateOptions{}))
	must(c.Requests(alice.Name)) // A second reading must not count anything twice.
	if _, err := configMaps.Get(t.Context(), "b", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Fatalf("got %v, want not found", err)
	}

	want := []devcluster.Request{
		{Verb: "watch", Resource: "configmaps", Namespace: ns, Code: 200},
		{Verb: "create", Resource: "configmaps", Namespace: ns, Name: "a", Code: 201},
		{Verb: "get", Resource: "configmaps", Namespace: ns, Name: "b", Code: 404},
	}
	if diff := cmp.Diff(want, must(c.Requests(alice.Name)), cmpopts.IgnoreFields(devcluster.Request{}, "URI", "Arrival")); diff != "" {
		t.Error(diff)
	}
}

func TestServiceAccountHasOnlyWhatRBACGrants(t *testing.T) {
	c := clustertest.Shared(t)
	ns := c.Namespace(t)
	robot := kubernetes.NewForConfigOrDie(must(c.ServiceAccount(ns, "robot")).Config)
	list := func() error {
		_, err := robot.CoreV1().Secrets(ns).List(t.Context(), metav1.ListOptions{})
		return err
	}
	if err := list(); !apierrors.IsForbidden(err) {
		t.Fatalf("got %v, want forbidden", err)
	}
	must(kubernetes.NewForConfigOrDie(c.Config).RbacV1().RoleBindings(ns).Create(t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "robot"},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects:   []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: ns, Name: "robot"}},
	}, metav1.CreateOptions{}))
	clustertest.Eventually(t, list)
}

func TestFailedStartShowsTheLogAndLeavesNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("starts etcd")
	}
	bin := t.TempDir()
	if err := os.WriteFile(filepath.Join(bin, "kube-apiserver"), []byte("#!/bin/sh\necho \"broken: $KUBECONFIG\"; exit 3\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("KUBEBUILDER_ASSETS", bin)
	_, err := devcluster.Start(t.Context(), devcluster.Options{})
	match := regexp.MustCompile(`kube-apiserver: exit status 3; its log ends:\s+broken: (\S+)`).FindStringSubmatch(fmt.Sprint(err))
	if match == nil {
		t.Fatalf("got %v, want the exit status and the log", err)
	}
	if err := gone(filepath.Dir(match[1])); err != nil {
		t.Error(err)
	}
}

func gone(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("%s is still there", path)
	}
	return nil
}

// The test runs itself again as the cluster's parent, so that it can kill that.
func TestListensOnLoopbackAndDiesWithItsParent(t *testing.T) {
	const asParent = "DEVCLUSTER_TEST_PARENT"
	if os.Getenv(asParent) != "" {
		fmt.Println(filepath.Dir(clustertest.Start(t, devcluster.Options{Controllers: true}).Kubeconfig))
		must(io.ReadAll(os.Stdin))
		return
	}
	if testing.Short() || runtime.GOOS != "linux" {
		t.Skip("needs a control plane, and reads /proc")
	}
	parent := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env, parent.Stderr = append(os.Environ(), asParent+"=1"), os.Stderr
	defer must(parent.StdinPipe()).Close()
	out := bufio.NewReader(must(parent.StdoutPipe()))
	if err := parent.Start(); err != nil {
		t.Fatal(err)
	}
	dir := strings.TrimSpace(must(out.ReadString('\n')))
	if !filepath.IsAbs(dir) {
		t.Fatalf("%s\n%s", dir, must(io.ReadAll(out)))
	}

	children := processesUsing(dir)
	if len(children) != 3 {
		t.Errorf("got processes %v, want the two servers and the watchdog", children)
	}
	got := listeners(append(children, fmt.Sprint("/proc/", parent.Process.Pid)))
	if len(got) != 1 || !strings.HasPrefix(got[0], "0100007F:") {
		t.Errorf("got TCP listeners %v, want one, on 127.0.0.1", got)
	}

	if err := parent.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = parent.Wait()
	clustertest.Eventually(t, func() error {
		if left := processesUsing(dir); len(left) > 0 {
			return fmt.Errorf("%v still run", left)
		}
		return gone(dir)
	})
}

// processesUsing returns the /proc folders of processes whose arguments name dir.
func processesUsing(dir string) (found []string) {
	for _, file := range must(filepath.Glob("/proc/[0-9]*/cmdline")) {
		if args, _ := os.ReadFile(file); strings.Contains(string(args), dir) {
			found = append(found, filepath.Dir(file))
		}
	}
	return found
}

// listeners returns the processes' listening TCP addresses, as /proc spells them.
func listeners(processes []string) (addresses []string) {
	sockets := map[string]bool{}
	for _, process := range processes {
		for _, fd := range must(filepath.Glob(process + "/fd/*")) {
			target, _ := os.Readlink(fd)
			sockets[target] = true
		}
	}
	for _, table := range must(filepath.Glob("/proc/net/tcp*")) {
		for line := range strings.Lines(string(must(os.ReadFile(table)))) {
			const listening = "0A"
			if f := strings.Fields(line); f[3] == listening && sockets["socket:["+f[9]+"]"] {
				addresses = append(addresses, f[1])
			}
		}
	}
	return addresses
}
