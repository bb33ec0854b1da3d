package hostdir

import (
	"bytes"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"torpor/internal/core/buildid"
	"torpor/internal/core/lifecycle"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, d Dir) Record {
	t.Helper()
	r, err := d.Read()
	check(t, err)
	return r
}

func file(t *testing.T, d Dir) []byte {
	t.Helper()
	data, err := os.ReadFile(d.join("record"))
	check(t, err)
	return data
}

func replace(t *testing.T, d Dir, data []byte) {
	t.Helper()
	check(t, os.WriteFile(d.join("record"), data, 0o600))
}

// advance writes what comes next: the start of a wake, or its proof.
func advance(t *testing.T, d Dir) Record {
	t.Helper()
	r := read(t, d)
	if r.Proof == "" {
		r.Proof = "emptied"
	} else {
		r.Boot, r.Proof = fmt.Sprint("boot-", r.Sequence), ""
	}
	check(t, d.Write(&r))
	return r
}

func written(t *testing.T, times int) Dir {
	d := In(t.TempDir(), "life")
	for range times {
		advance(t, d)
	}
	return d
}

func TestAHostWithNoRecordNeverLaunchedAndLookingMakesNoFile(t *testing.T) {
	d := written(t, 0)
	if r := read(t, d); r.Proof != lifecycle.NeverLaunched || d.Health() != (lifecycle.Health{}) {
		t.Errorf("got %+v and %+v", r, d.Health())
	}
	check(t, d.SaveHealth(lifecycle.Health{}))
	check(t, d.Remove())
	if _, err := os.Stat(string(d)); !os.IsNotExist(err) {
		t.Errorf("the folder: %v", err)
	}
}

func TestEachWriteIsReadBack(t *testing.T) {
	d := written(t, 0)
	for range 5 {
		if want, got := advance(t, d), read(t, d); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	}
}

func TestATornWriteGivesTheOldRecordTheNewOrADoubt(t *testing.T) {
	for writes := 1; writes <= 4; writes++ {
		d := written(t, writes)
		old, before := read(t, d), file(t, d)
		next, after := advance(t, d), file(t, d)
		doubt := old
		doubt.Proof = ""
		for cut := range after {
			if before[cut] == after[cut] {
				continue
			}
			for _, torn := range [][]byte{slices.Concat(after[:cut], before[cut:]), slices.Concat(before[:cut], after[cut:])} {
				want := doubt
				if bytes.Equal(torn, before) {
					want = old
				} else if bytes.Equal(torn, after) {
					want = next
				}
				replace(t, d, torn)
				if got := read(t, d); !reflect.DeepEqual(got, want) {
					t.Fatalf("write %d torn at byte %d: got %+v, want %+v", writes+1, cut, got, want)
				}
			}
		}
	}
}

func TestAFlippedBitInEitherSlotLeavesTheStopUnproven(t *testing.T) {
	for writes := 2; writes <= 3; writes++ {
		d := written(t, writes)
		whole := file(t, d)
		for at, b := range whole {
			if b == 0 && at%slotSize >= slotHeader {
				continue
			}
			flipped := slices.Clone(whole)
			flipped[at] ^= 1 << (at % 8)
			replace(t, d, flipped)
			if got := read(t, d); got.Proof != "" || got.Boot == "" {
				t.Fatalf("byte %d after %d writes: got %+v", at, writes, got)
			}
		}
	}
}

func TestTheWriteAfterDamageSparesTheGoodSlotAndHealsTheOther(t *testing.T) {
	for writes := 1; writes <= 3; writes++ {
		for slot := range 2 {
			d := written(t, writes)
			data := file(t, d)
			clear(data[slot*slotSize:][:slotSize])
			replace(t, d, data)
			if want, got := advance(t, d), read(t, d); !reflect.DeepEqual(got, want) {
				t.Errorf("slot %d lost after %d writes: got %+v, want %+v", slot, writes, got, want)
			}
		}
	}
}

func TestARecordWithNoGoodSlotIsAnErrorThatNamesItsFile(t *testing.T) {
	d := written(t, 2)
	for _, data := range [][]byte{nil, file(t, d)[:slotSize], make([]byte, 2*slotSize), bytes.Repeat([]byte{0xff}, 2*slotSize)} {
		replace(t, d, data)
		if r, err := d.Read(); r.Proof != "" || err == nil || !strings.Contains(err.Error(), d.join("record")+" is damaged") {
			t.Errorf("%d bytes: got %+v, %v", len(data), r, err)
		}
	}
}

func TestManyProblemsAreCutToFitAndAnOversizedRecordChangesNothing(t *testing.T) {
	d := written(t, 1)
	problem := strings.Repeat("f", 64)
	r := Record{Sequence: read(t, d).Sequence, Boot: "boot", Proof: "emptied", Problems: slices.Repeat([]string{problem}, 1000)}
	check(t, d.Write(&r))
	stored := read(t, d)
	if stored.Proof != "emptied" || len(stored.Problems) == 0 || stored.Problems[0] != problem {
		t.Errorf("the record is %+v", stored)
	}
	oversized := r
	oversized.Boot = strings.Repeat(problem, 100)
	if err := d.Write(&oversized); err == nil || oversized.Sequence != r.Sequence || !reflect.DeepEqual(read(t, d), stored) {
		t.Errorf("got %v, and the record %+v", err, read(t, d))
	}
}

func TestHealthIsKeptAndAnUnreadableOneCountsAsNone(t *testing.T) {
	d := written(t, 1)
	last := lifecycle.Failure{Reason: lifecycle.Crashed, Message: "it broke", Build: buildid.Start{Build: buildid.Parse("b")}, At: time.Unix(1_700_000_000, 5).UTC()}
	want := lifecycle.Health{Last: last, Failures: 2, Down: true}
	check(t, d.SaveHealth(want))
	if got := d.Health(); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	check(t, os.WriteFile(d.join("health.json"), []byte(`{"down": true, "fail`), 0o600))
	if got := d.Health(); got != (lifecycle.Health{}) {
		t.Errorf("got %+v from a cut file", got)
	}
}

func TestRemovingAHostFollowsNoLinkOutOfItsFolder(t *testing.T) {
	d, neighbour := written(t, 1), written(t, 2)
	check(t, os.Symlink(string(neighbour), d.Data()))
	check(t, d.Remove())
	if _, err := os.Lstat(string(d)); !os.IsNotExist(err) || read(t, neighbour).Proof != "emptied" {
		t.Errorf("the folder: %v; its neighbour: %+v", err, read(t, neighbour))
	}
}
