//go:build !linux

package buildkit

import (
	"context"
	"errors"
	"net"
)

func startCompiler(context.Context, job) (net.Conn, func() error, error) {
	return nil, nil, errors.New("the proxy compiles Dockerfiles only on Linux")
}
