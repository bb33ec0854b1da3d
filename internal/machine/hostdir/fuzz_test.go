package hostdir

import (
	"bytes"
	"errors"
	"os"
	"reflect"
	"slices"
	"testing"

	"torpor/internal/core/claim"
	"torpor/internal/core/lifecycle"
)

func FuzzADamagedRecordNeverProvesAStop(f *testing.F) {
	stopped := Record{Sequence: 2, Boot: "boot", Proof: lifecycle.NeverLaunched, Position: claim.Position{Epoch: 1, Round: 7}}
	waking := Record{Sequence: 3, Boot: "boot", Position: stopped.Position}
	even, evenErr := encodeSlot(stopped)
	odd, oddErr := encodeSlot(waking)
	if err := errors.Join(evenErr, oddErr); err != nil {
		f.Fatal(err)
	}
	f.Add(uint16(slotSize), []byte{0})
	f.Add(uint16(slotSize), make([]byte, 512))
	f.Add(uint16(4), []byte{0xff})
	f.Add(uint16(2*slotSize), []byte("more"))
	d := Dir(f.TempDir())
	f.Fuzz(func(t *testing.T, at uint16, junk []byte) {
		file := slices.Concat(even, odd)
		start := min(int(at), len(file))
		file = slices.Concat(file[:start], junk, file[min(start+len(junk), len(file)):])
		if err := os.WriteFile(d.join("record"), file, 0o600); err != nil {
			t.Fatal(err)
		}
		r, err := d.Read()
		if r.Proof != "" || err != nil && !errors.Is(err, ErrDamaged) {
			t.Fatalf("during a wake the record reads %+v, %v", r, err)
		}
		if bytes.Equal(file[slotSize:], odd) && !reflect.DeepEqual(r, waking) {
			t.Fatalf("the newer copy is whole, and the record reads %+v, %v", r, err)
		}
	})
}
