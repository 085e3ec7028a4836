package egress

import (
	"fmt"
	"os"
	"testing"
	"testing/fstest"
)

func TestMirrorsAreTheHostsOwn(t *testing.T) {
	root := t.TempDir()
	err := os.CopyFS(root, fstest.MapFS{
		"etc/apt/sources.list":             {Data: []byte("deb http://me:secret@apt.example.org/debian stable main\r\n# deb http://old.example.org/ stable\ndeb http://192.0.2.7/ stable main\n")},
		"etc/apt/sources.list.d/a.sources": {Data: []byte("URIs: https://apt.example.org/x https://extra.example.org:8443/y\n")},
		"usr/local/go/go.env":              {Data: []byte("GOPROXY=https://go.example.org,direct\n")},
	})
	if got := fmt.Sprint(Mirrors(root)); err != nil || got != "[apt.example.org extra.example.org:8443 go.example.org]" {
		t.Errorf("got %s (%v)", got, err)
	}
}
