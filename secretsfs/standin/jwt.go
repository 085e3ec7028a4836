package standin

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"hash"
	"strings"

	"bulkhead/internal/lazy"
)

var jwt = lazy.Regexp(`^eyJ[\w-]+\.eyJ[\w-]+\.[\w-]{16,}$`)

// hashByLength has the hash of HS256, HS384 and HS512 under the length of their signatures.
var hashByLength = map[int]func() hash.Hash{43: sha256.New, 64: sha512.New384, 86: sha512.New}

// resign keeps a token's claims. If a known credential signed the token, that credential's stand-in signs the new one.
func (m Mapping) resign(token string) string {
	dot := strings.LastIndexByte(token, '.')
	claims, signature := token[:dot], token[dot+1:]
	if newHash := hashByLength[len(signature)]; newHash != nil {
		sign := func(key string) string {
			mac := hmac.New(newHash, []byte(key))
			mac.Write([]byte(claims))
			return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
		}
		for credential, standIn := range m {
			if !strings.HasPrefix(credential, "eyJ") && sign(credential) == signature {
				return claims + "." + sign(standIn)
			}
		}
	}
	return claims + "." + scramble(signature)
}
