package anonymize

import (
	"bytes"
	"encoding/base32"
	"encoding/binary"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/brianvoe/gofakeit/v7/data"
	"github.com/google/uuid"
)

const (
	// A token has 80 bits, and a tag, which stands beside other text, has 65.
	tokenLength = 16
	tagLength   = 13
	// maxDomain is the most values that permute takes.
	maxDomain = 1 << 62
)

var lowerBase32 = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

// A form appends the replacement of a value that is not empty.
type form func(dst, value []byte) []byte

// A fake is a list of choices for each of its words.
type fake func() [][]string

// Only gofakeit's lists are used: its main package would add to the start of every command.
var fakes = map[Kind]fake{
	Email:        func() [][]string { return [][]string{data.Person["first"]} },
	"username":   func() [][]string { return [][]string{data.Person["first"]} },
	"name":       func() [][]string { return [][]string{data.Person["first"], data.Person["last"]} },
	"first_name": func() [][]string { return [][]string{data.Person["first"]} },
	"last_name":  func() [][]string { return [][]string{data.Person["last"]} },
	"city":       func() [][]string { return [][]string{data.Address["city"]} },
	"company":    func() [][]string { return [][]string{data.Person["last"], data.Company["suffix"]} },
	"address": func() [][]string {
		numbers := make([]string, 999)
		for i := range numbers {
			numbers[i] = strconv.Itoa(i + 1)
		}
		return [][]string{numbers, data.Person["last"], data.Address["street_name"]}
	},
}

func (k *Key) formOf(kind Kind, c *Column) form {
	hashed := func(dst, value []byte) []byte { return k.hash(dst, value, c) }
	switch {
	case kind == Hash || c.Class == Integer:
		return hashed
	case kind == Phone || kind == Postcode:
		return func(dst, value []byte) []byte { return k.scramble(dst, value, c.Length) }
	case kind == Date && c.Class != Text: // What has no day in it is a value such as infinity.
		return k.date(func(dst, value []byte) []byte { return append(dst, value...) })
	case kind == Date:
		return k.date(hashed)
	case kind == IP:
		return orIfTooLong(k.ip, hashed, c.Length)
	}
	lists := fakes[kind]()
	isLogin := kind == Email || kind == "username"
	made := func(dst, value []byte) []byte {
		start, from := len(dst), k.seedOf(value)
		for i, list := range lists {
			if i > 0 {
				dst = append(dst, ' ')
			}
			dst = appendASCII(dst, list[int(binary.LittleEndian.Uint32(from.sum[16+4*i:])>>1)%len(list)], isLogin)
		}
		switch {
		case kind == Email:
			return append(from.token(append(dst, '.'), tagLength), "@example.com"...)
		case isLogin:
			return from.token(append(dst, '_'), tagLength)
		case c.Unique:
			return from.token(append(dst, ' '), tagLength)
		}
		return cut(dst, start, c.Length)
	}
	if kind == Email {
		short := func(dst, value []byte) []byte {
			return append(k.seedOf(value).token(dst, tagLength), "@x.test"...)
		}
		hashed = orIfTooLong(short, hashed, c.Length)
	}
	return orIfTooLong(made, hashed, c.Length)
}

func orIfTooLong(first, second form, length int) form {
	return func(dst, value []byte) []byte {
		if longer := first(dst, value); length == 0 || len(longer)-len(dst) <= length {
			return longer
		}
		return second(dst, value)
	}
}

// appendASCII leaves out what a column's character set might lack, and for a login all but letters.
func appendASCII(dst []byte, word string, isLogin bool) []byte {
	for _, b := range []byte(word) {
		if lower := b | 0x20; isLogin && 'a' <= lower && lower <= 'z' {
			dst = append(dst, lower)
		} else if !isLogin && b < utf8.RuneSelf {
			dst = append(dst, b)
		}
	}
	return dst
}

// A seed is the digest of a value in lower case. So values that differ only in case get replacements that differ
// only in case, which suits a comparison that ignores case as well as a unique index that does not.
type seed struct {
	sum digest
	key *Key
	// cased is the value, if it has upper-case letters.
	cased []byte
}

func (k *Key) seedOf(value []byte) seed {
	if !bytes.ContainsFunc(value, unicode.IsUpper) || !utf8.Valid(value) {
		return seed{sum: k.digest(value)}
	}
	return seed{k.digest(bytes.ToLower(value)), k, value}
}

func (s seed) token(dst []byte, length int) []byte {
	start := len(dst)
	dst = cut(lowerBase32.AppendEncode(dst, s.sum[:10]), start, length)
	if s.cased != nil {
		bits := s.key.digest(s.cased)
		for i, letter := range dst[start:] {
			if letter >= 'a' && bits[i]&1 == 1 {
				dst[start+i] -= 'a' - 'A'
			}
		}
	}
	return dst
}

