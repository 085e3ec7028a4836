//go:build !linux

package buildkit

import (
	"errors"
	"net"
)

type compiler struct{}

func startCompiler() (*compiler, error) { return nil, errors.ErrUnsupported }

func (*compiler) give(job) (net.Conn, error) { return nil, errors.ErrUnsupported }
func (*compiler) isReady() bool              { return false }
func (*compiler) end() error                 { return nil }
