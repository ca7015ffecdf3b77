package objects

import (
	"cmp"
	"fmt"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	kibanaPort  = 5601
	cerebroPort = 9000
	trustFolder = "/etc/elasticsearch-ca"
	trustFile   = trustFolder + "/" + caKey
)

func (d *Desired) kibana() []client.Object {
	prefix := "ELASTICSEARCH_"
	env := []corev1.EnvVar{{Name: "SERVER_HOST", Value: "0.0.0.0"}}
	if d.Release.IsOpenSearch() {
		prefix = "OPENSEARCH_"
		env = append(env, corev1.EnvVar{Name: "DISABLE_SECURITY_DASHBOARDS_PLUGIN", Value: strconv.FormatBool(!d.Secure())})
	}
	env = append(env, corev1.EnvVar{Name: prefix + "HOSTS", Value: d.url()})
	if d.Secure() {
		env = append(env,
			corev1.EnvVar{Name: prefix + "USERNAME", Value: d.Release.KibanaUser()},
			fromSecret(prefix+"PASSWORD", d.Name+"-"+Credentials, kibanaKey),
			corev1.EnvVar{Name: prefix + "SSL_CERTIFICATEAUTHORITIES", Value: trustFile},
			corev1.EnvVar{Name: prefix + "SSL_VERIFICATIONMODE", Value: "full"})
	}
	container := corev1.Container{Name: "kibana", Image: d.Spec.Kibana.Image, Env: env}
	listening(&container, kibanaPort)
	pod := d.pod("kibana", d.Spec.Kibana.Placement, container, d.authority())
	d.trust(&pod)
	return d.console("kibana", pod, kibanaPort)
}

func (d *Desired) cerebro() []client.Object {
	secret := d.Name + "-" + Cerebro
	container := corev1.Container{
		Name: "cerebro", Image: d.Spec.Cerebro.Image, Args: []string{"-Dconfig.file=/etc/cerebro/application.conf"},
		Env: []corev1.EnvVar{
			fromSecret("CEREBRO_SECRET", secret, sessionKey), fromSecret("CEREBRO_USERNAME", secret, usernameKey), fromSecret("CEREBRO_PASSWORD", secret, passwordKey),
		},
	}
	login, trust := "", ""
	if d.Secure() {
		container.Env = append(container.Env, d.adminPassword())
		login = fmt.Sprintf(", auth = {username = %q, password = ${ADMIN_PASSWORD}}", d.Release.Admin())
		trust = fmt.Sprintf("play.ws.ssl.trustManager.stores = [{type = \"PEM\", path = %q}]\n", trustFile)
	}
	config := fmt.Sprintf(`secret = ${CEREBRO_SECRET}
basePath = "/"
pidfile.path = "/dev/null"
data.path = "/tmp/cerebro.db"
auth = {type = basic, settings = {username = ${CEREBRO_USERNAME}, password = ${CEREBRO_PASSWORD}}}
hosts = [{host = %q, name = %q%s}]
%s`, d.url(), d.Spec.ClusterName, login, trust)

	listening(&container, cerebroPort)
	// The random session key is hashed in too, so the annotation tells nothing of a password.
	pod := d.pod("cerebro", d.Spec.Cerebro.Placement, container,
		d.Secrets.Cerebro[sessionKey], d.Secrets.Cerebro[passwordKey], []byte(config), []byte(d.Access().Password), d.authority())
	d.trust(&pod)
	mount(&pod, corev1.VolumeMount{Name: "logs", MountPath: "/opt/cerebro/logs"}, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	files := d.configure(&pod, "cerebro", map[string]string{"application.conf": config})
	return append([]client.Object{d.Secret(Cerebro, d.Secrets.Cerebro), files}, d.console("cerebro", pod, cerebroPort)...)
}

func (d *Desired) console(name string, pod corev1.PodTemplateSpec, port int32) []client.Object {
	return []client.Object{
		&appsv1.Deployment{ObjectMeta: d.meta(name), Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(1)),
			Selector: &metav1.LabelSelector{MatchLabels: d.selector(name)},
			Strategy: appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}, // Two releases of Kibana may not share its index.
			Template: pod,
		}},
		d.service(d.Name+"-"+name, name, "http", port),
	}
}

func (d *Desired) adminPassword() corev1.EnvVar {
	return fromSecret("ADMIN_PASSWORD", cmp.Or(d.Spec.Security.CredentialsSecret, d.Name+"-"+Credentials), passwordKey)
}

func (d *Desired) trust(pod *corev1.PodTemplateSpec) {
	if d.Secure() {
		mount(pod, corev1.VolumeMount{Name: "ca", MountPath: trustFolder, ReadOnly: true}, secretFiles(d.httpSecret(), caKey))
	}
}

// configure returns a ConfigMap, and mounts it at /etc/NAME.
func (d *Desired) configure(pod *corev1.PodTemplateSpec, name string, files map[string]string) *corev1.ConfigMap {
	config := &corev1.ConfigMap{ObjectMeta: d.meta(name), Data: files}
	mount(pod, corev1.VolumeMount{Name: "config", MountPath: "/etc/" + name, ReadOnly: true},
		corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: config.Name}}})
	return config
}
