package standin

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"

	"golang.org/x/crypto/ssh"
)

// largestRSA bounds the time that a new key takes.
const largestRSA = 4096

// NewPEM returns a stand-in for a value that is entirely PEM, where random text would not parse. Each private key is
// replaced by a new one of the same kind, and public parts are kept. The length may differ.
func NewPEM(value []byte) (_ []byte, ok bool) {
	var result []byte
	for len(bytes.TrimSpace(value)) > 0 {
		block, rest := pem.Decode(value)
		if block == nil {
			return nil, false
		}
		switch block.Type {
		case "CERTIFICATE", "PUBLIC KEY", "RSA PUBLIC KEY", "EC PARAMETERS", "DH PARAMETERS":
		default:
			if block = newKeyLike(block); block == nil {
				return nil, false
			}
		}
		result, value = append(result, pem.EncodeToMemory(block)...), rest
	}
	return result, result != nil
}

func newKeyLike(block *pem.Block) *pem.Block {
	key, err := ssh.ParseRawPrivateKey(pem.EncodeToMemory(block))
	if err != nil {
		return nil
	}
	switch old := key.(type) {
	case *rsa.PrivateKey:
		key, err = rsa.GenerateKey(rand.Reader, min(old.N.BitLen(), largestRSA))
	case *ecdsa.PrivateKey:
		key, err = ecdsa.GenerateKey(old.Curve, rand.Reader)
	case ed25519.PrivateKey, *ed25519.PrivateKey:
		_, key, err = ed25519.GenerateKey(rand.Reader)
	default:
		return nil
	}
	if err != nil {
		return nil
	}
	fresh := &pem.Block{Type: block.Type}
	switch block.Type {
	case "RSA PRIVATE KEY":
		fresh.Bytes = x509.MarshalPKCS1PrivateKey(key.(*rsa.PrivateKey))
	case "EC PRIVATE KEY":
		fresh.Bytes, err = x509.MarshalECPrivateKey(key.(*ecdsa.PrivateKey))
	case "OPENSSH PRIVATE KEY":
		fresh, err = ssh.MarshalPrivateKey(key, "")
	default:
		fresh.Bytes, err = x509.MarshalPKCS8PrivateKey(key)
	}
	if err != nil {
		return nil
	}
	return fresh
}
