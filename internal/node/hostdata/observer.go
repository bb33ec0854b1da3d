package hostdata

import (
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/storage/replica"
)

// observer hears from a host's replica.
type observer struct{ d *Data }

func (o observer) Saved(at claim.Position, sent int64) {
	o.d.metrics.sent.Add(float64(sent))
	o.d.use.sent.Add(sent)
	o.d.transfer.Store(nil)
	o.d.metrics.rounds.Inc()
	o.d.timeline.DataSaved()
	o.d.noteLater(o.d.ref, at)
	o.d.cfg.Meter.NoteStoreChange(o.d.ref, at)
	if attached := o.d.Replica(); attached != nil {
		o.d.cfg.Meter.NoteData(o.d.ref, attached.Bytes())
	}
	if at.Round%awakeRounds == 0 {
		o.d.compact(o.d.ref)
	}
}

func (o observer) Read(bytes int64) { o.d.metrics.read.Add(float64(bytes)) }

func (o observer) FellBack(from replica.Fallback) {
	o.d.metrics.fallbacks.WithLabelValues(string(from)).Inc()
}

func (o observer) Uploading(done, total int64) {
	o.d.transfer.Store(&Transfer{Action: Saving, Done: done, Total: total})
}

func (o observer) Waited(wait time.Duration) { o.d.metrics.gate.Observe(wait.Seconds()) }

func (o observer) Note(text string) {
	o.d.timeline.Note(text)
	o.d.cfg.Log.Warn("replication", "host", o.d.ref.Name, "note", text)
}

type unobserved struct{}

func (unobserved) Saved(claim.Position, int64) {}
func (unobserved) Read(int64)                  {}
func (unobserved) FellBack(replica.Fallback)   {}
func (unobserved) Uploading(int64, int64)      {}
func (unobserved) Waited(time.Duration)        {}
func (unobserved) Note(string)                 {}
