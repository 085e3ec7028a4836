// Package sshentry is an SSH server for one connection, which runs in a sandbox as its user.
// It asks for no login: the daemon has judged the call whose streams carry the connection.
package sshentry

import (
	"crypto/ed25519"
	"io"
	"net"
	"strconv"

	"golang.org/x/crypto/ssh"
)

// streams are a connection with no addresses and no deadlines, which package ssh does without.
type streams struct {
	net.Conn
	in  io.Reader
	out io.Writer
}

func (s streams) Read(p []byte) (int, error)  { return s.in.Read(p) }
func (s streams) Write(p []byte) (int, error) { return s.out.Write(p) }
func (streams) Close() error                  { return nil }
func (streams) LocalAddr() net.Addr           { return &net.UnixAddr{} }
func (streams) RemoteAddr() net.Addr          { return &net.UnixAddr{} }

// Serve offers shells, commands, SFTP and connections to ports, until the client leaves.
func Serve(in io.Reader, out io.Writer) error {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	signer, err := ssh.NewSignerFromKey(key)
	if err != nil {
		return err
	}
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(signer)
	_, channels, requests, err := ssh.NewServerConn(streams{in: in, out: out}, config)
	if err != nil {
		return err
	}
	go ssh.DiscardRequests(requests)
	for channel := range channels {
		switch channel.ChannelType() {
		case "session":
			go serveSession(channel)
		case "direct-tcpip":
			go forward(channel)
		default:
			_ = channel.Reject(ssh.UnknownChannelType, "only sessions and local forwarding are offered") // The client may have left.
		}
	}
	return nil
}

// forward serves `ssh -L` and `ssh -D`, by which editors reach their servers.
func forward(offer ssh.NewChannel) {
	var to struct {
		Host string
		Port uint32
		Rest []byte `ssh:"rest"`
	}
	var conn net.Conn
	err := ssh.Unmarshal(offer.ExtraData(), &to)
	if err == nil {
		conn, err = net.Dial("tcp", net.JoinHostPort(to.Host, strconv.Itoa(int(to.Port))))
	}
	if err != nil {
		_ = offer.Reject(ssh.ConnectionFailed, err.Error())
		return
	}
	defer conn.Close()
	channel, requests, err := offer.Accept()
	if err != nil {
		return
	}
	defer channel.Close()
	go ssh.DiscardRequests(requests)
	// However a direction ends, the other side learns of it.
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		_, _ = io.Copy(conn, channel)
		_ = conn.(*net.TCPConn).CloseWrite()
	}()
	if _, err := io.Copy(channel, conn); err == nil && channel.CloseWrite() == nil {
		<-sent
	}
}
