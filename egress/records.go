package egress

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"

	"golang.org/x/net/dns/dnsmessage"

	"bulkhead/internal/lazy"
)

const (
	maxRecords = 32
	// maxRelayed bounds a fork's SRV and TXT lookups that wait for the host's resolver at once.
	maxRelayed = 16
)

// A service's name has 15 characters at most (RFC 6335), which leaves a query little room for anything else.
var serviceLabels = lazy.Regexp(`^_[a-z0-9-]{1,15}\._(tcp|udp|tls)\.`)

// isRelayed holds for the types of record that come from the host's resolver.
func isRelayed(kind dnsmessage.Type) bool {
	return kind == dnsmessage.TypeSRV || kind == dnsmessage.TypeTXT
}

// judgedName is the name that a fork must be allowed: for a service's records, that of its domain.
func judgedName(question dnsmessage.Question) string {
	name := canonical(question.Name.String())
	if question.Type == dnsmessage.TypeSRV {
		return serviceLabels().ReplaceAllString(name, "")
	}
	return name
}

// lookUpRecords asks the host's resolver, in the canonical spelling: the case of a name's letters could carry data out.
// The targets of SRV records get no access from it.
func lookUpRecords(ctx context.Context, question dnsmessage.Question) ([]dnsmessage.Resource, dnsmessage.RCode) {
	ctx, cancel := context.WithTimeout(ctx, dialLimit)
	defer cancel()
	name := canonical(question.Name.String()) + "."
	var bodies []dnsmessage.ResourceBody
	var err error
	if question.Type == dnsmessage.TypeSRV {
		var services []*net.SRV
		_, services, err = net.DefaultResolver.LookupSRV(ctx, "", "", name)
		for _, service := range services {
			if target, err := dnsmessage.NewName(strings.TrimSuffix(service.Target, ".") + "."); err == nil {
				bodies = append(bodies, &dnsmessage.SRVResource{Priority: service.Priority, Weight: service.Weight, Port: service.Port, Target: target})
			}
		}
	} else {
		var texts []string
		texts, err = net.DefaultResolver.LookupTXT(ctx, name)
		for _, text := range texts {
			record := &dnsmessage.TXTResource{}
			for piece := range slices.Chunk([]byte(text), 255) {
				record.TXT = append(record.TXT, string(piece))
			}
			bodies = append(bodies, record)
		}
	}
	if failure, ok := errors.AsType[*net.DNSError](err); err != nil && len(bodies) == 0 && (!ok || !failure.IsNotFound) {
		return nil, dnsmessage.RCodeServerFailure
	}
	var records []dnsmessage.Resource
	for _, body := range bodies[:min(len(bodies), maxRecords)] {
		records = append(records, dnsmessage.Resource{Header: answerHeader(question), Body: body})
	}
	return records, dnsmessage.RCodeSuccess
}

func answerHeader(question dnsmessage.Question) dnsmessage.ResourceHeader {
	return dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: answerTTL}
}
