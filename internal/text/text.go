// Package text reads files as people's editors save them.
package text

import (
	"bytes"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const bom = "\uFEFF"

// Decode returns content as UTF-8, without a byte-order mark. Content that has no mark is returned unchanged.
func Decode(content []byte) []byte {
	decoded, _, _ := transform.Bytes(decoder(), content) // What cannot be decoded is replaced.
	return decoded
}

// NewReader is Decode for a stream.
func NewReader(r io.Reader) io.Reader { return transform.NewReader(r, decoder()) }

func decoder() transform.Transformer { return unicode.BOMOverride(transform.Nop) }

// TrimBOM removes a UTF-8 byte-order mark and changes no other byte, which matters for secrets.
func TrimBOM[T ~string | ~[]byte](content T) T {
	if len(content) >= len(bom) && string(content[:len(bom)]) == bom {
		return content[len(bom):]
	}
	return content
}

// IsUTF16 is for files that go to a program that reads only UTF-8.
func IsUTF16(content []byte) bool {
	return bytes.HasPrefix(content, []byte("\xff\xfe")) || bytes.HasPrefix(content, []byte("\xfe\xff"))
}
