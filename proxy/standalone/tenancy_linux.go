package standalone

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"bulkhead/internal/pathutil"
	"bulkhead/proxy"
	"bulkhead/proxy/hostpath"
	"bulkhead/proxy/tenant"
)

// grants checks the paths of --allow-bind. None may hold one of the sockets, which would let a tenant be somebody else.
func grants(binds, sockets []string) ([]proxy.Grant, error) {
	var grants []proxy.Grant
	for _, bind := range binds {
		path, readOnly := strings.CutSuffix(bind, ":ro")
		path, err := filepath.Abs(path)
		for _, socket := range sockets {
			if pathutil.Within(socket, path) || pathutil.Within(path, socket) {
				err = fmt.Errorf("it would expose %s", socket)
			}
		}
		if err == nil {
			err = hostpath.CheckGrant(path, readOnly)
		}
		if err != nil {
			return nil, fmt.Errorf("--allow-bind %s: %w", bind, err)
		}
		grants = append(grants, proxy.Grant{Path: path, ReadOnly: readOnly})
	}
	return grants, nil
}

// pinnedIn checks only sources that are granted: the policy refuses the others, and a tenant learns nothing of them.
func pinnedIn(grants []proxy.Grant) func(string) (string, error) {
	return func(source string) (string, error) {
		for _, grant := range grants {
			if pathutil.Within(source, grant.Path) {
				return source, hostpath.CheckPinned(source)
			}
		}
		return source, nil
	}
}

// withoutLinks resolves the folder of a socket that may not exist.
func withoutLinks(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if folder, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
		return filepath.Join(folder, filepath.Base(path))
	}
	return path
}

// ownSockets gives each tenant of a listener a separate socket for its containers. A container chooses its own uid, so
// on the listener itself it could pose as any tenant. Here the socket identifies the tenant.
type ownSockets struct {
	dir   string
	serve func(net.Listener, proxy.Caller)

	mu   sync.Mutex
	open map[string]bool
}

func (o *ownSockets) path(name string) (string, error) {
	if o.dir == "" {
		return "", errors.New("this listener has no socket for containers; the operator can give it ?socket-dir=PATH")
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	path := filepath.Join(o.dir, name+".sock")
	if o.open[name] {
		return path, nil
	}
	if err := os.Mkdir(o.dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	// The folder keeps the host's users out, so that the socket can be open to any user of a container.
	if info, err := os.Stat(o.dir); err != nil || info.Mode()&0o077 != 0 {
		return "", fmt.Errorf("%s must be a folder of mode 700", o.dir)
	}
	if err := hostpath.CheckPinned(path); err != nil {
		return "", err
	}
	listener, err := ListenUnix(path, 0o666, "")
	if err != nil {
		return "", err
	}
	listener.SetUnlinkOnClose(false) // For a missing bind source the daemon would make a folder.
	o.open[name] = true
	o.serve(listener, proxy.Caller{UID: noID, GID: noID, Tenant: name, Via: "container"})
	return path, nil
}

// reopen serves the sockets of an earlier run, which containers bind again when they start.
func (o *ownSockets) reopen(onlyTenant string) error {
	entries, _ := os.ReadDir(o.dir) // It is made on first use.
	for _, entry := range entries {
		name, ok := strings.CutSuffix(entry.Name(), ".sock")
		if ok && tenant.CheckName(name) == nil && (onlyTenant == "" || onlyTenant == name) {
			if _, err := o.path(name); err != nil {
				return fmt.Errorf("reopen the socket of %s's containers: %w", name, err)
			}
		}
	}
	return nil
}
