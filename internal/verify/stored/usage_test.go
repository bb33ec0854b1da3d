package stored

import (
	"encoding/json"
	"io/fs"
	"path/filepath"
	"testing"
	"time"

	"torpor/internal/core/usage"
	"torpor/internal/storage/ledger"
	"torpor/internal/storage/store/storetest"
	"torpor/internal/verify/rig"
)

// Usage expires, so a running node may rightly lack an archive's. The ledger is read by itself, as of the time of the notes.
func ledgerOf(t *testing.T, folder string) *ledger.Ledger {
	t.Helper()
	return ledger.New(storetest.Open(t, "file://"+filepath.Join(folder, "store")), rig.ClusterKey(t, folder))
}

// foldUsage puts the batches so far into a table, so that the archive has both.
func foldUsage(t *testing.T, folder string) {
	t.Helper()
	now := usage.At(time.Now())
	rig.Must(t, ledgerOf(t, folder).Fold(t.Context(), now, now))
	rig.Must(t, filepath.WalkDir(filepath.Join(folder, "store", "usage"), func(path string, _ fs.DirEntry, err error) error {
		rig.GiveToNode(t, path)
		return err
	}))
}

// hostUsage has names of its own, since an archive outlives those of the product's types.
type hostUsage struct {
	App, Labels                               string
	Deleted                                   bool
	Requests, BytesIn, BytesOut               int64
	AwakeMillis, CPUMicros, MemoryByteSeconds int64
	DataBytes, StoredBytes                    int64
}

func usageOf(t *testing.T, folder string, at time.Time) map[string]hostUsage {
	t.Helper()
	now := usage.At(at)
	span := usage.Span{From: now - usage.OneDay, To: now + usage.OneDay}
	view, err := ledgerOf(t, folder).Open(t.Context(), now)
	rig.Must(t, err)
	hosts := map[string]hostUsage{}
	for record, err := range view.Records(t.Context(), span, "") {
		rig.Must(t, err)
		labels := map[string]string{}
		for _, label := range record.Labels.Before(span.To) {
			labels[label.Key] = label.Value
		}
		text, err := json.Marshal(labels)
		rig.Must(t, err)
		total := record.Total(span)
		hosts[record.Name] = hostUsage{
			App: record.App, Labels: string(text), Deleted: record.Deleted.Before(span.To),
			Requests: total.Requests, BytesIn: total.BytesIn, BytesOut: total.BytesOut,
			AwakeMillis: total.AwakeMillis, CPUMicros: total.CPUMicros, MemoryByteSeconds: total.MemoryByteSeconds,
			DataBytes: total.DataBytes, StoredBytes: total.StoredBytes,
		}
	}
	return hosts
}

func stillCounts(t *testing.T, folder string, said notes) {
	t.Helper()
	got := usageOf(t, folder, said.Time)
	rig.Equal(t, "the hosts with usage", len(got), len(said.Usage))
	for host, want := range said.Usage {
		rig.Equal(t, "the usage of "+host, got[host], want)
	}
}
