package ledger

import (
	"context"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"

	"torpor/internal/core/fault"
	"torpor/internal/core/usage"
	"torpor/internal/machine/ident"
	"torpor/messages/stored"
)

// Batch is what a node has counted since its last one.
type Batch struct {
	Writer string
	Number uint64
	// Data is the time at which the batch was cut, as 8 big-endian bytes, and then its records.
	Data []byte
}

// Writer numbers the batches that one process sends to one ledger. Each batch must be
// stored before the next is sent, and may be sent any number of times.
type Writer struct {
	id   string
	last uint64
}

// NewWriter returns a writer whose id no other has.
func NewWriter(now usage.Instant) *Writer {
	return &Writer{id: fmt.Sprintf("%d-%s", now, ident.New())}
}

// Began returns when the writer was made.
func (w *Writer) Began() usage.Instant { return beginningOf(w.id) }

func beginningOf(writer string) usage.Instant {
	millis, _, _ := strings.Cut(writer, "-")
	began, _ := strconv.ParseInt(millis, 10, 64) // zero only widens a gap
	return usage.Instant(began)
}

// Cut makes the writer's next batches. It makes none for no records.
func (w *Writer) Cut(records usage.Records, now usage.Instant) (batches []Batch, err error) {
	err = cut(records, func(data []byte, _ *stored.UsageChunk) error {
		number := w.last + uint64(len(batches)) + 1
		batches = append(batches, Batch{Writer: w.id, Number: number, Data: append(binary.BigEndian.AppendUint64(nil, uint64(now)), data...)})
		return nil
	})
	if err != nil {
		return nil, err
	}
	w.last += uint64(len(batches))
	return batches, nil
}

// Put stores a batch.
func (l *Ledger) Put(ctx context.Context, b Batch) error {
	if strings.Contains(b.Writer, "/") || b.Number == 0 {
		return fault.New(fault.Invalid, "batch %d of %.80q has no place in the store", b.Number, b.Writer)
	}
	return l.put(ctx, batchKey(b.Writer, b.Number), b.Data)
}

func batchKey(writer string, number uint64) string {
	return fmt.Sprintf("%s%s.%016x", batchesPrefix, writer, number)
}

// parseBatchKey returns the number zero for a key that is no batch's.
func parseBatchKey(key string) (writer string, number uint64) {
	writer, digits, _ := strings.Cut(strings.TrimPrefix(key, batchesPrefix), ".")
	number, err := strconv.ParseUint(digits, 16, 64)
	if err != nil {
		return "", 0
	}
	return writer, number
}

func (l *Ledger) readBatch(ctx context.Context, key string) (cutAt usage.Instant, records []usage.Record, err error) {
	data, err := l.get(ctx, key)
	if err != nil {
		return 0, nil, err
	}
	if len(data) < 8 {
		return 0, nil, errDamaged
	}
	for r, err := range decodeRecords(data[8:]) {
		if err != nil {
			return 0, nil, err
		}
		records = append(records, r)
	}
	return usage.Instant(binary.BigEndian.Uint64(data)), records, nil
}
