package egress

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"time"
)

// SecretSize is the length of Host.Secret.
const SecretSize = 32

const (
	authorityLife = 10 * 365 * 24 * time.Hour
	leafLife      = 7 * 24 * time.Hour
	clockSlack    = 24 * time.Hour
)

// Authority is one fork's CA. Only that fork trusts it, and its key stays in the daemon's memory.
type Authority struct {
	key         *ecdsa.PrivateKey
	certificate *x509.Certificate
}

// Authority derives the CA of the fork with that name. Whoever trusts it also
// trusts a later one from the same Secret, so no key has to be stored.
func (h *Host) Authority(name string) (*Authority, error) {
	if len(h.Secret) < SecretSize {
		return nil, errors.New("there is no secret to make the fork's CA from")
	}
	secret, err := hkdf.Key(sha256.New, h.Secret, nil, "CA v1 "+name, SecretSize)
	if err != nil {
		return nil, err
	}
	defer clear(secret)
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), secret)
	if err != nil {
		return nil, fmt.Errorf("make the fork's CA: %w", err)
	}
	now := time.Now()
	template := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"Bulkhead"}, CommonName: "Fork " + name},
		NotBefore: now.Add(-clockSlack), NotAfter: now.Add(authorityLife),
		KeyUsage: x509.KeyUsageCertSign, IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(der)
	return &Authority{key, certificate}, err
}

// PEM returns the certificate for the fork to trust.
func (a *Authority) PEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.certificate.Raw}))
}

// certificateFor makes a new one each time, which costs no more than the handshake.
func (a *Authority) certificateFor(host string) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	now := time.Now()
	template := &x509.Certificate{
		Subject: pkix.Name{Organization: []string{"Bulkhead gateway"}}, DNSNames: []string{host},
		NotBefore: now.Add(-clockSlack), NotAfter: now.Add(leafLife),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if address := net.ParseIP(host); address != nil {
		template.DNSNames, template.IPAddresses = nil, []net.IP{address}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.certificate, key.Public(), a.key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}
