package standin

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"strings"
)

// Spellings returns a value as it is, and as files commonly encode it. A credential's and its
// stand-in's are in the same order, and have the same lengths unless the credential is all punctuation.
func Spellings(value string) []string {
	quoted, _ := json.Marshal(value) // Strings always encode.
	inJSON := string(quoted[1 : len(quoted)-1])
	return []string{
		value,
		url.QueryEscape(value),
		inJSON,
		strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "/", `\/`).Replace(value), // PHP's JSON
		strings.ReplaceAll(value, "$", "$$"),                                            // compose
		base64.RawStdEncoding.EncodeToString([]byte(value)),
		strings.Join(strings.Split(value, ""), "\x00"), // ASCII in UTF-16 of either byte order
	}
}
