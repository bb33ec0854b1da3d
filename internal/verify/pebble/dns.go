package pebble

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"torpor/internal/verify/rig"
)

// Zone is the one zone that DNS has.
const Zone = "test."

// DNS is a server on loopback that gives 127.0.0.1 for every name.
type DNS struct {
	Address string
	// Records is a folder with a file for each TXT record, which has the record's full name and its value.
	Records string
}

func startDNS(t *testing.T) *DNS {
	t.Helper()
	listener, packets := listenOnBoth(t)
	d := &DNS{Address: listener.Addr().String(), Records: rig.Dir(t)}
	go func() { _ = dns.ActivateAndServe(listener, nil, d) }() // it ends with the listener
	go func() { _ = dns.ActivateAndServe(nil, packets, d) }()
	return d
}

// listenOnBoth takes one port for TCP, which Pebble uses, and for UDP, which a node uses.
func listenOnBoth(t *testing.T) (listener net.Listener, packets net.PacketConn) {
	t.Helper()
	rig.Await(t, "a port that is free for TCP and UDP", func() bool {
		var err error
		listener = listen(t)
		packets, err = net.ListenPacket("udp", listener.Addr().String())
		return err == nil
	})
	t.Cleanup(func() { _ = packets.Close() })
	return listener, packets
}

// ServeDNS implements dns.Handler.
func (d *DNS) ServeDNS(w dns.ResponseWriter, ask *dns.Msg) {
	answer := new(dns.Msg).SetReply(ask)
	question := ask.Question[0]
	header := dns.RR_Header{Name: question.Name, Rrtype: question.Qtype, Class: dns.ClassINET}
	switch question.Qtype {
	case dns.TypeA:
		answer.Answer = []dns.RR{&dns.A{Hdr: header, A: net.IPv4(127, 0, 0, 1)}}
	case dns.TypeSOA:
		if question.Name == Zone {
			answer.Answer = []dns.RR{&dns.SOA{Hdr: header, Ns: "ns." + Zone, Mbox: "admin." + Zone}}
		}
	case dns.TypeTXT:
		if value, err := os.ReadFile(filepath.Join(d.Records, question.Name)); err == nil {
			answer.Answer = []dns.RR{&dns.TXT{Hdr: header, Txt: []string{strings.TrimSpace(string(value))}}}
		}
	}
	_ = w.WriteMsg(answer)
}
