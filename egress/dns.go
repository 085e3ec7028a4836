package egress

import (
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sync/errgroup"
)

const (
	answerTTL   = 10 // seconds
	maxQuery    = 1500
	maxDatagram = 512
	// queriesPerSecond bounds the daemon's time that a fork can take up with lookups.
	queriesPerSecond = 2000
)

// serveDNS answers one query at a time, but for those that wait for the host's resolver.
func (g *Gateway) serveDNS(socket net.PacketConn) {
	var relayed errgroup.Group
	relayed.SetLimit(maxRelayed)
	defer relayed.Wait() //nolint:errcheck // None fails.
	query := make([]byte, maxQuery)
	for {
		n, client, err := socket.ReadFrom(query)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		reply, isPending, err := g.answer(query[:n])
		send := func() error {
			if isPending {
				reply.Answers, reply.RCode = lookUpRecords(g.ctx, reply.Questions[0])
			}
			_, _ = socket.WriteTo(packDatagram(reply), client) // UDP may lose it.
			return nil
		}
		if err == nil && isPending {
			relayed.TryGo(send) // Past the limit the query is dropped, and the client asks again.
		} else if err == nil {
			_ = send()
		}
	}
}

func (g *Gateway) serveDNSStream(client *net.TCPConn) {
	for client.SetDeadline(time.Now().Add(greetingTimeout)) == nil {
		var length uint16
		if binary.Read(client, binary.BigEndian, &length) != nil || length > maxQuery {
			return
		}
		query := make([]byte, length)
		if _, err := io.ReadFull(client, query); err != nil {
			return
		}
		message, isPending, err := g.answer(query)
		if err != nil {
			return
		}
		if isPending {
			message.Answers, message.RCode = lookUpRecords(g.ctx, message.Questions[0])
		}
		reply, err := message.Pack()
		if err != nil || len(reply) > math.MaxUint16 {
			return
		}
		_, _ = client.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...)) // The next read fails too.
	}
}

// packDatagram sends the client to TCP for a reply that is too long.
func packDatagram(reply dnsmessage.Message) []byte {
	packed, err := reply.Pack()
	if err != nil || len(packed) > maxDatagram {
		reply.Answers, reply.Truncated = nil, true
		packed, _ = reply.Pack() // The question was read from this form.
	}
	return packed
}

// answer leaves the records of a pending reply to lookUpRecords.
func (g *Gateway) answer(query []byte) (reply dnsmessage.Message, isPending bool, _ error) {
	if err := g.queries.Wait(g.ctx); err != nil {
		return reply, false, err
	}
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response {
		return reply, false, errors.New("not a query")
	}
	reply = dnsmessage.Message{Header: dnsmessage.Header{
		ID: header.ID, OpCode: header.OpCode, Response: true, RecursionDesired: header.RecursionDesired, RecursionAvailable: true,
	}}
	question, err := parser.Question()
	if err != nil || header.OpCode != 0 {
		reply.RCode = dnsmessage.RCodeFormatError
		return reply, false, nil
	}
	reply.Questions = []dnsmessage.Question{question}
	host := judgedName(question)
	if decision := g.judgeName(host); !decision.Allowed {
		reply.RCode = dnsmessage.RCodeNameError
		if question.Type != dnsmessage.TypeAAAA { // It comes with an A, as one lookup.
			g.count(Rule{Host: host}, decision)
		}
	} else if question.Type == dnsmessage.TypeA {
		reply.Answers = []dnsmessage.Resource{{
			Header: answerHeader(question),
			Body:   &dnsmessage.AResource{A: g.names.addressOf(host).As4()},
		}}
	} else {
		isPending = isRelayed(question.Type)
	}
	return reply, isPending, nil
}
