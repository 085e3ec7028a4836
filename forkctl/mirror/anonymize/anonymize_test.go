package anonymize

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var testKey = NewKey([]byte("a key"))

func replaced(t *testing.T, key *Key, rule Rule, c Column, value string) string {
	t.Helper()
	replace, err := key.replacer(rule, &c)
	require.NoError(t, err)
	out, err := replace([]byte("before:"), []byte(value))
	require.NoError(t, err)
	return string(out[len("before:"):])
}

func TestReplacementsFitTheirColumns(t *testing.T) {
	for _, c := range []struct {
		kind        Kind
		column      Column
		value, want string
	}{
		{Email, Column{Class: Text}, "ann@corp.example", `[a-z]+\.[a-z2-7]{13}@example\.com`},
		{Email, Column{Class: Text, Length: 20}, "ann@corp.example", `[a-z2-7]{13}@x\.test`},
		{Email, Column{Class: Text, Length: 8}, "an@co.de", `[a-z]{2}@[a-z]{2}\.[a-z]{2}`},
		{"name", Column{Class: Text}, "Zoë 李", `[A-Z][\w']+ [A-Z][\w']+`},
		{"name", Column{Class: Text, Length: 3}, "Zoë", `[A-Z]..`},
		{"address", Column{Class: Text}, "1 Main St", `\d+ \S+ \w+`},
		{Phone, Column{Class: Text}, "+44 (20) 7946-0958", `\+\d\d \(\d\d\) \d{4}-\d{4}`},
		{Phone, Column{Class: Text, Length: 6}, "０３１２３４", `[a-z2-7]{6}`},
		{Phone, Column{Class: Integer}, "4420794609", `\d{10}`},
		{Postcode, Column{Class: Text}, "SW1A 1AA", `[A-Z]{2}\d[A-Z] \d[A-Z]{2}`},
		{Hash, Column{Class: UUID}, "0d9c1c3e-5a53-4a0e-9d52-0d1f6c0a8e11", `[0-9a-f-]{14}4[0-9a-f-]{21}`},
		{Hash, Column{Class: Integer}, "-31000", `-[123]\d{4}`},
		{Hash, Column{Class: Bytes}, `\xdeadbeef`, `[a-z2-7]{16}`},
		{Date, Column{Class: Timestamp}, "1984-02-29 10:00:00+00", `1984-\d\d-\d\d 10:00:00\+00`},
		{Date, Column{Class: Text}, "1984-02-29, in leeds", `[a-z2-7]{16}`},
		{IP, Column{Class: Address}, "203.0.113.9", `[\d.]+`},
		{IP, Column{Class: Address}, "fe80::1/64", `2001:db8:[0-9a-f:]+`},
		{Redact, Column{Class: Text, Length: 4}, "abc", `\[red`},
		{Redact, Column{Class: Text, Unique: true}, "abc", `[a-z2-7]{16}`},
		{Redact, Column{Class: JSON}, `{"ann@corp.example": 1}`, `\{\}`},
		{Clear, Column{Class: Enum, FirstLabel: "new"}, "paid", `new`},
		{Redact, Column{Class: Text, Array: true}, `[0:2]={"a \"b,}",NULL,"NULL"}`, `\[0:2\]=\{"\[redacted\]",NULL,"\[redacted\]"\}`},
	} {
		got := replaced(t, testKey, Rule{Kind: c.kind}, c.column, c.value)
		assert.Regexp(t, "^"+c.want+"$", got, "%s of %q", c.kind, c.value)
		assert.NotEqual(t, c.value, got)
	}
}

func TestReplacementsDependOnTheKeyAlone(t *testing.T) {
	for _, kind := range []Kind{Email, Hash, Phone, "address"} {
		of := func(key *Key, c Column, value string) string { return replaced(t, key, Rule{Kind: kind}, c, value) }
		first := of(testKey, Column{Class: Text}, "ab 1234567")
		assert.Equal(t, first, of(NewKey([]byte("a key")), Column{Class: Text, Length: 255}, "ab 1234567"))
		shouted := of(testKey, Column{Class: Text}, "AB 1234567")
		assert.Equal(t, strings.ToLower(first), strings.ToLower(shouted))
		assert.Equal(t, kind == "address", first == shouted)
		assert.NotEqual(t, first, of(NewKey([]byte("another")), Column{Class: Text}, "ab 1234567"))
	}
}

func TestUniqueValuesStayUnique(t *testing.T) {
	for _, c := range []struct {
		kind   Kind
		column Column
		format string
	}{
		{Hash, Column{Class: Integer}, "%d"}, {Hash, Column{Class: Text, Length: 5}, "%05d"}, {Phone, Column{Class: Text}, "%05d"},
		{Email, Column{Class: Text}, "%d@a.b"}, {"first_name", Column{Class: Text}, "n%d"}, {"city", Column{Class: Text, Length: 6}, "n%d"},
	} {
		c.column.Unique = true
		replace, err := testKey.replacer(Rule{Kind: c.kind}, &c.column)
		require.NoError(t, err)
		seen := map[string]bool{}
		for i := range 20_000 {
			out, _ := replace(nil, fmt.Appendf(nil, c.format, i))
			seen[string(out)] = true
		}
		assert.Len(t, seen, 20_000, "%s", c.kind)
	}
}

