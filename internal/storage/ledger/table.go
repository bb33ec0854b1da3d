package ledger

import (
	"context"
	"fmt"

	"torpor/internal/core/usage"
	"torpor/messages/stored"
)

func chunkKey(table string, number int) string {
	return fmt.Sprintf("%s%s/%08x", tablesPrefix, table, number)
}

func (l *Ledger) writeTable(ctx context.Context, id string, records usage.Records) (*stored.UsageTable, error) {
	table := &stored.UsageTable{Id: id}
	err := cut(records, func(data []byte, names *stored.UsageChunk) error {
		key := chunkKey(id, len(table.Chunks))
		table.Chunks = append(table.Chunks, names)
		table.Bytes += int64(len(data))
		return l.put(ctx, key, data)
	})
	return table, err
}

// readTable yields the records of the hosts with a name, or with "" of all. It keeps one chunk
// in memory. It calls lost for a chunk that is missing or damaged, and goes on.
func (l *Ledger) readTable(ctx context.Context, table *stored.UsageTable, name string, lost func(key string)) usage.Records {
	return func(yield func(usage.Record, error) bool) {
		for number, chunk := range table.Chunks {
			if name != "" && (name < chunk.First || name > chunk.Last) {
				continue
			}
			key := chunkKey(table.Id, number)
			data, err := l.get(ctx, key)
			if isLost(err) {
				lost(key)
			} else if err != nil {
				yield(usage.Record{}, err)
				return
			}
			for r, err := range decodeRecords(data) {
				if err != nil {
					lost(key)
				} else if (name == "" || name == r.Name) && !yield(r, nil) {
					return
				}
			}
		}
	}
}

// pick yields what change makes of each record, unless that is empty.
func pick(records usage.Records, change func(usage.Record) usage.Record) usage.Records {
	return func(yield func(usage.Record, error) bool) {
		for r, err := range records {
			if err != nil {
				yield(r, err)
				return
			}
			if changed := change(r); !changed.Empty() && !yield(changed, nil) {
				return
			}
		}
	}
}
