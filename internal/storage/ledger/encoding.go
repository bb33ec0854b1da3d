package ledger

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"torpor/internal/core/claim"
	"torpor/internal/core/usage"
	"torpor/messages/stored"
)

func appendRecord(data []byte, r usage.Record) ([]byte, error) {
	m := &stored.UsageRecord{
		Name: r.Name, Incarnation: r.Incarnation, App: r.App, Created: int64(r.Created), Epoch: r.Measured.Epoch, Round: r.Measured.Round,
		DataBytes: packLevel(r.Data, itself), StoredBytes: packLevel(r.Stored, itself), Deleted: packLevel(r.Deleted, oneIfSet),
		AccountCreated: int64(r.AccountCreated),
	}
	var last usage.Instant
	for _, hour := range r.Hours {
		m.Hours = append(m.Hours, int64((hour.Start-last)/usage.OneHour))
		m.Requests = append(m.Requests, hour.Requests)
		m.BytesIn = append(m.BytesIn, hour.BytesIn)
		m.BytesOut = append(m.BytesOut, hour.BytesOut)
		m.AwakeMillis = append(m.AwakeMillis, hour.AwakeMillis)
		m.CpuMicros = append(m.CpuMicros, hour.CPUMicros)
		m.MemoryByteSeconds = append(m.MemoryByteSeconds, hour.MemoryByteSeconds)
		last = hour.Start
	}
	for _, reading := range r.Labels {
		labels := &stored.UsageLabels{At: int64(reading.At)}
		for _, label := range reading.Value {
			labels.Pairs = append(labels.Pairs, label.Key, label.Value)
		}
		m.Labels = append(m.Labels, labels)
	}
	encoded, err := proto.Marshal(m)
	return protowire.AppendBytes(data, encoded), err
}

// decodeRecords decodes one record at a time, and ends with errDamaged if data is no run of records.
func decodeRecords(data []byte) usage.Records {
	return func(yield func(usage.Record, error) bool) {
		for rest := data; len(rest) > 0; {
			var m stored.UsageRecord
			encoded, n := protowire.ConsumeBytes(rest)
			if n < 0 || proto.Unmarshal(encoded, &m) != nil || !wellFormed(&m) {
				yield(usage.Record{}, errDamaged)
				return
			}
			if !yield(unpackRecord(&m), nil) {
				return
			}
			rest = rest[n:]
		}
	}
}

func wellFormed(m *stored.UsageRecord) bool {
	columns := [][]int64{m.Requests, m.BytesIn, m.BytesOut, m.AwakeMillis, m.CpuMicros, m.MemoryByteSeconds}
	ragged := slices.ContainsFunc(columns, func(column []int64) bool { return len(column) != len(m.Hours) })
	unpaired := slices.ContainsFunc(m.Labels, func(labels *stored.UsageLabels) bool { return len(labels.Pairs)%2 != 0 })
	return !ragged && !unpaired
}

func unpackRecord(m *stored.UsageRecord) usage.Record {
	r := usage.Record{
		Host:     usage.Host{Name: m.Name, Incarnation: m.Incarnation, App: m.App, Created: usage.Instant(m.Created), AccountCreated: usage.Instant(m.AccountCreated)},
		Measured: claim.Position{Epoch: m.Epoch, Round: m.Round},
		Hours:    make([]usage.Hour, len(m.Hours)),
		Data:     unpackLevel(m.DataBytes, itself), Stored: unpackLevel(m.StoredBytes, itself), Deleted: unpackLevel(m.Deleted, isSet),
	}
	var start usage.Instant
	for i, step := range m.Hours {
		start += usage.Instant(step) * usage.OneHour
		r.Hours[i] = usage.Hour{Start: start, Counts: usage.Counts{
			Requests: m.Requests[i], BytesIn: m.BytesIn[i], BytesOut: m.BytesOut[i],
			AwakeMillis: m.AwakeMillis[i], CPUMicros: m.CpuMicros[i], MemoryByteSeconds: m.MemoryByteSeconds[i],
		}}
	}
	for _, reading := range m.Labels {
		var labels claim.Labels
		for pair := range slices.Chunk(reading.Pairs, 2) {
			labels = append(labels, claim.Label{Key: pair[0], Value: pair[1]})
		}
		r.Labels = append(r.Labels, usage.Reading[claim.Labels]{At: usage.Instant(reading.At), Value: labels})
	}
	return r
}

func packLevel[T any](level usage.Level[T], pack func(T) int64) (readings []*stored.UsageReading) {
	for _, reading := range level {
		readings = append(readings, &stored.UsageReading{At: int64(reading.At), Value: pack(reading.Value)})
	}
	return readings
}

func unpackLevel[T any](readings []*stored.UsageReading, unpack func(int64) T) (level usage.Level[T]) {
	for _, reading := range readings {
		level = append(level, usage.Reading[T]{At: usage.Instant(reading.At), Value: unpack(reading.Value)})
	}
	return level
}

func itself(n int64) int64 { return n }

func isSet(n int64) bool { return n != 0 }

func oneIfSet(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

// cut encodes records, and calls emit for each run of about chunkBytes.
func cut(records usage.Records, emit func(data []byte, names *stored.UsageChunk) error) error {
	var data []byte
	names := new(stored.UsageChunk)
	for r, err := range records {
		if err != nil {
			return err
		}
		if len(data) >= chunkBytes {
			if err := emit(data, names); err != nil {
				return err
			}
			data, names = nil, new(stored.UsageChunk)
		}
		if len(data) == 0 {
			names.First = r.Name
		}
		names.Last = r.Name
		data, err = appendRecord(data, r)
		if err != nil {
			return err
		}
	}
	if len(data) == 0 {
		return nil
	}
	return emit(data, names)
}
