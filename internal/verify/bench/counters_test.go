//go:build bench

package bench

import (
	"fmt"

	"torpor/internal/verify/rig"
)

const sentBytes = "torpor_replication_sent_bytes_total"

// counters is what a node's metrics say of replication. Sizes are in bytes.
type counters struct{ read, sent, wal, appended, scan float64 }

func readCounters(n *rig.Node) counters {
	fallbacks := func(shortcut string) float64 {
		return n.Metric(fmt.Sprintf("torpor_replication_fallbacks_total{shortcut=%q}", shortcut))
	}
	return counters{
		read:     n.Metric("torpor_replication_read_bytes_total"),
		sent:     n.Metric(sentBytes),
		wal:      fallbacks("wal"),
		appended: fallbacks("append"),
		scan:     fallbacks("scan"),
	}
}

// countReplication returns a function that prints how a node's counters have moved since.
func countReplication(n *rig.Node) (show func()) {
	before := readCounters(n)
	return func() {
		now := readCounters(n)
		fmt.Printf("with the warm-up: %.2f MB read, %.2f MB sent; fallbacks: %.0f wal, %.0f append, %.0f scan\n\n",
			(now.read-before.read)/megabyte, (now.sent-before.sent)/megabyte,
			now.wal-before.wal, now.appended-before.appended, now.scan-before.scan)
	}
}
