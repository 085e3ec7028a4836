package anonymize

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"math"
	"sync"
)

// Key makes replacements that nobody can compute or reverse without it. It is safe for concurrent use.
type Key struct {
	block  cipher.Block
	hashes sync.Pool
}

type digest [sha256.Size]byte

// NewKey derives a Key from a secret.
func NewKey(secret []byte) *Key {
	k := &Key{}
	k.hashes.New = func() any { return hmac.New(sha256.New, secret) }
	derived := k.digest(nil)               // No value is empty.
	k.block, _ = aes.NewCipher(derived[:]) // It fails only for another length.
	return k
}

func (k *Key) digest(value []byte) (sum digest) {
	mac := k.hashes.Get().(hash.Hash)
	defer k.hashes.Put(mac)
	mac.Reset()
	mac.Write(value)
	mac.Sum(sum[:0])
	return sum
}

// permute is a keyed bijection on the numbers below n, for values that are too short for a digest to stay unique.
// It is a Feistel network on the next square, which is applied again until the result is below n.
func (k *Key) permute(x, n uint64) uint64 {
	const rounds = 8
	side := uint64(math.Sqrt(float64(n))) + 1
	block := make([]byte, aes.BlockSize)
	for {
		left, right := x/side, x%side
		for round := range uint64(rounds) {
			binary.LittleEndian.PutUint64(block, n)
			binary.LittleEndian.PutUint64(block[8:], right<<8|round)
			k.block.Encrypt(block, block)
			left, right = right, (left+binary.LittleEndian.Uint64(block)%side)%side
		}
		if x = left*side + right; x < n {
			return x
		}
	}
}
