package rekey

import (
	"bytes"
	"crypto/sha256"
)

// shaCrypt returns the digest part of Drepper's SHA-256 crypt. Libraries cut the salt to 16 bytes, and MySQL's has 20.
func shaCrypt(password, salt []byte, rounds int) string {
	stretch := func(block []byte, length int) []byte { return bytes.Repeat(block, length/len(block)+1)[:length] }
	alternate := sum(sha256.New, password, salt, password)
	parts := [][]byte{password, salt, stretch(alternate, len(password))}
	for bits := len(password); bits > 0; bits >>= 1 {
		parts = append(parts, [][]byte{password, alternate}[bits&1])
	}
	digest := sum(sha256.New, parts...)
	p := stretch(sum(sha256.New, bytes.Repeat(password, len(password))), len(password))
	s := stretch(sum(sha256.New, bytes.Repeat(salt, 16+int(digest[0]))), len(salt))

	h := sha256.New()
	for round := range rounds {
		first, last := digest, p
		if round%2 == 1 {
			first, last = p, digest
		}
		h.Reset()
		h.Write(first)
		if round%3 != 0 {
			h.Write(s)
		}
		if round%7 != 0 {
			h.Write(p)
		}
		h.Write(last)
		digest = h.Sum(digest[:0])
	}

	const alphabet = "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	var text []byte
	put := func(high, middle, low byte, digits int) {
		for bits := int(high)<<16 | int(middle)<<8 | int(low); digits > 0; digits, bits = digits-1, bits>>6 {
			text = append(text, alphabet[bits&63])
		}
	}
	for i := range 10 {
		at := i * 21
		put(digest[at%30], digest[(at+10)%30], digest[(at+20)%30], 4)
	}
	put(0, digest[31], digest[30], 3)
	return string(text)
}
