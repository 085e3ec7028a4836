package backup

import (
	"net/url"
	"strconv"
	"strings"
	"testing"
)

func TestRedact(t *testing.T) {
	for location, want := range map[string]string{
		"rest:https://me:p@ss/word@host:8000/shop": "rest:https://me:***@host:8000/shop",
		"sftp://me@host:2222//srv":                 "sftp://me@host:2222//srv",
		"s3:http://host:9000/shop":                 "s3:http://host:9000/shop",
	} {
		if got := Redact(location); got != want {
			t.Errorf("Redact(%q) = %q, want %q", location, got, want)
		}
	}
}

// Whatever restic would take for the password is gone.
func FuzzRedact(f *testing.F) {
	f.Add("me", "p@ss")
	f.Add("me@example.com", "secret")
	f.Add("", ":")
	f.Fuzz(func(t *testing.T, user, password string) {
		location := "https://" + user + ":" + password + "@host/shop"
		parsed, err := url.Parse(location)
		if err != nil {
			return
		}
		if _, has := parsed.User.Password(); !has || parsed.Host != "host" {
			return
		}
		if got := Redact("rest:" + location); !strings.HasSuffix(got, ":***@host/shop") {
			t.Errorf("Redact(%q) = %q", location, got)
		}
	})
}

// Whatever is accepted keeps the last two days, and gives restic only counts that keep more.
func FuzzParseKeep(f *testing.F) {
	for _, seed := range []string{DefaultKeep, "all", "0d", "1d,", "1d\n", "--prune"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, keep string) {
		flags, err := ParseKeep(keep)
		if err != nil || keep == "all" {
			return
		}
		if len(flags) < 4 || flags[0] != "--keep-within" {
			t.Fatalf("%q gives %q", keep, flags)
		}
		for i := 2; i < len(flags); i += 2 {
			if count, _ := strconv.Atoi(flags[i+1]); !strings.HasPrefix(flags[i], "--keep-") || count < 1 {
				t.Errorf("%q gives %q", keep, flags)
			}
		}
	})
}

func FuzzManifest(f *testing.F) {
	f.Add(`{"version":1,"secrets":{"secrets":{"K":{"value":"canary"}}}}`)
	f.Add(`{"version":1,"files":3}`)
	f.Add(`{"version":2,"files":"canary"}`)
	f.Fuzz(func(t *testing.T, content string) {
		m, err := parseManifest([]byte(content))
		if err == nil && m.Version != manifestVersion || err != nil && strings.Contains(err.Error(), "canary") {
			t.Errorf("version %d, %v", m.Version, err)
		}
	})
}
