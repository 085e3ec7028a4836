package egress

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
)

// maxFrame bounds one WebSocket frame from a server that has been sent a credential.
const maxFrame = 16 << 20

// scrubUpgrade keeps a WebSocket's server from echoing a credential, in its handshake or within a frame.
func (s *secrets) scrubUpgrade(reply *http.Response) error {
	server, isDuplex := reply.Body.(io.ReadWriteCloser)
	if !isDuplex || reply.Header.Get("Sec-Websocket-Extensions") != "" {
		return errors.New("the server chose a WebSocket extension, in which the gateway cannot look for the credential")
	}
	s.hideIn(reply.Header)
	reply.Body = &scrubbedFrames{ReadWriteCloser: server, from: bufio.NewReader(server), secrets: s}
	return nil
}

// scrubbedFrames blanks secrets out of a server's frames, which RFC 6455 leaves unmasked.
type scrubbedFrames struct {
	io.ReadWriteCloser
	from    *bufio.Reader
	secrets *secrets
	frame   []byte
}

func (f *scrubbedFrames) Read(p []byte) (int, error) {
	if len(f.frame) == 0 {
		if err := f.next(); err != nil {
			return 0, err
		}
	}
	n := copy(p, f.frame)
	f.frame = f.frame[n:]
	return n, nil
}

func (f *scrubbedFrames) next() error {
	const length16, length64, masked = 126, 127, 0x80
	head, err := f.from.Peek(2)
	if err != nil {
		return err
	}
	headSize, length := 2, uint64(head[1])
	if extra := map[uint64]int{length16: 2, length64: 8}[length]; extra > 0 {
		if head, err = f.from.Peek(headSize + extra); err != nil {
			return err
		}
		headSize, length = headSize+extra, binary.BigEndian.Uint64(append(make([]byte, 8-extra), head[2:]...))
	}
	if head[1]&masked != 0 || length > maxFrame {
		return errors.New("the server sent a WebSocket frame that is masked or too large")
	}
	var frame bytes.Buffer // It grows with what arrives, not with what the head claims.
	if _, err := io.CopyN(&frame, f.from, int64(headSize)+int64(length)); err != nil {
		return err
	}
	f.frame = frame.Bytes()
	for _, secret := range f.secrets.texts {
		if payload := f.frame[headSize:]; bytes.Contains(payload, secret.text) {
			copy(payload, bytes.ReplaceAll(payload, secret.text, bytes.Repeat([]byte("*"), len(secret.text))))
		}
	}
	return nil
}
