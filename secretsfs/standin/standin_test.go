package standin

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestShapes(t *testing.T) {
	for credential, shape := range map[string]string{
		strings.Repeat("9f", 32):                              `^[0-9a-f]{64}$`,
		"0b1c2d3e-ca4a-4a7e-9c1d-5e6f7a8b9c0d":                `^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-9[0-9a-f]{3}-[0-9a-f]{12}$`,
		"sk_live_" + "made0up1Key2For3Tests":                  `^sk_live_[0-9A-Za-z]{21}$`,
		"AKIA" + "MADEUP234567KEYS":                           `^AKIA[A-Z2-7]{16}$`,
		"[client]\r\nhost = db\r\nword = 's3cret'\r\n# horse": `^\[client\]\r\nhost = db\r\nword = '\w{6}'\r\n# \w{5}$`,
		"s3cret==\nhorse=":                                    `^\w{6}==\n\w{5}=$`,
		"Xk9%b3LmQ2vT7wZp":                                    `^\w{3}%\w{12}$`,
		"neo4j/s3cret0123":                                    `^neo4j/\w{10}$`,
		"%" + strings.Repeat("25", 20000):                     `^%\w+$`,
		"483920":                                              `^[1-9]\d{5}$`,
		"pä$$w0rd!\n":                                         `^[a-z]\pL\$\$[a-z0-9]{4}!\n$`,
		"correct-horse-battery-staple":                        `^[a-z]{7}-[a-z]{5}-[a-z]{7}-[a-z]{6}$`,
		"!!!???":                                              `^[a-z]{6}$`,
		"postgres://crm:s3cret@db:5432/crm?sslmode=disable":   `^postgres://crm:\w{6}@db:5432/crm\?sslmode=disable$`,
		"redis://:s3cret@cache/0":                             `^redis://:\w{6}@cache/0$`,
		"crm:s3cret@tcp(db:3306)/crm":                         `^crm:\w{6}@tcp\(db:3306\)/crm$`,
		"jdbc:postgresql://db/crm?user=crm&password=s3cret":   `^jdbc:postgresql://db/crm\?user=crm&password=\w{6}$`,
		"Host=db;Username=crm;Password=s3cret":                `^Host=db;Username=crm;Password=\w{6}$`,
		"https://s3cret@errors.example.com/42":                `^https://\w{6}@errors.example.com/42$`,
		"https://hooks.example.com/s3cret/horse?id=s3cret":    `^https://hooks.example.com/\w{6}/\w{5}\?id=\w{6}$`,
		"https://u:pw@example.com/s3cret0123456789abc":        `^https://u:\w\w@example.com/\w{19}$`,
		`{"user": "crm", "in": ["s3cret"], "on": true, "key": "correct\nhorse"}`: `^\{"user": "crm", "in": \["\w{6}"\], "on": true, "key": "\w{7}\\n\w{5}"\}$`,
	} {
		standIn := Mapping{}.For(credential)
		require.Regexp(t, shape, standIn)
		require.Len(t, standIn, len(credential))
		require.NotEqual(t, credential, standIn)
		require.NotRegexp(t, "s3cret|correct|horse", standIn)
	}
}

func TestBase64KeysDecode(t *testing.T) {
	for range 200 {
		key := make([]byte, 32)
		rand.Read(key)
		for prefix, encoding := range map[string]*base64.Encoding{"base64:": base64.StdEncoding, "": base64.URLEncoding} {
			encoded, kept := strings.CutPrefix(Mapping{}.For(prefix+encoding.EncodeToString(key)), prefix)
			decoded, err := encoding.Strict().DecodeString(encoded)
			require.True(t, kept)
			require.NoError(t, err)
			require.Len(t, decoded, 32)
			require.NotEqual(t, key, decoded)
		}
	}
}

func TestABase64KeyIsNoAddress(t *testing.T) {
	standIn := Mapping{}.For("base64://8CAwQFBgcICQoLDA0ODxAREhMUFRYXGBka////Hh8=")
	require.NotContains(t, standIn, "8CAwQFBgcI")
	key, err := base64.StdEncoding.Strict().DecodeString(strings.TrimPrefix(standIn, "base64:"))
	require.NoError(t, err)
	require.Len(t, key, 32)
}

func TestOneStandInEverywhere(t *testing.T) {
	const password, address, login = "p@ss/w0rd", "postgres://crm:p%40ss%2Fw0rd@db/crm", "admin:0123456789abc"
	m := Mapping{}
	m.Add([]string{address, login, password + "\n", "0123456789abc"})
	parsed, err := url.Parse(m[address])
	require.NoError(t, err)
	inURL, _ := parsed.User.Password()
	require.Equal(t, m[password], inURL)
	require.NotEqual(t, password, inURL)
	require.True(t, strings.HasSuffix(m[login], ":"+m["0123456789abc"]))
	require.NotEqual(t, m[password], Mapping{}.For(password))

	kept := Mapping{}
	kept.Keep("s3cret\n")
	require.Equal(t, "redis://:s3cret@cache", kept.For("redis://:s3cret@cache"))
}

func TestTokensAreSignedAnew(t *testing.T) {
	const claims = "eyJhbGciOiJIUzI1NiJ9.eyJyb2xlIjoiYW5vbiJ9"
	sign := func(key string) string {
		mac := hmac.New(sha256.New, []byte(key))
		mac.Write([]byte(claims))
		return claims + "." + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
	}
	key := strings.Repeat("a-signing-key-0", 10) // It is longer than the token.
	m := Mapping{}
	m.Add([]string{sign(key), sign("unknown"), key})
	require.Equal(t, sign(m[key]), m[sign(key)])
	require.NotEqual(t, sign(key), m[sign(key)])
	require.NotEqual(t, sign("unknown"), m[sign("unknown")])
	require.True(t, strings.HasPrefix(m[sign("unknown")], claims+"."))
}

func TestPrivateKeysParse(t *testing.T) {
	key, err := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	require.NoError(t, err)
	der, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	value := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})

	standIn, ok := NewPEM(value)
	require.True(t, ok)
	block, _ := pem.Decode(standIn)
	fresh, err := x509.ParsePKCS8PrivateKey(block.Bytes)
	require.NoError(t, err)
	require.Equal(t, key.Curve, fresh.(*ecdsa.PrivateKey).Curve)
	require.False(t, key.Equal(fresh))

	_, ok = NewPEM(append(value, "and a password"...))
	require.False(t, ok)
}

func FuzzStandIn(f *testing.F) {
	for _, seed := range []string{"a", " x ", "%41%", "%20a", "a://b:c@d/e?key=f", `{"a":"\u00e4"}`, "\xff\x00", "host=pwd=", "ü"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, credential string) {
		standIn := Mapping{}.For(credential)
		require.Len(t, standIn, len(credential))
		if len(strings.TrimSpace(credential)) >= 8 && !strings.Contains(credential, "%") {
			require.NotEqual(t, credential, standIn)
		}
	})
}