func TestIntegersFitTheirTypes(t *testing.T) {
	for _, limit := range []uint64{math.MaxInt8, math.MaxUint8, math.MaxInt16, math.MaxInt32, math.MaxUint32, math.MaxInt64, math.MaxUint64} {
		for n := limit - 20; n != limit+1; n++ {
			got := testKey.integer(n)
			assert.LessOrEqual(t, got, limit)
			assert.Len(t, strconv.FormatUint(got, 10), len(strconv.FormatUint(n, 10)))
		}
	}
}

func TestJSONKeepsOnlyWhatARuleCovers(t *testing.T) {
	email := replaced(t, testKey, Rule{Kind: Email}, Column{Class: Text}, "é@b.c")
	for _, c := range []struct {
		paths       map[string]Kind
		value, want string
	}{
		{map[string]Kind{"a.mail": Email, "n": Keep}, `{"x": "new", "a": {"mail": "\u00e9@b.c", "y": 1}, "n": [1, {"z": 2}]}`, `{"a":{"mail":"` + email + `"},"n":[1, {"z": 2}]}`},
		{map[string]Kind{"$.cards[*].pan": Redact}, `{"cards": [{"pan": 4111}, {"pan": "4111"}, {"pan": null}, "4111"]}`, `{"cards":[{"pan":0},{"pan":"[redacted]"},{"pan":null},null]}`},
		{map[string]Kind{"$": Keep, "*.ssn": Clear}, `{"ann": {"ssn": {"a": 1}, "ok": true}}`, `{"ann":{"ssn":null,"ok":true}}`},
		{map[string]Kind{"to": Email}, `{"to": ["é@b.c", {"é@b.c": 1}]}`, `{"to":["` + email + `",{}]}`},
	} {
		assert.Equal(t, c.want, replaced(t, testKey, Rule{Paths: c.paths}, Column{Class: JSON}, c.value))
	}
	for _, bad := range []string{`{"a": "Ann`, `Ann`, `[1,`, `{"a"}`} {
		_, err := testKey.inJSON(map[string]Kind{"a": Keep}, 0)(nil, []byte(bad))
		assert.ErrorIs(t, err, errNotJSON)
	}
}

func shopTables() []*Table {
	customers := &Table{Names: []string{"public.customers"}, Columns: []*Column{
		{Name: "id", Class: Integer, Primary: true, Unique: true}, {Name: "eMail", Class: Text, Unique: true, Samples: []string{"ann@corp.example"}},
		{Name: "created_at", Class: Timestamp}, {Name: "born_at", Class: Timestamp}, {Name: "score", Class: Integer},
		{Name: "profile", Class: JSON, Samples: []string{`{"tel": "+1 555 0100", "ann@corp.example": 1}`}},
	}}
	orders := &Table{Names: []string{"public.orders"}, Columns: []*Column{{Name: "buyer", Class: Text, Length: 20}, {Name: "place", Type: "point", Class: Other}}}
	Join(orders.Columns[0], customers.Columns[1])
	return []*Table{customers, orders}
}

func bind(t *testing.T, text string) ([]*Table, Binding) {
	t.Helper()
	rules, err := Parse([]byte(text))
	require.NoError(t, err)
	tables := shopTables()
	return tables, Bind(tables, rules.Services["db"].Tables, testKey)
}

func TestBindNamesWhatHasNoRule(t *testing.T) {
	tables, b := bind(t, "\ufeffdb:\r\n  public.customers: {eMail: email, score: , gone: keep}\r\n  public.orders: keep\r\n  public.old: skip\r\n")
	assert.Equal(t, Binding{
		Unruled: []string{"public.customers.born_at", "public.customers.score", "public.customers.profile"},
		Unused:  []string{"public.customers.gone", "public.old"}, Implied: []string{"public.orders.place"},
	}, b)
	// The foreign key hands on the rule, and the shorter column's length.
	parent, _ := tables[0].Columns[1].Replace(nil, []byte("a@b.c"))
	child, _ := tables[1].Columns[0].Replace(nil, []byte("a@b.c"))
	assert.Equal(t, parent, child)
	assert.Len(t, child, 20)

	_, b = bind(t, "db: {public.customers: {eMail: email, score: name}, public.orders: {buyer: keep, place: redact}}")
	assert.Len(t, b.Invalid, 4)
	assert.Contains(t, b.Invalid[0], "joined by a foreign key")
}

func TestANameCanMakeAHarmlessTypeNeedARule(t *testing.T) {
	for name, class := range map[string]Class{"api_key": UUID, "national_id": UUID, "city": Enum, "born_at": Timestamp} {
		assert.True(t, (&Column{Name: name, Class: class}).needsRule(), name)
	}
	for name, class := range map[string]Class{"id": UUID, "address_id": UUID, "status": Enum, "email_verified": Boolean} {
		assert.False(t, (&Column{Name: name, Class: class}).needsRule(), name)
	}
}

func TestParseNamesTheLine(t *testing.T) {
	for _, text := range []string{"db:\n  t: {c: emial}", "db:\n  t: hash", "volumes:\n  v: [skip]", "db: skip\ndb: keep"} {
		_, err := Parse([]byte(text))
		assert.ErrorContains(t, err, "line 2")
	}
}

func TestADraftIsCompleteAndShowsNoOriginal(t *testing.T) {
	draft := Draft(shopTables(), testKey)
	assert.Regexp(t, `eMail: email +# : "\w+@x.test"`, draft)
	assert.Contains(t, draft, "profile: {tel: phone}")
	assert.NotRegexp(t, "corp.example|555 0100", draft)
	_, b := bind(t, "db:\n"+draft)
	assert.Equal(t, Binding{}, b)
}
