package caller

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// ErrGone means that a socket has been closed, after which the kernel no longer says whose it was.
var ErrGone = errors.New("the client's socket is closed, or is not in this network namespace")

// Socket is the client's end of a connection over loopback.
type Socket struct {
	UID   uint32
	inode uint32
}

// diagRequest is struct inet_diag_req_v2, for one IPv4 socket; see sock_diag(7).
type diagRequest struct {
	protocol            uint8
	source, destination netip.AddrPort
}

const (
	diagRequestSize = 56
	// The offsets in struct inet_diag_msg.
	diagState, diagUID, diagInode, diagReplySize = 1, 64, 68, 72
)

func (diagRequest) Len() int { return diagRequestSize }

func (r diagRequest) Serialize() []byte {
	b := make([]byte, diagRequestSize)
	b[0], b[1] = unix.AF_INET, r.protocol
	nl.NativeEndian().PutUint32(b[4:], ^uint32(0)) // In any state.
	b[8], b[9], b[10], b[11] = byte(r.source.Port()>>8), byte(r.source.Port()), byte(r.destination.Port()>>8), byte(r.destination.Port())
	copy(b[12:], r.source.Addr().Unmap().AsSlice())
	copy(b[28:], r.destination.Addr().Unmap().AsSlice())
	nl.NativeEndian().PutUint64(b[48:], ^uint64(0)) // With any cookie.
	return b
}

// SocketAt asks the kernel which socket talks from client to server, over "tcp" or "udp".
func SocketAt(protocol string, client, server netip.AddrPort) (Socket, error) {
	query := diagRequest{unix.IPPROTO_TCP, client, server}
	if protocol == "udp" { // There the kernel finds the socket that a packet would be delivered to.
		query = diagRequest{unix.IPPROTO_UDP, server, client}
	}
	request := nl.NewNetlinkRequest(nl.SOCK_DIAG_BY_FAMILY, 0)
	request.AddData(query)
	replies, err := request.Execute(unix.NETLINK_INET_DIAG, nl.SOCK_DIAG_BY_FAMILY)
	if errors.Is(err, unix.ENOENT) {
		return Socket{}, ErrGone
	}
	if err != nil || len(replies) != 1 || len(replies[0]) < diagReplySize {
		return Socket{}, errors.Join(fmt.Errorf("ask the kernel (%s_diag) who is connecting", protocol), err)
	}
	reply := replies[0]
	socket := Socket{UID: nl.NativeEndian().Uint32(reply[diagUID:]), inode: nl.NativeEndian().Uint32(reply[diagInode:])}
	// A closed socket lingers with no inode and as root's. Where there is none at all, the kernel offers a listener on its port.
	if socket.inode == 0 || reply[diagState] == unix.BPF_TCP_LISTEN {
		return Socket{}, ErrGone
	}
	return socket, nil
}

// Identify returns the identity of a process of the socket's user that has it open.
func (s Socket) Identify(signs Signs) (Identity, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return Identity{}, err
	}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if info, err := entry.Info(); err != nil || info.Sys().(*syscall.Stat_t).Uid != s.UID {
			continue
		}
		if identity, ok := s.identifyHolder(pid, signs); ok {
			return identity, nil
		}
	}
	return Identity{}, ErrGone
}

// identifyHolder passes over a process that ends meanwhile.
func (s Socket) identifyHolder(pid int, signs Signs) (Identity, bool) {
	dir, err := openProcess(pid)
	if err != nil {
		return Identity{}, false
	}
	defer dir.Close()
	if !s.isOpenIn(dir) {
		return Identity{}, false
	}
	status, err := dir.ReadFile("status")
	uids, gids := numbersIn(status, "Uid"), numbersIn(status, "Gid")
	const effective = 1
	if err != nil || len(uids) <= effective || len(gids) <= effective || uids[effective] != s.UID {
		return Identity{}, false
	}
	chain, unreadable := ancestry(dir)
	identity := newIdentity(unix.Ucred{Pid: int32(pid), Uid: s.UID, Gid: gids[effective]}, numbersIn(status, "Groups"))
	return signs.judge(identity, chain, unreadable == nil), true
}

func (s Socket) isOpenIn(process *os.Root) bool {
	descriptors, err := process.Open("fd")
	if err != nil {
		return false
	}
	defer descriptors.Close()
	names, _ := descriptors.Readdirnames(0) // Those that were read will do.
	want, target := fmt.Sprintf("socket:[%d]", s.inode), make([]byte, 32)
	for _, name := range names {
		if n, err := unix.Readlinkat(int(descriptors.Fd()), name, target); err == nil && string(target[:n]) == want {
			return true
		}
	}
	return false
}

// numbersIn reads a line of /proc/PID/status. The kernel escapes line breaks in the command's name.
func numbersIn(status []byte, field string) (numbers []uint32) {
	_, rest, _ := strings.Cut(string(status), "\n"+field+":")
	line, _, _ := strings.Cut(rest, "\n")
	for word := range strings.FieldsSeq(line) {
		if number, err := strconv.ParseUint(word, 10, 32); err == nil {
			numbers = append(numbers, uint32(number))
		}
	}
	return numbers
}
