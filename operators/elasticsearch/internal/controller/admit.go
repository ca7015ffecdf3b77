package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/splice/splice/apply"
	"github.com/splice/splice/operators/elasticsearch/internal/objects"
	"github.com/splice/splice/operators/elasticsearch/internal/plan"
	"github.com/splice/splice/operators/elasticsearch/internal/release"
)

// admit settles the release and the Secrets, or else the refusal. Its error is the API server's.
func (p *pass) admit(ctx context.Context) error {
	p.Release, p.refusal = release.Of(p.Spec.Image, p.Spec.Version, p.Spec.Distribution)
	if p.refusal == nil {
		p.refusal = cmp.Or(p.checkUpgrade(), p.CheckSettings())
	}
	if p.refusal != nil {
		p.Release = cmp.Or(p.newest, p.Release) // It is still watched over, as what it is.
	}
	return p.keepSecrets(ctx)
}

func (p *pass) checkUpgrade() error {
	var ran []release.Release
	if p.newest != (release.Release{}) {
		ran = append(ran, p.newest)
	}
	for _, pod := range p.pods {
		// A Pod of a newer release that is not ready has not touched its data.
		older := pod.Release.Distribution == p.newest.Distribution && pod.Release.Compare(p.newest.Version) < 0
		if older || pod.Phase == plan.Ready && pod.image != p.Spec.Image && pod.Release != (release.Release{}) {
			ran = append(ran, pod.Release)
		}
	}
	for _, from := range ran {
		before := p.Desired
		before.Release = from
		switch err := p.Release.CheckUpgrade(from); {
		case err != nil && p.Spec.Version != "":
			return fmt.Errorf("%w; spec.version is set, and counts in place of the image's tag", err)
		case err != nil:
			return err
		case before.Secure() != p.Secure():
			return fmt.Errorf("only one of %s and %s has TLS, so their nodes could not talk: move the data to a new cluster, or skip 7.0", from, p.Release)
		case from.UsesZen() && !p.Release.UsesZen() && p.Record.Replicas[plan.Master] < 3:
			return errors.New("a rolling upgrade from 6.8 needs three masters: set master-replicas to 3 with the old image first")
		}
	}
	return nil
}

// keepSecrets reads the Secrets, and stores what it generates before anything uses it.
func (p *pass) keepSecrets(ctx context.Context) error {
	var failed error
	live := map[string]*corev1.Secret{}
	read := func(name string, wanted bool) objects.Data {
		if !wanted {
			return nil
		}
		// The cache has only our own, and not always yet.
		for _, from := range []client.Reader{p.client, p.live} {
			secret, err := get[corev1.Secret](ctx, from, p.Namespace, name)
			if failed = cmp.Or(failed, err); secret != nil {
				live[name] = secret
				return secret.Data
			}
		}
		return nil
	}
	secure, given := p.Secure(), p.Spec.Security
	p.Secrets = objects.Secrets{
		Credentials:     read(p.Name+"-"+objects.Credentials, secure),
		Certificates:    read(p.Name+"-"+objects.Certificates, secure),
		Cerebro:         read(p.Name+"-"+objects.Cerebro, p.Spec.Cerebro.Image != ""),
		UserCredentials: read(given.CredentialsSecret, secure && given.CredentialsSecret != ""),
		UserTLS:         read(given.TLSSecret, secure && given.TLSSecret != ""),
	}
	if failed != nil || p.refusal != nil {
		return failed
	}
	for _, name := range []string{p.Name + "-" + objects.Credentials, p.Name + "-" + objects.Certificates} {
		if secure && p.Record.UUID != "" && live[name] == nil {
			p.refusal = fmt.Errorf("the Secret %s is gone, and the nodes would not accept a new one: restore it", name)
			return nil
		}
	}
	var running []string
	for _, pod := range p.pods {
		running = append(running, pod.secrets)
	}
	if p.refusal = p.Generate(time.Now(), running); p.refusal != nil || !secure {
		return nil //nolint:nilerr // A refusal goes to the status, and no retry would help.
	}
	for _, secret := range []*corev1.Secret{p.Secret(objects.Credentials, p.Secrets.Credentials), p.Secret(objects.Certificates, p.Secrets.Certificates)} {
		if err := p.keep(ctx, secret, live[secret.Name]); err != nil {
			return err
		}
	}
	return nil
}

// keep applies an object that outlives the resource, unless the user has asked otherwise.
func (p *pass) keep(ctx context.Context, obj, live client.Object) error {
	if p.Spec.VolumeDeletionPolicy == "Delete" {
		if err := apply.SetOwnerReference(p.Elasticsearch, obj, p.client.Scheme()); err != nil {
			return err
		}
	}
	_, err := p.applier.Apply(ctx, obj, apply.Observed(live))
	return err
}
