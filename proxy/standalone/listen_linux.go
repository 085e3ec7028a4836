package standalone

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"bulkhead/proxy"
)

// noID is the uid and gid of a caller who has none on this host. Zero would be taken for root.
const noID = math.MaxUint32

// open returns the listeners of one address. It takes systemd's out of inherited.
func open(a address, s Settings, inherited map[string][]net.Listener) (listeners []net.Listener, err error) {
	var listener net.Listener
	switch a.network {
	case "unix":
		listener, err = ListenUnix(a.where, s.Mode, s.Group)
	case "tcp":
		network := "tcp"
		if strings.HasPrefix(a.where, "0.0.0.0:") { // Go would open IPv6 as well.
			network = "tcp4"
		}
		listener, err = net.Listen(network, a.where)
	default:
		for name, named := range inherited {
			if a.where == "" || a.where == name {
				listeners = append(listeners, slices.DeleteFunc(named, func(l net.Listener) bool { return l == nil })...)
				delete(inherited, name)
			}
		}
		if len(listeners) == 0 {
			err = errors.New("systemd passed no such socket; check FileDescriptorName= in the socket unit")
		}
		return listeners, err
	}
	if err != nil {
		return nil, err
	}
	return []net.Listener{listener}, nil
}

// ListenUnix replaces a socket that nothing listens on. The new one is never open to more than mode allows.
func ListenUnix(path string, mode fs.FileMode, group string) (_ *net.UnixListener, err error) {
	gid := -1
	if group != "" {
		if gid, err = groupID(group); err != nil {
			return nil, err
		}
	}
	if mode == 0 {
		if mode = 0o600; group != "" {
			mode = 0o660
		}
	}
	if info, err := os.Lstat(path); err == nil && info.Mode()&fs.ModeSocket != 0 {
		if conn, err := net.Dial("unix", path); err == nil {
			conn.Close()
		} else if errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(path) // If it stays, listening fails and says so.
		}
	}
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		return errors.Join(raw.Control(func(fd uintptr) { err = syscall.Fchmod(int(fd), 0o600) }), err)
	}}
	listener, err := config.Listen(context.Background(), "unix", path)
	if err != nil {
		return nil, err
	}
	if err = os.Lchown(path, -1, gid); err == nil {
		err = os.Chmod(path, mode)
	}
	if err != nil {
		listener.Close()
		return nil, err
	}
	return listener.(*net.UnixListener), nil
}

func groupID(name string) (int, error) {
	if gid, err := strconv.Atoi(name); err == nil {
		return gid, nil
	}
	group, err := user.LookupGroup(name)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(group.Gid)
}

// secure puts TLS on a TCP listener, or checks that it may go without.
func secure(listener net.Listener, s Settings) (net.Listener, error) {
	addr, isTCP := listener.Addr().(*net.TCPAddr)
	if !isTCP {
		return listener, nil
	}
	config, err := s.tlsConfig()
	switch {
	case err != nil:
		return nil, err
	case config != nil:
		return tls.NewListener(listener, config), nil
	case !addr.IP.IsLoopback() && !s.InsecureTCP:
		return nil, errors.New("anyone on the network could use plain TCP; add --tls-cert, --tls-key and --tls-client-ca, or else --insecure-tcp")
	}
	return listener, nil
}

// identify names a caller's tenant after its uid or certificate, unless the listener has a tenant of its own.
func (o *Options) identify(conn net.Conn, s Settings) (caller proxy.Caller, err error) {
	caller = proxy.Caller{UID: noID, GID: noID, Via: "tcp", Tenant: "anonymous"}
	switch conn := conn.(type) {
	case *net.UnixConn:
		caller, err = o.Peer(conn)
		caller.Via, caller.Tenant = "socket", fmt.Sprint("uid-", caller.UID)
	case *tls.Conn:
		if err := conn.Handshake(); err != nil {
			return caller, fmt.Errorf("TLS handshake: %w", err)
		}
		caller.Via, caller.Tenant = "tls", conn.ConnectionState().PeerCertificates[0].Subject.CommonName
		caller.CommonName = caller.Tenant
	}
	if s.Tenant != "" || !s.hasTenancy() && caller.Via != "tls" {
		caller.Tenant = s.Tenant
	}
	return caller, err
}
