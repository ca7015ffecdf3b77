package objects

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	caPrivateKey = "ca.key"
	renewBefore  = 60 * 24 * time.Hour
)

// certify returns data with an authority, and a certificate from it that is not near its end.
func certify(data Data, name string, hosts []string, now time.Time) (Data, error) {
	data = withRandom(data)
	var err error
	if len(data[caKey]) == 0 {
		data[caKey], data[caPrivateKey], err = issue(&x509.Certificate{
			Subject: pkix.Name{CommonName: name + "-ca"}, NotBefore: now.Add(-time.Hour), NotAfter: now.AddDate(30, 0, 0),
			KeyUsage: x509.KeyUsageCertSign, IsCA: true, BasicConstraintsValid: true,
		}, nil)
		if err != nil {
			return nil, err
		}
	}
	ca, err := tls.X509KeyPair(data[caKey], data[caPrivateKey])
	if err != nil {
		return nil, fmt.Errorf("%s and %s are damaged; restore them: %w", caKey, caPrivateKey, err)
	}
	pair, err := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	if err == nil && pair.Leaf.CheckSignatureFrom(ca.Leaf) == nil && pair.Leaf.NotAfter.Sub(now) > renewBefore {
		return data, nil
	}
	data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey], err = issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: hosts, NotBefore: now.Add(-time.Hour), NotAfter: now.AddDate(2, 0, 0),
		KeyUsage:    x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, &ca)
	return data, err
}

// issue uses RSA in PKCS #8, the one form that every release reads. Without an authority it signs itself.
func issue(template *x509.Certificate, ca *tls.Certificate) (certificate, key []byte, err error) {
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, nil, err
	}
	parent, signer := template, crypto.PrivateKey(private)
	if ca != nil {
		parent, signer = ca.Leaf, ca.PrivateKey
	}
	if certificate, err = x509.CreateCertificate(rand.Reader, template, parent, private.Public(), signer); err != nil {
		return nil, nil, err
	}
	if key, err = x509.MarshalPKCS8PrivateKey(private); err != nil {
		return nil, nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), nil
}
