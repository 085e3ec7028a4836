package network

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestResolverForCells(t *testing.T) {
	for _, c := range []struct{ hosts, cells, local string }{
		{"nameserver 192.0.2.1\n# nameserver 127.0.0.1\n", "nameserver 192.0.2.1\n# nameserver 127.0.0.1\n", "invalid IP"},
		{"search a\nnameserver\t127.0.1.1 # dnsmasq\nnameserver 192.0.2.1", "search a\nnameserver 169.254.127.1\nnameserver 192.0.2.1", "127.0.1.1"},
		{"nameserver ::1\r\nnameserver 127.0.0.1\r\n", "nameserver 169.254.127.1\n", "127.0.0.1"},
	} {
		text, local := resolverForCells(c.hosts)
		assert.Equal(t, c.cells, text)
		assert.Equal(t, c.local, local.String())
	}
}
