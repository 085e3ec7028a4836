package rekey

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"encoding/base64"
	"hash"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

var (
	toBase64   = base64.StdEncoding.EncodeToString
	fromBase64 = base64.StdEncoding.DecodeString
)

// scramKeys are those of RFC 5802.
type scramKeys struct{ client, stored, server []byte }

func deriveSCRAM(h func() hash.Hash, password, salt []byte, iterations int) scramKeys {
	salted, _ := pbkdf2.Key(h, string(password), salt, iterations, h().Size()) // It fails only for another length.
	client := mac(h, salted, "Client Key")
	return scramKeys{client, sum(h, client), mac(h, salted, "Server Key")}
}

// saslPrep maps and normalizes as RFC 4013 does. What is not UTF-8 stays as it is, as in PostgreSQL.
func saslPrep(password []byte) []byte {
	if !utf8.Valid(password) {
		return password
	}
	mapped := strings.Map(func(r rune) rune {
		switch {
		case unicode.Is(unicode.Zs, r):
			return ' '
		case strings.ContainsRune("\u00ad\u034f\u1806\u200b\u200c\u200d\u2060\ufeff", r) || unicode.Is(unicode.Variation_Selector, r):
			return -1
		}
		return r
	}, string(password))
	return norm.NFKC.Bytes([]byte(mapped))
}

func mac(h func() hash.Hash, key []byte, message string) []byte {
	m := hmac.New(h, key)
	m.Write([]byte(message))
	return m.Sum(nil)
}

func sum(h func() hash.Hash, parts ...[]byte) []byte {
	digest := h()
	for _, part := range parts {
		digest.Write(part)
	}
	return digest.Sum(nil)
}
