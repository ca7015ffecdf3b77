package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/splice/splice/internal/devcluster/clustertest"
)

// A terminal is a user's shell, in a copy of the examples.
type terminal struct {
	t   *testing.T
	dir string
	env []string
}

// newTerminal has splice in bin/, where the README builds it, and kubectl and kustomize on PATH.
func newTerminal(t *testing.T) *terminal {
	t.Helper()
	dir, path := filepath.Join(t.TempDir(), "splice"), os.Getenv("PATH")
	check(t, os.CopyFS(filepath.Join(dir, "examples"), os.DirFS(filepath.Join(root, "examples"))))
	check(t, os.Mkdir(filepath.Join(dir, "bin"), 0o755))
	check(t, os.Symlink(program(t, "splice"), filepath.Join(dir, "bin", "splice")))
	for tool, conda := range map[string]string{"kubectl": "kubernetes-client=1.34", "kustomize": "kustomize=5.8"} {
		if _, err := exec.LookPath(tool); err != nil {
			path = clustertest.Conda(t, conda) + string(os.PathListSeparator) + path
		}
	}
	return &terminal{t, dir, append(os.Environ(), "PATH="+path, "KUBECONFIG="+os.DevNull, "KUBECACHEDIR="+t.TempDir(), "MAKEFLAGS=")}
}

func (s *terminal) command(script string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), "bash", "-e", "-c", script)
	cmd.Dir, cmd.Env = s.dir, s.env
	return cmd
}

// run returns what a script printed. The folder and the variables that it sets last.
func (s *terminal) run(script string) string {
	s.t.Helper()
	// With -e, bash goes on after a failure on the left of &&.
	script = strings.ReplaceAll(script, " && ", "; ")
	out, err := s.command(script + "\nprintf '\\0%s\\0' \"$PWD\"; env -0").CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s\n%v\n%s", script, err, out)
	}
	fields := strings.Split(strings.TrimSuffix(string(out), "\x00"), "\x00")
	s.dir, s.env = fields[1], fields[2:]
	return fields[0]
}

// startDev returns dev's kubeconfig once it has shown the picture.
func (s *terminal) startDev(script, picture string) string {
	s.t.Helper()
	log, err := os.Create(filepath.Join(s.t.TempDir(), "output"))
	check(s.t, err)
	dev := s.command(script)
	dev.Stdout, dev.Stderr = log, log
	dev.Cancel = func() error { return dev.Process.Signal(os.Interrupt) }
	check(s.t, dev.Start())
	s.t.Cleanup(func() { _, _ = dev.Wait(), log.Close() })
	var output []byte
	clustertest.Eventually(s.t, func() error {
		if output, _ = os.ReadFile(log.Name()); !strings.Contains(string(output), picture) {
			return fmt.Errorf("dev printed:\n%s\nbut the README shows:\n%s", output, picture)
		}
		return nil
	})
	return regexp.MustCompile(`KUBECONFIG=(.*)`).FindStringSubmatch(string(output))[1]
}

// The README's commands run in turn, and each block prints the text that is shown after it.
// Only the compiling is left out, and make test, which is what runs this.
func TestTheReadmesCommands(t *testing.T) {
	t.Parallel()
	readme, err := os.ReadFile(filepath.Join(root, "README.md"))
	check(t, err)
	user, kubeconfig := newTerminal(t), ""
	for _, block := range regexp.MustCompile("```sh\n([^`]*)```(?:\n\n```text\n([^`]*)```)?").FindAllStringSubmatch(string(readme), -1) {
		script, shown := block[1], block[2]
		if args, isDev := strings.CutPrefix(script, "go run ./cmd/splice dev "); isDev {
			kubeconfig = user.startDev("exec bin/splice dev "+args, shown)
			continue
		}
		script = strings.NewReplacer(
			"make test\n", "", "go build -o bin/ ./cmd/splice && ", "", "PATH_THAT_DEV_PRINTED", kubeconfig,
			"splice diff superapp", `splice diff superapp || status=$?; [ "$status" = 1 ]`,
		).Replace(script)
		if output := user.run(script); !strings.Contains(output, shown) {
			t.Errorf("%sprinted:\n%s\nbut the README shows:\n%s", block[1], output, shown)
		}
	}
	user.run(`
kubectl wait --for=jsonpath='{.spec.ports[0].port}'=8000 service/my-superapp --timeout=2m
grep -q superapps.platform.example.io bundle/manifests/*.clusterserviceversion.yaml`)

	if user.run("kubectl get replicasets -o name") == "" && os.Getenv("CI") == "" {
		t.Skip("the picture needs kube-controller-manager")
	}
	user.run(`
kubectl create quota team --hard=pods=3
kubectl wait --for=jsonpath='{.status.used.pods}'=3 quota/team --timeout=2m
kubectl patch superapp my-superapp --type=merge -p '{"spec": {"replicas": 4}}'`)
	const explain = "splice explain superapp my-superapp"
	var output string
	clustertest.Eventually(t, func() error {
		// The failure reaches the ReplicaSet, the Deployment and the instance one after the other.
		if output = user.run(explain); strings.Count(output, "exceeded quota") < 3 || !regexp.MustCompile(`my-superapp +waiting +deployment.*availableReplicas`).MatchString(output) {
			return errors.New(output)
		}
		return nil
	})
	checkPicture(t, "docs/explain.svg", "$ "+explain+"\n"+output)
}

func TestAsAKubectlPlugin(t *testing.T) {
	t.Parallel()
	user := newTerminal(t)
	user.run(`ln -s splice bin/kubectl-splice; ln -s splice bin/kubectl_complete-splice; export PATH="$PWD/bin:$PATH"`)
	for script, want := range map[string]string{
		"kubectl splice validate examples/superapp": "valid: 1 definition",
		"kubectl splice render --help":              "  kubectl splice render PATH... [flags]\n\nExamples:\n  kubectl splice render examples/superapp",
		"kubectl __complete splice rollout un":      "undo\tTake the instances back",
	} {
		if output := user.run(script); !strings.Contains(output, want) {
			t.Errorf("%s: no %q in:\n%s", script, want, output)
		}
	}
}
