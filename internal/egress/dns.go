package egress

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

const (
	answerTTL = 10 // seconds
	maxQuery  = 1500
	// queriesPerSecond bounds the daemon's time that a fork can take up with lookups.
	queriesPerSecond = 2000
)

// serveDNS answers one query at a time, and asks no other server.
func (g *Gateway) serveDNS(socket net.PacketConn) {
	query := make([]byte, maxQuery)
	for {
		n, client, err := socket.ReadFrom(query)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if reply, err := g.answer(query[:n]); err == nil {
			_, _ = socket.WriteTo(reply, client) // UDP may lose it.
		}
	}
}

func (g *Gateway) serveDNSStream(client *net.TCPConn) {
	for client.SetDeadline(time.Now().Add(greetingLimit)) == nil {
		var length uint16
		if binary.Read(client, binary.BigEndian, &length) != nil || length > maxQuery {
			return
		}
		query := make([]byte, length)
		if _, err := io.ReadFull(client, query); err != nil {
			return
		}
		reply, err := g.answer(query)
		if err != nil {
			return
		}
		_, _ = client.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...)) // The next read fails too.
	}
}

func (g *Gateway) answer(query []byte) ([]byte, error) {
	if err := g.queries.Wait(g.ctx); err != nil {
		return nil, err
	}
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response {
		return nil, errors.New("not a query")
	}
	reply := dnsmessage.Message{Header: dnsmessage.Header{
		ID: header.ID, OpCode: header.OpCode, Response: true, RecursionDesired: header.RecursionDesired, RecursionAvailable: true,
	}}
	question, err := parser.Question()
	if err != nil || header.OpCode != 0 {
		reply.RCode = dnsmessage.RCodeFormatError
		return reply.Pack()
	}
	reply.Questions = []dnsmessage.Question{question}
	host := canonical(question.Name.String())
	if decision := g.judgeName(host); !decision.Allowed {
		reply.RCode = dnsmessage.RCodeNameError
		if question.Type != dnsmessage.TypeAAAA { // It comes with an A, as one lookup.
			g.count(Rule{Host: host}, decision)
		}
	} else if question.Type == dnsmessage.TypeA {
		reply.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: answerTTL},
			Body:   &dnsmessage.AResource{A: g.names.addressOf(host).As4()},
		}}
	}
	return reply.Pack()
}
