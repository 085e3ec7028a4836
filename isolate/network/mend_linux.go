package network

import (
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/google/nftables"
)

const mendInterval = time.Second

// keepRules puts the link's rules back when someone flushes the host's, as a reload of
// nftables.service does. It goes on until stop is called.
func (u *Uplink) keepRules() (stop func()) {
	guarded := slices.DeleteFunc([]family{ipv4, ipv6}, func(f family) bool { return !hasTable(f.table) })
	mend := func() {
		if hasTable(u.link.name()) {
			return
		}
		if err := u.mend(guarded); err != nil {
			slog.Error("restore the firewall rules", "link", u.link.name(), "error", err)
		} else {
			slog.Warn("restored firewall rules that were flushed", "link", u.link.name())
		}
	}
	mend() // Before Publish hides that they went while no daemon ran.

	done := make(chan struct{})
	var keeper sync.WaitGroup
	keeper.Go(func() {
		ticks := time.NewTicker(mendInterval)
		defer ticks.Stop()
		for {
			select {
			case <-ticks.C:
				mend()
				if err := u.followListeners(); err != nil {
					slog.Debug("follow the cell's listeners", "link", u.link.name(), "error", err)
				}
			case <-done:
				return
			}
		}
	})
	return sync.OnceFunc(func() { close(done); keeper.Wait() })
}

// mend restores all that the link needs. guarded are the families for which the host is not a router.
func (u *Uplink) mend(guarded []family) error {
	u.loading.Lock()
	defer u.loading.Unlock()
	err := u.link.loadHostRules(u.loaded)
	forwardingLock.Lock() // Every grand mends these, and only one can create them.
	for _, f := range guarded {
		err = errors.Join(err, loadTable(f.table, notARouter, f))
	}
	forwardingLock.Unlock()
	if u.link.routes6() {
		err = errors.Join(err, ipv6.startForwarding())
	}
	return errors.Join(err, ipv4.startForwarding())
}

// hasTable asks over netlink, since starting nft each second would cost too much.
func hasTable(name string) bool {
	_, err := new(nftables.Conn).ListTableOfFamily(name, nftables.TableFamilyINet)
	return err == nil
}
