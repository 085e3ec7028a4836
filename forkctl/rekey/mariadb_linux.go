package rekey

import (
	"cmp"
	"crypto/sha512"
	"encoding/base64"
	"strings"

	"filippo.io/edwards25519"

	"bulkhead/internal/lazy"
)

// An account has one of these, and one more for each of its other ways to log in.
var mariaDBVerifiers = lazy.Regexp(`("authentication_string"\s*:\s*")([^"]*)`)

// rekeyMariaDBAccount edits the JSON of global_priv as text, so that all else in it stays as it is. It returns "" for no change.
func rekeyMariaDBAccount(account string, known *matcher) (_ string, retErr error) {
	edited := mariaDBVerifiers().ReplaceAllStringFunc(account, func(member string) string {
		parts := mariaDBVerifiers().FindStringSubmatch(member)
		fresh, err := known.replace(mysqlVerifier(strings.ReplaceAll(parts[2], `\/`, "/")))
		retErr = cmp.Or(retErr, err)
		return parts[1] + cmp.Or(fresh, parts[2])
	})
	if edited == account {
		return "", retErr
	}
	return edited, retErr
}

// ed25519Verifier is a public key, whose seed is the password, of whatever length.
func ed25519Verifier(stored string) verifier {
	if len(stored) != base64.RawStdEncoding.EncodedLen(32) {
		return verifier{}
	}
	return verifier{stored, func(password []byte) string {
		private, _ := edwards25519.NewScalar().SetBytesWithClamping(sum(sha512.New, password)[:32]) // It fails only for another length.
		return base64.RawStdEncoding.EncodeToString(new(edwards25519.Point).ScalarBaseMult(private).Bytes())
	}, 100}
}
