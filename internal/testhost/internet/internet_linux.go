// Package internet gives a private host a stand-in for the internet: one more
// network namespace, on addresses that are reserved for documentation.
package internet

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"bulkhead/internal/testhost"
	"bulkhead/isolate/thread"
)

// Address is that of every name under example.com, but for two: host.example.com
// is the private host itself, and repo.example.com the first grand's cell.
const Address = "192.0.2.2"

// The counter takes in every packet from the host that is not neighbour discovery.
const connect = `
ip netns add internet
ip link add uplink type veth peer eth0 netns internet
ip address add 192.0.2.1/24 dev uplink
ip address add 2001:db8::1/64 dev uplink nodad
ip link set uplink up
ip -n internet -batch - <<END
address add 192.0.2.2/24 dev eth0
address add 2001:db8::2/64 dev eth0 nodad
link set eth0 up
link set lo up
END
ip netns exec internet nft -f - <<END
table inet watch {
	counter arrived {}
	chain incoming {
		type filter hook prerouting priority raw
		icmpv6 type 130-143 return
		iifname eth0 counter name arrived
	}
}
END
echo nameserver 192.0.2.2 >resolv.conf
target=$(realpath -m /etc/resolv.conf)
[[ $target != /run/* ]] || install -D /dev/null "$target" # This host has its own /run.
mount --bind resolv.conf /etc/resolv.conf
ip netns exec internet dnsmasq --conf-file=/dev/null --no-resolv --no-hosts --user=root --pid-file="$PWD/dns.pid" \
	--log-queries --log-facility="$PWD/dns.log" --local=/example.com/ --address=/example.com/192.0.2.2 \
	--address=/host.example.com/192.0.2.1 --address=/repo.example.com/198.19.0.18 \
	--srv-host=_mongodb._tcp.db.example.com,n1.db.example.com,27017 --txt-record=db.example.com,replicaSet=a
`

const disconnect = `
kill "$(cat dns.pid)"
umount /etc/resolv.conf
ip link del uplink
ip netns del internet
umount /run/netns
`

// Internet is the namespace that `ip netns` knows as "internet".
type Internet struct {
	dir       string
	namespace *os.File
	// Certificate is for *.example.com. Start writes it to cert.pem and key.pem, and it is its own CA.
	Certificate tls.Certificate
}

// Start connects the private host and makes dnsmasq its name server, which lists each query in dir/dns.log.
func Start(t testing.TB, dir string) *Internet {
	t.Helper()
	if !testhost.Inside() {
		t.Fatal("the stand-in internet is for a private host")
	}
	testhost.Tool(t, "dnsmasq")
	i := &Internet{dir: dir}
	i.run(t, connect)
	var err error
	i.namespace, err = os.Open("/run/netns/internet")
	if err = errors.Join(err, i.certify()); err != nil {
		t.Fatal(err)
	}
	return i
}

// Stop undoes Start.
func (i *Internet) Stop(t testing.TB) {
	t.Helper()
	i.namespace.Close()
	i.run(t, disconnect)
}

func (i *Internet) run(t testing.TB, script string) {
	t.Helper()
	cmd := exec.Command("bash", "-ec", script)
	cmd.Dir = i.dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("the stand-in internet: %v\n%s", err, out)
	}
}

// Listen opens a TCP port out there.
func (i *Internet) Listen(t testing.TB, port string) (listener net.Listener) {
	t.Helper()
	err := thread.InNetwork(i.namespace, func() (err error) {
		listener, err = net.Listen("tcp", net.JoinHostPort(Address, port))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

func (i *Internet) certify() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "stand-in"}, DNSNames: []string{"*.example.com"},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	certificate, certificateErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	i.Certificate = tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: key}
	return errors.Join(err, certificateErr,
		os.WriteFile(filepath.Join(i.dir, "cert.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o644),
		os.WriteFile(filepath.Join(i.dir, "key.pem"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o644),
	)
}