// hash goes by the value's shape, so that an id is replaced alike in a column of its own type and in text.
func (k *Key) hash(dst, value []byte, c *Column) []byte {
	digits, negative := bytes.CutPrefix(value, []byte("-"))
	isShort := c.Length > 0 && c.Length < tokenLength
	if len(digits) > 0 && len(digits) <= 20 && digits[0] <= '9' && (c.Class == Integer || digits[0] != '0' && !isShort) {
		if n, err := strconv.ParseUint(string(digits), 10, 64); err == nil {
			if negative {
				dst = append(dst, '-')
			}
			return strconv.AppendUint(dst, k.integer(n), 10)
		}
	}
	switch {
	case len(value) == 36 && uuid.Validate(string(value)) == nil:
		sum := k.digest(bytes.ToLower(value))
		sum[6], sum[8] = sum[6]&0x0f|0x40, sum[8]&0x3f|0x80 // Version 4.
		return append(dst, uuid.UUID(sum[:16]).String()...)
	case isShort:
		return k.scramble(dst, value, c.Length)
	}
	return k.seedOf(value).token(dst, tokenLength)
}

// integerBounds divide the numbers at each power of ten, and at the limit of each integer type, whose own negative stands alone.
var integerBounds = func() []uint64 {
	bounds := []uint64{0, 1, 1 << 8, 1 << 16, 1 << 24, 1 << 32, 3 << 61, 3 << 62, math.MaxUint64}
	for _, limit := range []uint64{1 << 7, 1 << 15, 1 << 23, 1 << 31, 1 << 63} {
		bounds = append(bounds, limit, limit+1)
	}
	for power, i := uint64(10), 0; i < 19; power, i = power*10, i+1 {
		bounds = append(bounds, power)
	}
	slices.Sort(bounds)
	return bounds
}()

// integer returns a number that fits each type and each count of digits that n does.
func (k *Key) integer(n uint64) uint64 {
	above := slices.IndexFunc(integerBounds, func(bound uint64) bool { return bound > n })
	if above < 0 {
		return n
	}
	low := integerBounds[above-1]
	return low + k.permute(n-low, integerBounds[above]-low)
}

// scramble gives each digit another digit and each letter another letter, one to one. Text that is not ASCII becomes a token.
func (k *Key) scramble(dst, value []byte, length int) []byte {
	if bytes.ContainsFunc(value, func(r rune) bool { return r >= utf8.RuneSelf || r < ' ' }) {
		return cut(k.seedOf(value).token(dst, tokenLength), len(dst), length)
	}
	dst = append(dst, value...)
	for rest := dst[len(dst)-len(value):]; len(rest) > 0; {
		number, domain, end := uint64(0), uint64(1), 0
		for ; end < len(rest) && domain < maxDomain/26; end++ {
			first, radix := alphabetOf(rest[end])
			number, domain = number*radix+uint64(rest[end]-first), domain*radix
		}
		number = k.permute(number, domain)
		for i := end - 1; i >= 0; i-- {
			first, radix := alphabetOf(rest[i])
			rest[i], number = first+byte(number%radix), number/radix
		}
		rest = rest[end:]
	}
	return dst
}

func alphabetOf(b byte) (first byte, radix uint64) {
	switch {
	case '0' <= b && b <= '9':
		return '0', 10
	case 'a' <= b && b <= 'z':
		return 'a', 26
	case 'A' <= b && b <= 'Z':
		return 'A', 26
	}
	return b, 1
}

// date moves a date to another day of its year, and keeps a time that follows it.
func (k *Key) date(otherwise form) form {
	return func(dst, value []byte) []byte {
		day, err := time.Parse(time.DateOnly, string(value[:min(len(value), len(time.DateOnly))]))
		if err != nil || len(bytes.Trim(value[len(time.DateOnly):], "0123456789 :.+-TZtzBC")) > 0 {
			return otherwise(dst, value)
		}
		days := uint64(time.Date(day.Year(), 12, 31, 0, 0, 0, 0, time.UTC).YearDay())
		moved := (k.permute(uint64(day.YearDay()-1), days) + k.permute(uint64(day.Year()), 10000)) % days
		dst = time.Date(day.Year(), 1, 1+int(moved), 0, 0, 0, 0, time.UTC).AppendFormat(dst, time.DateOnly)
		return append(dst, bytes.ToUpper(value[len(time.DateOnly):])...)
	}
}

func (k *Key) ip(dst, value []byte) []byte {
	if address, err := netip.ParseAddr(string(value)); err == nil && address.Is4() {
		moved := k.permute(uint64(binary.BigEndian.Uint32(address.AsSlice())), 1<<32)
		return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, uint32(moved)))).AppendTo(dst)
	}
	sum := k.digest(value)
	copy(sum[:], "\x20\x01\x0d\xb8") // The prefix for documentation.
	return netip.AddrFrom16([16]byte(sum[:16])).AppendTo(dst)
}
