//go:build linux

package elasticsearch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/splice/splice/internal/devcluster/clustertest"
)

// nobody runs the nodes when the tests run as root, which OpenSearch refuses.
const nobody = 65534

// install makes this version of OpenSearch runnable, and returns the image that stands for it.
func (h *hosts) install(t *testing.T, version string) string {
	packages := []string{"opensearch=" + version}
	if strings.HasPrefix(version, "2.") {
		packages = append(packages, "openjdk=21") // It needs the Security Manager, which Java 24 lacks.
	}
	prefix := filepath.Dir(clustertest.Conda(t, packages...))
	image := "registry.example.com/opensearch:" + version
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.images[image] == "" {
		// The user's cache may be closed to nobody.
		copied := filepath.Join(h.dir, "opensearch-"+version)
		if out, err := exec.Command("sh", "-c", `cp -al "$0" "$1" || { rm -rf "$1" && cp -a "$0" "$1"; }`, prefix, copied).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		h.images[image] = copied
	}
	return image
}

// isSetting is how the official image tells a setting among its variables.
var isSetting = regexp.MustCompile(`^[a-z0-9_]+\.[a-z0-9_]+`)

// startNode runs OpenSearch with the Pod's variables, as the image would. All that it adds is
// where the node's folders are, and a hosts file in place of the cluster's DNS.
func (h *hosts) startNode(ctx context.Context, w *workload) error {
	pod := w.pod
	prefix, shared := h.images[pod.Spec.Containers[0].Image], filepath.Join(h.dir, pod.Namespace)
	home := filepath.Join(shared, pod.Name+"-"+string(pod.UID)[:8])
	data, err := dataFolder(ctx, pod, shared, home)
	if err != nil {
		return err
	}
	// The JVM's options name folders by where they are in the installation.
	prepare := exec.Command("sh", "-ec", `mkdir -p "$1/logs" "$1/tmp" "$2"; cd "$1"; cp -R "$0/config" .; ln -s "$0"/agent "$0"/bin "$0"/lib "$0"/modules .; mkdir plugins
		[ "$(id -u)" != 0 ] || chown -hR "$3" . "$2"`, filepath.Join(prefix, "libexec/opensearch"), home, data, fmt.Sprint(nobody))
	if out, err := prepare.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	// OpenSearch 2 reads only the files that a policy names.
	grant := fmt.Appendf(nil, `grant { permission java.io.FilePermission "%s/hosts", "read"; };`, shared)
	variables, err := variablesOf(ctx, pod, w.ip)
	if err := errors.Join(err, os.WriteFile(home+"/hosts.policy", grant, 0o644)); err != nil {
		return err
	}
	cmd := exec.Command(filepath.Join(prefix, "libexec/opensearch/bin/opensearch"), "-Epath.data="+data)
	cmd.Env = []string{"PATH=/usr/bin:/bin", "JAVA_HOME=" + filepath.Join(prefix, "lib/jvm"), "OPENSEARCH_HOME=" + home, "OPENSEARCH_TMPDIR=" + home + "/tmp"}
	var settings []string
	for _, v := range variables {
		switch {
		case isSetting.MatchString(v.Name) && v.Value != "":
			settings = append(settings, v.Name+"="+v.Value)
			cmd.Args = append(cmd.Args, "-E"+v.Name+"="+v.Value)
		case v.Name == "OPENSEARCH_JAVA_OPTS":
			v.Value += " -Dopensearch.networkaddress.cache.ttl=0 -Dopensearch.networkaddress.cache.negative.ttl=0 -Djdk.net.hosts.file=" + shared + "/hosts"
			v.Value += " -Djava.security.policy=" + home + "/hosts.policy"
			fallthrough
		default:
			cmd.Env = append(cmd.Env, v.Name+"="+v.Value)
		}
	}
	h.running[pod.UID] = w
	err = h.writeHostsFile(ctx, pod.Namespace)
	delete(h.running, pod.UID)
	output, createErr := os.Create(filepath.Join(home, "output"))
	if err := errors.Join(err, createErr); err != nil {
		return err
	}
	defer output.Close()
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = home, output, output, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if os.Getuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() {
		_ = cmd.Wait() // The Pod's status tells of an early end.
		close(w.ended)
	}()
	w.end = func(abruptly bool) {
		_ = cmd.Process.Signal(map[bool]os.Signal{false: syscall.SIGTERM, true: syscall.SIGKILL}[abruptly]) // It may have ended.
	}
	h.history = append(h.history, event{client.ObjectKeyFromObject(pod), true, settings})
	return nil
}

// dataFolder is as lasting as the volume that the Pod mounts for its data.
func dataFolder(ctx context.Context, pod *corev1.Pod, shared, home string) (string, error) {
	for _, mount := range pod.Spec.Containers[0].VolumeMounts {
		for _, volume := range pod.Spec.Volumes {
			if source := volume.PersistentVolumeClaim; source != nil && volume.Name == mount.Name && mount.MountPath == "/usr/share/opensearch/data" {
				var claim corev1.PersistentVolumeClaim
				err := bed.client.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: source.ClaimName}, &claim)
				return filepath.Join(shared, "volume-"+string(claim.UID)), err
			}
		}
	}
	return filepath.Join(home, "data"), nil
}

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

func variablesOf(ctx context.Context, pod *corev1.Pod, ip string) (resolved []corev1.EnvVar, err error) {
	known := map[string]string{"$$": "$"}
	for _, v := range pod.Spec.Containers[0].Env {
		switch from := v.ValueFrom; {
		case from == nil:
			v.Value = reference.ReplaceAllStringFunc(v.Value, func(name string) string { return cmp.Or(known[name], name) })
		case from.FieldRef != nil:
			v.Value = map[string]string{"status.podIP": ip, "metadata.name": pod.Name, "metadata.uid": string(pod.UID)}[from.FieldRef.FieldPath]
		case from.ConfigMapKeyRef != nil:
			var source corev1.ConfigMap
			if err := bed.client.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: from.ConfigMapKeyRef.Name}, &source); client.IgnoreNotFound(err) != nil {
				return nil, err
			}
			if v.Value = source.Data[from.ConfigMapKeyRef.Key]; v.Value == "" && !*from.ConfigMapKeyRef.Optional {
				return nil, fmt.Errorf("%s has no value", v.Name)
			}
		default:
			return nil, fmt.Errorf("cannot resolve %s", v.Name)
		}
		known["$("+v.Name+")"] = v.Value
		resolved = append(resolved, v)
	}
	return resolved, nil
}

// writeHostsFile holds what DNS would say of the namespace's headless Services.
func (h *hosts) writeHostsFile(ctx context.Context, namespace string) error {
	var services corev1.ServiceList
	name, err := os.Hostname()
	if err := errors.Join(err, bed.client.List(ctx, &services, client.InNamespace(namespace))); err != nil {
		return err
	}
	var text strings.Builder
	fmt.Fprintf(&text, "127.0.0.1 localhost %s\n", name)
	for _, service := range services.Items {
		for _, ip := range h.serving(&service) {
			if service.Spec.ClusterIP == corev1.ClusterIPNone {
				fmt.Fprintf(&text, "%s %s.%s.svc\n", ip, service.Name, namespace)
			}
		}
	}
	path := filepath.Join(h.dir, namespace, "hosts")
	return errors.Join(os.WriteFile(path+".new", []byte(text.String()), 0o644), os.Rename(path+".new", path))
}
